-- Of the thread `asked`: the oldest checkpoints that are neither among the last $2 nor needed to
-- resume one of those, about $3 of them or all; and how many are kept only for a resume.
WITH RECURSIVE kept AS (
    SELECT checkpoint_id FROM neograph_checkpoints
    WHERE thread_id = asked.thread_id
    ORDER BY {newest_first} LIMIT $2
),

needed (checkpoint_id) AS ({ancestors}),

spared AS MATERIALIZED (
    SELECT count(*) AS checkpoints
    FROM (
        SELECT * FROM needed
        EXCEPT
        SELECT * FROM kept
    ) AS extra, LATERAL (
        SELECT FROM neograph_checkpoints AS c
        WHERE c.thread_id = asked.thread_id AND c.checkpoint_id = extra.checkpoint_id
        OFFSET 0
    ) AS there
),

surplus AS (
    (
        SELECT checkpoint_id FROM neograph_checkpoints
        WHERE thread_id = asked.thread_id
        ORDER BY save_seq NULLS FIRST, timestamp_ms, step
        LIMIT $3 + (SELECT spared.checkpoints FROM spared)
    )
    EXCEPT
    SELECT * FROM needed
)

SELECT
    count(*) AS checkpoints,
    coalesce(array_agg(surplus.checkpoint_id) FILTER (WHERE $3 IS NOT NULL), '{}') AS ids,
    (SELECT spared.checkpoints FROM spared) AS spared
FROM surplus
