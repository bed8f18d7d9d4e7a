-- Follows a definition of `matching`, some checkpoints of one thread. Gives the keys and sizes of
-- the first $2 saved after the one numbered $3, or after the unnumbered one at ($4, $5, $6).
(
    SELECT
        save_seq,
        timestamp_ms,
        step,
        checkpoint_id,
        bytes
    FROM matching
    WHERE
        $3 IS NULL
        AND save_seq IS NULL
        AND ($6 IS NULL OR (timestamp_ms, step, checkpoint_id) > ($4, $5, $6))
    ORDER BY save_seq NULLS FIRST, timestamp_ms, step, checkpoint_id
    LIMIT $2
)
UNION ALL
(
    SELECT
        save_seq,
        timestamp_ms,
        step,
        checkpoint_id,
        bytes
    FROM matching
    WHERE save_seq > coalesce($3, 0)
    ORDER BY save_seq NULLS FIRST
    LIMIT $2
)
ORDER BY save_seq NULLS FIRST, timestamp_ms, step, checkpoint_id
LIMIT $2
