-- The state of the schema that new tables would go in. It reads only catalogs, so it waits for no
-- lock and works on a standby. $1 names the indexes to look for, and $2 the functions,
-- triggers and tables.
WITH here AS (
    SELECT
        c.oid,
        c.relname,
        c.relowner
    FROM pg_class AS c
    INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
    WHERE
        n.nspname = current_schema()
        AND c.relname = any(($1 || $2)::name[])
),

attributes AS (
    SELECT
        here.relname || '.' || a.attname AS path,
        a.attrelid,
        a.attnum
    FROM here
    INNER JOIN pg_attribute AS a ON here.oid = a.attrelid
    WHERE a.attnum > 0 AND NOT a.attisdropped
)

SELECT
    current_setting('server_encoding') AS encoding,
    current_setting('server_version_num')::integer AS server_version,
    (
        SELECT col_description(attributes.attrelid, attributes.attnum) FROM attributes
        WHERE attributes.path = 'neograph_checkpoints.ngpg_shape'
    ) AS stamp,
    array(SELECT attributes.path FROM attributes) AS paths,
    array(
        SELECT here.relname::text FROM here
        INNER JOIN pg_index AS i ON here.oid = i.indexrelid
        WHERE i.indisvalid
    ) AS indexes,
    $2::name[] <@ array(
        SELECT p.proname FROM pg_proc AS p
        INNER JOIN pg_namespace AS n ON p.pronamespace = n.oid
        WHERE n.nspname = current_schema() AND p.proname = any($2::name[])
        UNION ALL
        SELECT t.tgname FROM here
        INNER JOIN pg_trigger AS t ON here.oid = t.tgrelid
        UNION ALL
        SELECT here.relname FROM here
    ) AS has_objects,
    to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL AS has_citus,
    exists(
        SELECT FROM pg_proc AS p
        INNER JOIN pg_namespace AS n ON p.pronamespace = n.oid
        WHERE
            n.nspname = current_schema() AND p.proname = 'neograph_pg_distributed_v2'
            AND p.prosrc = 'SELECT true'
    ) AS made_for_citus,
    current_setting('transaction_read_only') = 'off'
    AND (
        SELECT coalesce(bool_and(pg_has_role(here.relowner, 'USAGE')), TRUE) FROM here
    ) AS may_alter
