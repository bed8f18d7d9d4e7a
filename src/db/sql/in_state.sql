-- The first $3 threads that match $1, follow $2 and may be in a state, in one pass over the table.
-- An index could find them sooner, but every save would have to keep it up.
--
-- `rank` orders a thread's checkpoints, except that those without a `save_seq` may tie. So this
-- finds a few too many, and thread_summary.sql has the last word.
WITH candidates AS MATERIALIZED (
    SELECT thread_id
    FROM (
        SELECT
            thread_id,
            max(rank) AS latest,
            max(rank) FILTER (WHERE next_nodes <@ '["__end__"]') AS ended,
            max(rank) FILTER (WHERE NOT next_nodes <@ '["__end__"]') AS going,
            max(rank) FILTER (WHERE NOT is_edit AND NOT is_pause) AS completed,
            max(rank) FILTER (WHERE NOT is_edit AND is_pause) AS paused
        FROM (
            SELECT
                thread_id,
                next_nodes,
                interrupt_phase LIKE '%updated' AS is_edit,
                {is_pause} AS is_pause,
                coalesce(save_seq, (timestamp_ms >> 2) - (1::bigint << 62)) AS rank
            FROM neograph_checkpoints
            WHERE thread_id LIKE $1
        ) AS ranked
        GROUP BY thread_id
    ) AS threads
    WHERE {in_state}
)

SELECT thread_id FROM candidates
WHERE $2 IS NULL OR thread_id > $2
ORDER BY thread_id
LIMIT $3
