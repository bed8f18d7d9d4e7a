-- Of the checkpoints ($1[i], $2[i]), those that name a row whose mirror is not its exact value. A
-- tail's mirror is compared with its base's, extended. Each row is looked at once.
WITH named AS (
    SELECT
        asked.thread_id,
        entry.key AS channel,
        entry.value::bigint AS filed,
        array_agg(asked.id) AS ids
    FROM
        unnest($1, $2) AS asked (thread_id, id),
        jsonb_each_text((
            SELECT c.channel_versions FROM neograph_checkpoints AS c
            WHERE c.thread_id = asked.thread_id AND c.checkpoint_id = asked.id
        )) AS entry
    GROUP BY asked.thread_id, entry.key, entry.value
)

SELECT DISTINCT ON (named.thread_id, id)
    named.thread_id,
    id,
    named.channel,
    named.filed
FROM named, unnest(named.ids) AS id
WHERE
    named.filed >= 0 AND (
        SELECT
            b.blob_data <> CASE
                WHEN b.ngpg_base IS NULL THEN neograph_pg_mirror_v1(b.blob_text)
                ELSE (
                    SELECT neograph_pg_extend_v1(base.blob_data, b.ngpg_tail)
                    FROM neograph_checkpoint_blobs AS base
                    WHERE
                        base.thread_id = b.thread_id AND base.channel = b.channel
                        AND base.version = b.ngpg_base
                )
            END
        FROM neograph_checkpoint_blobs AS b
        WHERE
            b.thread_id = named.thread_id AND b.channel = named.channel
            AND b.version = named.filed AND b.ngpg_digest IS NOT NULL
    )
ORDER BY named.thread_id, id, named.channel
