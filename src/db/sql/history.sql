-- Up to $3 checkpoints of the thread $1 whose metadata contains $2, last saved first. Rows with a
-- save_seq are taken below $4. Those from before the migration follow, below ($5, $6, $7).
-- The metadata may be in an envelope under the key $8. If it is encrypted, the client has to look.
WITH matching AS NOT MATERIALIZED (
    SELECT * FROM neograph_checkpoints
    WHERE
        thread_id = $1
        AND ($2 IS NULL OR ngpg_sealed IS NOT NULL OR coalesce(
            CASE WHEN coalesce(ngpg_shape, ',') LIKE ',%' THEN metadata -> $8 -> 'metadata' END,
            metadata
        ) @> $2::jsonb)
),

picked AS (
    (
        SELECT * FROM matching
        WHERE save_seq < $4
        ORDER BY save_seq DESC NULLS LAST
        LIMIT $3
    )
    UNION ALL
    (
        SELECT * FROM matching
        WHERE
            save_seq IS NULL AND ($7 IS NULL OR (timestamp_ms, step, checkpoint_id) < ($5, $6, $7))
        ORDER BY save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC, checkpoint_id DESC
        LIMIT $3
    )
    LIMIT $3
),

page AS MATERIALIZED (
    SELECT
        picked.*,
        parent.channel_versions AS parent_versions,
        parent.save_seq AS parent_seq,
        parent.timestamp_ms AS parent_ms
    FROM picked
    LEFT JOIN LATERAL (
        SELECT
            p.channel_versions,
            p.save_seq,
            p.timestamp_ms
        FROM neograph_checkpoints AS p
        WHERE p.thread_id = $1 AND p.checkpoint_id = picked.parent_id
        OFFSET 0
    ) AS parent ON TRUE
),

-- No index finds a parent's children. The earlier ones were saved between the parent and the page,
-- so only that stretch is searched: by save_seq, and by time among the rows that have none.
stretch AS MATERIALIZED (
    SELECT
        min(least(save_seq, coalesce(parent_seq, 0))) AS first_seq,
        max(save_seq) AS last_seq,
        min(least(timestamp_ms, coalesce(parent_ms, 0))) FILTER (
            WHERE save_seq IS NULL OR parent_seq IS NULL
        ) AS first_ms,
        max(CASE WHEN save_seq IS NULL THEN timestamp_ms ELSE 9223372036854775807 END) AS last_ms
    FROM page
    WHERE parent_id <> ''
),

nearby AS (
    SELECT n.* FROM neograph_checkpoints AS n
    WHERE
        n.thread_id = $1
        AND n.save_seq >= (SELECT stretch.first_seq FROM stretch)
        AND n.save_seq <= (SELECT stretch.last_seq FROM stretch)
    UNION ALL
    SELECT u.* FROM neograph_checkpoints AS u
    WHERE
        u.thread_id = $1 AND u.save_seq IS NULL
        AND u.timestamp_ms >= (SELECT stretch.first_ms FROM stretch)
        AND u.timestamp_ms <= (SELECT stretch.last_ms FROM stretch)
),

first_children AS MATERIALIZED (
    SELECT DISTINCT ON (c.parent_id) c.checkpoint_id
    FROM nearby AS c
    -- Under IS TRUE, this is a lookup in a hash table whatever the planner expects of the sizes.
    WHERE (c.parent_id IN (SELECT page.parent_id FROM page)) IS TRUE
    ORDER BY c.parent_id, c.save_seq NULLS FIRST, c.timestamp_ms, c.step, c.checkpoint_id
)

SELECT
    page.checkpoint_id,
    page.parent_id,
    page.current_node,
    page.next_nodes::text AS next_nodes,
    page.interrupt_phase,
    coalesce(page.metadata_text, page.metadata::text) AS metadata,
    coalesce(page.ngpg_shape, ',') LIKE ',%' AS may_be_wrapped,
    page.ngpg_sealed IS NOT NULL AS is_sealed,
    page.step,
    page.timestamp_ms,
    page.channel_versions::text AS numbers,
    page.parent_versions::text AS parent_numbers,
    page.parent_id <> ''
    AND page.checkpoint_id NOT IN (SELECT first_children.checkpoint_id FROM first_children
    ) AS starts_branch
FROM page
ORDER BY
    page.save_seq DESC NULLS LAST, page.timestamp_ms DESC, page.step DESC, page.checkpoint_id DESC
