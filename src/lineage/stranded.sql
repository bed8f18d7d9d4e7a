-- The latest checkpoint of the thread `asked`, and a missing one that a resume from it would read.
-- The walk ends at a checkpoint that was copied from another thread.
WITH RECURSIVE kept AS (
    SELECT checkpoint_id FROM neograph_checkpoints
    WHERE thread_id = asked.thread_id
    ORDER BY {newest_first} LIMIT 1
),

needed (checkpoint_id) AS ({ancestors}),

walked AS (
    SELECT
        needed.checkpoint_id,
        c.metadata
    FROM needed
    LEFT JOIN LATERAL (
        SELECT coalesce(r.metadata #> '{_neograph_provider_checkpoint,metadata}', r.metadata)
        FROM neograph_checkpoints AS r
        WHERE r.thread_id = asked.thread_id AND r.checkpoint_id = needed.checkpoint_id
        OFFSET 0
    ) AS c (metadata) ON TRUE
)

SELECT
    kept.checkpoint_id,
    walked.checkpoint_id AS missing
FROM kept, walked
WHERE
    walked.metadata IS NULL AND walked.checkpoint_id <> ''
    AND NOT EXISTS (
        SELECT FROM walked AS copied
        WHERE copied.metadata ?| '{forked_from,migrated_from}'
    )
