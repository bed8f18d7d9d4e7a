-- The value rows ($2[i], $3[i]) of the thread $1 are first needed by the checkpoint $4[i]. Gives
-- the first checkpoint with which they pass $5 bytes. The length of text is known without reading
-- it; JSONB may be compressed, so it counts many times over.
SELECT sums.owner
FROM (
    SELECT
        wanted.owner,
        sum(stored.bytes) OVER (ORDER BY wanted.owner) AS bytes
    FROM unnest($2, $3, $4) AS wanted (channel, version, owner), LATERAL (
        SELECT
            256 + coalesce(
                octet_length(b.ngpg_patch), octet_length(b.ngpg_tail), octet_length(b.blob_text),
                32 * pg_column_size(b.blob_data)::bigint
            ) AS bytes
        FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = $1 AND b.channel = wanted.channel AND b.version = wanted.version
        OFFSET 0
    ) AS stored
) AS sums
WHERE sums.bytes > $5
ORDER BY sums.owner
LIMIT 1
