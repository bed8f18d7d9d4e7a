-- Whether Citus distributes the tables. A constant, which the planner folds away.
CREATE OR REPLACE FUNCTION neograph_pg_distributed_v2() RETURNS boolean
LANGUAGE sql IMMUTABLE AS 'SELECT false';

-- Where it does, makes a call on one thread run on that thread's worker.
DO $do$
DECLARE
    first_table regclass;
    it record;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    END IF;
    SELECT s.logicalrelid INTO first_table
    FROM pg_dist_shard AS s JOIN pg_dist_partition AS p USING (logicalrelid)
    WHERE p.partmethod = 'h'
        AND s.logicalrelid = ANY (string_to_array('{thread_tables}', ', ')::regclass[])
    ORDER BY s.shardid LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    CREATE OR REPLACE FUNCTION neograph_pg_distributed_v2() RETURNS boolean
    LANGUAGE sql IMMUTABLE AS 'SELECT true';

    -- A thread's lock is on its worker, wherever the caller runs, so its shards must stay there.
    -- The DELETE matches no row. As a write it holds off a shard move, and ties the thread to one
    -- connection for the transaction. A move locks shards in order of id, so with the first table
    -- the two cannot deadlock. The query then gives that connection the transaction's settings.
    EXECUTE format($create$
        CREATE OR REPLACE FUNCTION neograph_pg_lock_v2(thread text, shared boolean) RETURNS boolean
        LANGUAGE plpgsql AS $$
        DECLARE
            durable boolean := current_setting('synchronous_commit') <> 'off';
            patience text := current_setting('lock_timeout');
            shard integer;
        BEGIN
            DELETE FROM %s AS t WHERE t.thread_id = thread AND t.ctid = '(0,0)';
            shard := get_shard_id_for_distribution_column('neograph_checkpoint_blobs', thread);
            PERFORM neograph_pg_begin_v2(durable), set_config('lock_timeout', patience, true),
                pg_advisory_xact_lock_shared({all_threads}, shard), CASE
                WHEN shared THEN pg_advisory_xact_lock_shared(hashtextextended(thread, 0))::text
                ELSE pg_advisory_xact_lock(hashtextextended(thread, 0))::text
            END
            FROM (SELECT count(*) FROM neograph_pg_claims AS c WHERE c.thread_id = thread) AS one_row;
            RETURN true;
        END
        $$
    $create$, first_table);

    -- A setting keeps it from being inlined, after which Citus would refuse its CASE in an UPDATE.
    EXECUTE format('ALTER FUNCTION neograph_pg_mirror_v2 SET search_path = %I', current_schema());

    FOR it IN
        SELECT p.oid::regprocedure AS function, p.proname, p.proconfig, p.proargnames, p.prorettype
        FROM pg_proc AS p
        WHERE p.pronamespace = quote_ident(current_schema())::regnamespace
            AND p.proname ~ '^neograph_pg_.*_v[23]$'
    LOOP
        -- Citus needs the values of parameters to plan all but the simplest statements.
        IF 'plan_cache_mode=force_generic_plan' = ANY (it.proconfig) THEN
            EXECUTE format('ALTER FUNCTION %s SET plan_cache_mode = auto', it.function);
        END IF;
        IF it.prorettype = 'trigger'::regtype THEN
            -- It fires on a shard, and touches only the threads of that shard's rows.
            EXECUTE format(
                'ALTER FUNCTION %s SET citus.allow_nested_distributed_execution = on', it.function
            );
        ELSIF it.proargnames[1] IN ('thread', 'ledger') THEN
            -- A worker has not the caller's search_path.
            EXECUTE format('ALTER FUNCTION %s SET search_path = %I', it.function, current_schema());
            PERFORM create_distributed_function(it.function, '$1', 'neograph_checkpoints');
        END IF;
    END LOOP;
END
$do$;
