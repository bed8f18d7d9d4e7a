-- The first $3 threads that match $1, follow $2 and may be in a state, in one pass over the table.
-- An index could find them sooner, but every save would have to keep it up.
--
-- `place` orders a thread's checkpoints, except that those without a number may tie. So this finds
-- a few too many, and thread_summary.sql has the last word.
WITH candidates AS MATERIALIZED (
    SELECT thread_id
    FROM (
        SELECT
            thread_id,
            max(place) AS latest,
            max(place) FILTER (WHERE next_nodes <@ '["__end__"]') AS ended,
            max(place) FILTER (WHERE NOT next_nodes <@ '["__end__"]') AS going,
            max(place) FILTER (WHERE interrupt_phase LIKE '%completed') AS completed,
            max(place) FILTER (
                WHERE interrupt_phase NOT LIKE '%completed' AND interrupt_phase NOT LIKE '%updated'
            ) AS paused
        FROM (
            SELECT
                thread_id,
                next_nodes,
                interrupt_phase,
                coalesce(save_seq, (timestamp_ms >> 2) - (1::bigint << 62)) AS place
            FROM neograph_checkpoints
            WHERE thread_id LIKE $1
        ) AS placed
        GROUP BY thread_id
    ) AS threads
    WHERE {in_state}
)

SELECT thread_id FROM candidates
WHERE $2 IS NULL OR thread_id > $2
ORDER BY thread_id
LIMIT $3
