-- Follows a definition of `picked`, some checkpoints of one thread. Gives a row with a `head` for
-- each of them in order, then one for each value row that they need, however many share it.
WITH RECURSIVE needed (thread_id, channel, version) AS (
    SELECT
        picked.thread_id,
        named.key,
        named.value::bigint
    FROM picked, jsonb_each_text(picked.channel_versions) AS named
    UNION
    SELECT
        needed.thread_id,
        needed.channel,
        link.ngpg_base
    FROM needed,
        LATERAL (
            SELECT b.ngpg_base FROM neograph_checkpoint_blobs AS b
            WHERE
                b.thread_id = needed.thread_id
                AND b.channel = needed.channel
                AND b.version = needed.version
            OFFSET 0
        ) AS link
    WHERE link.ngpg_base IS NOT NULL
)

SELECT
    ARRAY[
        thread_id, checkpoint_id, parent_id, current_node, next_nodes::text, interrupt_phase,
        barrier_state::text, channel_versions::text, global_version::text,
        coalesce(metadata_text, metadata::text), step::text, timestamp_ms::text,
        schema_version::text, ngpg_shape, ngpg_versions,
        coalesce(checkpoint_shape_text, checkpoint_shape::text)
    ] AS head,
    NULL::text AS channel,
    NULL::bigint AS version,
    NULL::bigint AS base,
    NULL::bytea AS digest,
    NULL::text AS piece
FROM picked
UNION ALL
SELECT
    NULL AS head,
    needed.channel,
    needed.version,
    stored.ngpg_base AS base,
    stored.ngpg_digest AS digest,
    stored.piece
FROM needed, LATERAL (
    SELECT
        b.ngpg_base,
        b.ngpg_digest,
        coalesce(b.ngpg_tail, b.blob_text, b.blob_data::text) AS piece
    FROM neograph_checkpoint_blobs AS b
    WHERE
        b.thread_id = needed.thread_id AND b.channel = needed.channel AND b.version = needed.version
    -- OFFSET keeps this a lookup by key, whatever the planner believes of the table's size.
    OFFSET 0
) AS stored
