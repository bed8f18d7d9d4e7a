-- On Citus: how many of the tables $1, in the schema that new tables would go in, are distributed.
SELECT count(*) FROM pg_dist_partition AS p
INNER JOIN pg_class AS c ON p.logicalrelid = c.oid
INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
WHERE p.partmethod = 'h' AND n.nspname = current_schema() AND c.relname = any($1::name[])
