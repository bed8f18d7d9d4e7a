-- A thread's journal: its head, the effect $3 of the generation $2, and its obligation.
SELECT
    (
        SELECT h.head_json::text FROM neograph_checkpoint_managed_budget_heads AS h
        WHERE h.thread_id = $1
    ) AS head,
    (
        SELECT e.effect_json::text FROM neograph_checkpoint_managed_budget_effects AS e
        WHERE e.thread_id = $1 AND e.bank_generation = $2 AND e.effect_id = $3
    ) AS effect,
    EXISTS(
        SELECT 1 FROM neograph_checkpoint_managed_budget_obligations AS o
        WHERE o.thread_id = $1
    ) AS obliged
