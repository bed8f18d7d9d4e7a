-- The subgraphs that have one of the family keys of the first $2 rows after the key $1.
WITH keyed AS NOT MATERIALIZED (
    SELECT
        {family_key} AS key,
        thread_id
    FROM (
        SELECT thread_id FROM neograph_checkpoints
        UNION ALL
        SELECT thread_id FROM neograph_checkpoint_writes
    ) AS threads
    WHERE {has_family_key} AND {family_key} > $1
),

first_rows AS (
    SELECT key FROM keyed
    ORDER BY key LIMIT $2
)

SELECT DISTINCT
    key,
    thread_id
FROM keyed
WHERE key <= (SELECT max(first_rows.key) FROM first_rows)
ORDER BY key
