-- On Citus, distributes every table that has a thread id: if that was asked for, or if one of them
-- is distributed already. Elsewhere it does nothing.
DO $$
DECLARE
    ours regclass[] := string_to_array('{thread_tables}', ', ');
    asked boolean := current_setting('neograph_pg.distribute', true) = 'on';
    anchor regclass;
    it regclass;
    stale record;
    needed text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        IF asked THEN
            RAISE 'distributing the tables needs the citus extension in this database'
                USING ERRCODE = '55000';
        END IF;
        RETURN;
    END IF;
    SELECT p.logicalrelid INTO anchor FROM pg_dist_partition AS p
    WHERE p.logicalrelid = ANY (ours) AND p.partmethod = 'h'
    ORDER BY array_position(ours, p.logicalrelid) LIMIT 1;
    IF anchor IS NULL AND asked IS NOT TRUE THEN
        RETURN;
    END IF;

    FOREACH it IN ARRAY ours LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM pg_dist_partition AS p WHERE p.logicalrelid = it AND p.partmethod = 'h'
        );
        -- Citus's own error does not say which policy, and it may be one that policies.sql made.
        SELECT polname INTO needed FROM pg_policy
        WHERE polrelid = it AND concat(polqual, polwithcheck) LIKE '%SUBLINK%';
        IF FOUND THEN
            RAISE 'Citus allows no subquery in a policy; change the policy % on %', needed, it
                USING ERRCODE = '55000';
        END IF;
        -- Our triggers would fire as the rows are copied. The later scripts bring them back.
        FOR stale IN
            SELECT t.tgname FROM pg_trigger AS t
            WHERE t.tgrelid = it AND starts_with(t.tgname, 'neograph_pg_')
        LOOP
            EXECUTE format('DROP TRIGGER %I ON %s', stale.tgname, it);
        END LOOP;
        -- Only columns of one collation can be colocated.
        SELECT c.collnamespace::regnamespace || '.' || quote_ident(c.collname) INTO needed
        FROM pg_attribute AS a, pg_attribute AS own, pg_collation AS c
        WHERE a.attrelid = anchor AND a.attname = 'thread_id' AND c.oid = a.attcollation
            AND own.attrelid = it AND own.attname = 'thread_id' AND own.attcollation <> c.oid;
        IF FOUND THEN
            EXECUTE format('ALTER TABLE %s ALTER thread_id TYPE text COLLATE %s', it, needed);
        END IF;
        PERFORM create_distributed_table(
            it, 'thread_id', colocate_with => coalesce(anchor::text, 'default')
        );
        -- Citus leaves a copy of the rows on the coordinator, where no erasure would reach it.
        PERFORM truncate_local_data_after_distributing_table(it);
        anchor := coalesce(anchor, it);
    END LOOP;

    SELECT p.logicalrelid INTO it FROM pg_dist_partition AS p, pg_dist_partition AS a
    WHERE a.logicalrelid = anchor AND p.logicalrelid = ANY (ours) AND (
        p.colocationid <> a.colocationid
        OR column_to_column_name(p.logicalrelid, p.partkey) <> 'thread_id'
    )
    ORDER BY array_position(ours, p.logicalrelid) LIMIT 1;
    IF FOUND THEN
        RAISE '% must be distributed by thread_id, and colocated with the other checkpoint tables; '
            'see alter_distributed_table', it USING ERRCODE = '55000';
    END IF;
END
$$;
