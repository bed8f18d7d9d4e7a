-- The indexes that the tables should have beside their primary keys, and whether each is there.
-- The store is right without them, only slow.
WITH here AS (
    SELECT
        c.oid,
        c.relname
    FROM pg_class AS c
    INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
    WHERE n.nspname = current_schema() AND starts_with(c.relname, 'neograph_')
),

-- The ids that share a prefix are neighbours in a primary key only if it compares them by bytes.
-- The columns that name the provider differ between releases, so they are read through JSON.
ids AS (
    SELECT
        coalesce(bool_and(
            CASE co.collprovider
                WHEN 'd'
                    THEN
                        CASE coalesce(to_jsonb(d) ->> 'datlocprovider', 'c')
                            WHEN 'c' THEN d.datcollate IN ('C', 'POSIX')
                            ELSE to_jsonb(d) ->> 'datlocprovider' = 'b'
                        END
                WHEN 'c' THEN co.collcollate IN ('C', 'POSIX')
                ELSE co.collprovider = 'b'
            END
        ), true) AS compare_by_bytes
    FROM here
    INNER JOIN pg_attribute AS a ON here.oid = a.attrelid AND a.attname = 'thread_id'
    INNER JOIN pg_collation AS co ON a.attcollation = co.oid
    INNER JOIN pg_database AS d ON d.datname = current_database()
    WHERE here.relname ~ '^neograph_checkpoint(s|_blobs|_writes)$'
),

wanted (table_name, suffix, definition) AS (
    VALUES
    ('neograph_checkpoints', 'save_order', '(thread_id, {newest_first})'),
    ('neograph_checkpoints', 'ngpg_id', '(checkpoint_id)'),
    ('neograph_checkpoints', 'ngpg_family', $$({family_key}) WHERE {has_family_key}$$),
    ('neograph_checkpoints', 'ngpg_prefix', '(thread_id COLLATE "C")'),
    ('neograph_checkpoint_blobs', 'ngpg_prefix', '(thread_id COLLATE "C")'),
    ('neograph_checkpoint_writes', 'ngpg_family', $$({family_key}) WHERE {has_family_key}$$),
    ('neograph_checkpoint_writes', 'ngpg_order', '(thread_id, parent_checkpoint_id, seq)'),
    ('neograph_checkpoint_writes', 'ngpg_prefix', '(thread_id COLLATE "C")'),
    ('neograph_pg_jobs', 'ngpg_prefix', '(thread_id COLLATE "C")'),
    ('neograph_pg_labels', 'ngpg_prefix', '(thread_id COLLATE "C")'),
    ('neograph_pg_receipts', 'keep_until', '(keep_until)')
)

SELECT
    wanted.table_name || '_' || wanted.suffix AS name,
    wanted.table_name,
    wanted.definition,
    exists(
        SELECT FROM here
        INNER JOIN pg_index AS i ON here.oid = i.indexrelid
        WHERE here.relname = (wanted.table_name || '_' || wanted.suffix)::name AND i.indisvalid
    ) AS is_built
FROM wanted, ids
WHERE wanted.suffix <> 'ngpg_prefix' OR NOT ids.compare_by_bytes
