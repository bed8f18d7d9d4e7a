-- The state of the schema that new tables would go in. It reads only catalogs, so it waits for no
-- lock and works on a standby. $1 names the functions, tables and triggers to look for.
WITH here AS (
    SELECT
        c.oid,
        c.relname,
        c.relowner
    FROM pg_class AS c
    INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
    WHERE
        n.nspname = current_schema()
        AND c.relname = any($1::name[])
),

attributes AS (
    SELECT
        here.relname || '.' || a.attname AS path,
        a.attrelid,
        a.attnum
    FROM here
    INNER JOIN pg_attribute AS a ON here.oid = a.attrelid
    WHERE a.attnum > 0 AND NOT a.attisdropped
),

functions AS (
    SELECT
        p.oid,
        p.proname,
        p.prosrc
    FROM pg_proc AS p
    INNER JOIN pg_namespace AS n ON p.pronamespace = n.oid
    WHERE n.nspname = current_schema() AND starts_with(p.proname, 'neograph_pg_')
),

indexes AS ({indexes})

SELECT
    current_setting('server_encoding') AS encoding,
    current_setting('server_version_num')::integer AS server_version,
    (
        SELECT col_description(attributes.attrelid, attributes.attnum) FROM attributes
        WHERE attributes.path = 'neograph_checkpoints.ngpg_shape'
    ) AS stamp,
    array(SELECT attributes.path FROM attributes) AS paths,
    array(SELECT indexes.name FROM indexes) AS wanted_indexes,
    array(
        SELECT indexes.name FROM indexes
        WHERE NOT indexes.is_built
    ) AS missing_indexes,
    $1 <@ array(
        SELECT functions.proname::text FROM functions
        UNION ALL
        SELECT here.relname::text FROM here
        UNION ALL
        SELECT t.tgname || ' ON ' || here.relname FROM here
        INNER JOIN pg_trigger AS t ON here.oid = t.tgrelid
    ) AS has_objects,
    -- Found by their functions, so that the triggers of partitions count too.
    exists(
        SELECT FROM functions
        INNER JOIN pg_trigger AS t ON functions.oid = t.tgfoid
        WHERE starts_with(t.tgname, 'neograph_pg_') AND t.tgenabled NOT IN ('O', 'A')
    ) AS has_disabled_trigger,
    to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL AS has_citus,
    exists(
        SELECT FROM functions
        WHERE functions.proname = 'neograph_pg_distributed_v2' AND functions.prosrc = 'SELECT true'
    ) AS made_for_citus,
    current_setting('transaction_read_only') = 'off'
    AND (
        SELECT coalesce(bool_and(pg_has_role(here.relowner, 'USAGE')), TRUE) FROM here
    ) AS may_alter
