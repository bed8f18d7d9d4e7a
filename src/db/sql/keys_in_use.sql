-- A sealed text starts with the byte 2 and its key's id.
SELECT
    encode(substr(sealed.start, 2), 'hex') AS id,
    count(*) AS rows
FROM (
    SELECT substr(ngpg_sealed, 1, 5) AS start FROM neograph_checkpoints
    UNION ALL
    SELECT substr(ngpg_patch, 1, 5) AS start FROM neograph_checkpoint_blobs
    WHERE version < 0
    UNION ALL
    SELECT substr(ngpg_sealed, 1, 5) AS start FROM neograph_checkpoint_writes
    UNION ALL
    SELECT substr(content, 1, 5) AS start FROM neograph_pg_jobs
    UNION ALL
    SELECT substr(content, 1, 5) AS start FROM neograph_pg_labels
) AS sealed
WHERE substr(sealed.start, 1, 1) = '\x02'
GROUP BY id
ORDER BY id
