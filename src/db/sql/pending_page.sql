-- The pending writes of the thread `asked` after ($2, $3, $4), as far as they fit in $5 bytes.
-- JSONB may be compressed, so it counts many times over.
SELECT
    {pending},
    w.seq
FROM (
    SELECT
        *,
        sum(bytes) OVER (ORDER BY parent_checkpoint_id, seq, task_id) - bytes AS bytes_before
    FROM (
        SELECT
            *,
            coalesce(octet_length(ngpg_writes), 32 * pg_column_size(writes_json)::bigint)
            + coalesce(octet_length(ngpg_sends), 32 * pg_column_size(sends_json)::bigint)
            + coalesce(octet_length(ngpg_command), 32 * pg_column_size(command_json)::bigint)
            + coalesce(octet_length(ngpg_sealed), 0) AS bytes
        FROM {next_writes}
    ) AS candidates
) AS w
WHERE w.bytes_before < $5
ORDER BY w.parent_checkpoint_id, w.seq, w.task_id
