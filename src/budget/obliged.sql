SELECT 1 FROM neograph_checkpoint_managed_budget_obligations
WHERE thread_id = $1
