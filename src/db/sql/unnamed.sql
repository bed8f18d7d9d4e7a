-- For each channel of the thread `asked` that has rows which no checkpoint names: those rows, and
-- the named rows that have a base. Grouped, as a join could be planned as a loop over both sides.
-- A damaged map might have named any row, so its thread has none.
SELECT
    stored.channel,
    array_agg(stored.version) AS versions,
    array_agg(stored.base) AS bases,
    array_agg(stored.is_named) AS named
FROM (
    SELECT
        k.channel,
        max(k.version) AS version,
        max(k.base) AS base,
        bool_or(k.version IS NULL) AS is_named
    FROM (
        SELECT
            b.channel COLLATE "C" AS channel,
            b.version::text COLLATE "C" AS number,
            b.version,
            b.ngpg_base AS base
        FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = asked.thread_id
        UNION ALL
        SELECT
            entry.key,
            entry.value,
            NULL AS version,
            NULL AS base
        FROM neograph_checkpoints AS c,
            jsonb_each_text(
                CASE jsonb_typeof(c.channel_versions) WHEN 'object' THEN c.channel_versions END
            ) AS entry
        WHERE c.thread_id = asked.thread_id
    ) AS k
    GROUP BY k.channel, k.number
) AS stored
WHERE NOT stored.is_named OR stored.base IS NOT NULL
GROUP BY stored.channel
HAVING NOT bool_and(stored.is_named) AND NOT EXISTS (
    SELECT FROM neograph_checkpoints AS c
    WHERE c.thread_id = asked.thread_id AND jsonb_typeof(c.channel_versions) <> 'object'
)
