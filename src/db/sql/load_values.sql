-- The value rows that one checkpoint has `named` in its `thread`, less those that its `neighbour`
-- in the answer has too. OFFSET keeps each a lookup by key, whatever the planner believes.
-- noqa: disable=RF02
SELECT
    stored.*,
    wanted.nth
FROM jsonb_each_text(named) WITH ORDINALITY AS wanted (channel, version, nth),
    LATERAL (
        SELECT
            b.channel,
            b.version,
            b.ngpg_base,
            b.ngpg_digest,
            coalesce(b.ngpg_tail, b.blob_text, b.blob_data::text) AS piece,
            b.ngpg_place
        FROM neograph_checkpoint_blobs AS b
        WHERE
            b.thread_id = thread AND b.channel = wanted.channel
            AND b.version = wanted.version::bigint
        OFFSET 0
    ) AS stored
WHERE wanted.version IS DISTINCT FROM neighbour ->> wanted.channel
