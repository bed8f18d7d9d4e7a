-- Up to $3 checkpoints of the thread $1 whose metadata contains $2, last saved first. Numbered rows
-- are taken below $4; rows from before the migration, which follow them, below ($5, $6, $7).
WITH matching AS NOT MATERIALIZED (
    SELECT * FROM neograph_checkpoints
    WHERE thread_id = $1 AND ($2 IS NULL OR metadata @> $2::jsonb)
),

page AS MATERIALIZED (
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

first_children AS MATERIALIZED (
    SELECT DISTINCT ON (c.parent_id) c.checkpoint_id
    FROM neograph_checkpoints AS c
    WHERE
        c.thread_id = $1 AND c.parent_id IN (
            SELECT page.parent_id FROM page
            WHERE page.parent_id <> ''
        )
    ORDER BY c.parent_id, c.save_seq NULLS FIRST, c.timestamp_ms, c.step
)

SELECT
    page.checkpoint_id,
    page.parent_id,
    page.current_node,
    page.next_nodes::text AS next_nodes,
    page.interrupt_phase,
    coalesce(page.metadata_text, page.metadata::text) AS metadata,
    page.ngpg_shape IS NULL AS is_foreign,
    page.step,
    page.timestamp_ms,
    array(
        SELECT named.key FROM jsonb_each(page.channel_versions) AS named
        WHERE named.value IS DISTINCT FROM parent.channel_versions -> named.key
        ORDER BY named.key COLLATE "C"
    ) AS changed_channels,
    page.parent_id <> ''
    AND page.checkpoint_id NOT IN (
        SELECT first_children.checkpoint_id FROM first_children
    ) AS starts_branch
FROM page
LEFT JOIN LATERAL (
    SELECT p.channel_versions FROM neograph_checkpoints AS p
    WHERE p.thread_id = $1 AND p.checkpoint_id = page.parent_id
    OFFSET 0
) AS parent ON TRUE
ORDER BY
    page.save_seq DESC NULLS LAST, page.timestamp_ms DESC, page.step DESC, page.checkpoint_id DESC
