-- Some `columns` of the value rows whose channels and versions `asked.keys` lists, and of all that
-- they rest on, each once.
WITH RECURSIVE needed (channel, version) AS (
    SELECT
        wanted.key ->> 0,
        (wanted.key ->> 1)::bigint
    FROM jsonb_array_elements(asked.keys) AS wanted (key)
    UNION
    SELECT
        needed.channel,
        link.ngpg_base
    FROM needed, LATERAL (
        SELECT b.ngpg_base FROM neograph_checkpoint_blobs AS b
        WHERE
            b.thread_id = asked.thread_id AND b.channel = needed.channel
            AND b.version = needed.version AND b.ngpg_base IS NOT NULL
        OFFSET 0
    ) AS link
)

SELECT stored.*
FROM needed, LATERAL (
    SELECT {columns} FROM neograph_checkpoint_blobs AS b
    WHERE
        b.thread_id = asked.thread_id AND b.channel = needed.channel AND b.version = needed.version
    OFFSET 0
) AS stored
