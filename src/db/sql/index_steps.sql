-- The statements that build the missing indexes, in order.
--
-- A partitioned table cannot be indexed concurrently, but each of its partitions can. The table's
-- own index then adopts theirs, and so holds its lock only for a moment.
WITH missing AS (
    SELECT
        wanted.name,
        wanted.definition,
        wanted.table_name::regclass AS target
    FROM ({indexes}) AS wanted
    WHERE NOT wanted.is_built
),

parts AS (
    SELECT
        missing.name,
        missing.definition,
        missing.target
    FROM missing
    UNION ALL
    SELECT
        missing.name || '_' || tree.relid::oid AS name,
        missing.definition,
        tree.relid
    FROM missing, pg_partition_tree(missing.target) AS tree
    WHERE tree.isleaf
)

SELECT
    CASE t.relkind
        WHEN 'p'
            THEN
                format('DO %L', format(
                    'BEGIN SET LOCAL lock_timeout = 100; %s INDEX %s; END', step.verb, step.object
                ))
        ELSE format('%s INDEX {concurrently} %s', step.verb, step.object)
    END AS statement
FROM parts
INNER JOIN pg_class AS t ON parts.target = t.oid
LEFT JOIN pg_class AS earlier
    ON t.relnamespace = earlier.relnamespace AND earlier.relname = parts.name::name
LEFT JOIN pg_index AS i ON earlier.oid = i.indexrelid
CROSS JOIN
    LATERAL (
        VALUES
        -- A build that was interrupted leaves an invalid index under the name.
        (1, 'DROP', earlier.oid::regclass::text, NOT i.indisvalid),
        (
            2, 'CREATE', format('%I ON %s %s', parts.name, parts.target, parts.definition),
            i.indisvalid IS NOT true
        )
    ) AS step (nth, verb, object, is_needed)
WHERE step.is_needed
-- This order builds `save_order` before `ngpg_id`. While the table is small, the planner rates the
-- two alike for finding a checkpoint by its thread and id, and takes the newer. A connection that
-- took `save_order` would keep that plan, and read the whole thread for each save.
ORDER BY t.relkind = 'p' ASC, parts.name DESC, step.nth ASC
