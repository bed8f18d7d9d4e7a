SELECT
    task_id,
    task_path,
    node_name,
    coalesce(ngpg_writes, writes_json::text) AS writes,
    coalesce(ngpg_command, command_json::text) AS command,
    coalesce(ngpg_sends, sends_json::text) AS sends,
    step,
    timestamp_ms
FROM neograph_checkpoint_writes
WHERE thread_id = $1 AND parent_checkpoint_id = $2
ORDER BY seq
