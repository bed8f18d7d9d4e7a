-- Where row-level security guards the checkpoints, the side tables get it too, with copies of the
-- policies. Otherwise a role that it shuts out could read the model's replies in a budget's
-- effects, and block any thread with a claim. An existing side table that has it is left alone.
DO $$
DECLARE
    -- The values are the most private, so their table's policies are the first choice.
    guarded text[] := ARRAY[
        'neograph_checkpoint_blobs', 'neograph_checkpoints', 'neograph_checkpoint_writes'
    ];
    -- Ways to apply a policy's condition, %1$s, from its own table, %2$I, to the side table %3$I.
    -- The first that PostgreSQL accepts is used.
    forms text[] := ARRAY[
        -- The condition is about thread_id alone.
        '%1$s',
        -- The same, but it names its table, as a subquery does.
        'EXISTS (SELECT FROM (SELECT %3$I.thread_id) AS %2$I WHERE %1$s)',
        -- It needs other columns, so one of the thread's rows in its own table has to satisfy it.
        'EXISTS (SELECT FROM %2$I WHERE %2$I.thread_id = %3$I.thread_id AND %1$s)',
        'false'
    ];
    existing text[] := current_setting('neograph_pg.found');
    model record;
    side text;
    it record;
    form text;
BEGIN
    SELECT relname, relforcerowsecurity INTO model FROM pg_class
    WHERE oid = ANY (guarded::regclass[]) AND relrowsecurity
    ORDER BY array_position(guarded, relname::text) LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    FOR side IN
        SELECT relname FROM pg_class
        WHERE oid = ANY (string_to_array('{guarded_tables}', ', ')::regclass[])
            AND NOT (relrowsecurity AND relname = ANY (existing))
    LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', side);
        -- NeoGraph's own store must still be able to note its migrations, which have no thread.
        IF model.relforcerowsecurity AND side = ANY (string_to_array('{side_tables}', ', ')) THEN
            EXECUTE format('ALTER TABLE %I FORCE ROW LEVEL SECURITY', side);
        END IF;
        IF side = 'neograph_pg_receipts' THEN
            -- A receipt belongs to no thread, so each role that may write sees only its own. Those
            -- that are in use during the migration have no writer, and run out by themselves.
            ALTER TABLE neograph_pg_receipts ADD COLUMN IF NOT EXISTS writer name;
            ALTER TABLE neograph_pg_receipts ALTER writer SET DEFAULT current_user;
        END IF;

        FOR it IN
            SELECT p.*, (SELECT string_agg(quote_ident(r), ', ') FROM unnest(p.roles) AS r) AS whom
            FROM pg_policies AS p
            WHERE p.schemaname = current_schema() AND p.tablename = model.relname
        LOOP
            IF side = 'neograph_pg_receipts' THEN
                CONTINUE WHEN it.cmd = 'SELECT' OR it.permissive = 'RESTRICTIVE';
                it.cmd := 'ALL';
                it.qual := '(writer IS NULL OR writer = current_user)';
                it.with_check := NULL;
            END IF;
            EXECUTE format('DROP POLICY IF EXISTS %I ON %I', it.policyname, side);
            FOREACH form IN ARRAY forms LOOP
                -- Citus allows no subquery in a policy.
                CONTINUE WHEN starts_with(form, 'EXISTS') AND neograph_pg_distributed_v2();
                BEGIN
                    EXECUTE format(
                        'CREATE POLICY %I ON %I AS %s FOR %s TO %s',
                        it.policyname, side, it.permissive, it.cmd, it.whom
                    ) || (
                        SELECT coalesce(string_agg(format(
                            ' %s (%s)', keyword, format(form, condition, model.relname, side)
                        ), ''), '')
                        FROM (VALUES ('USING', it.qual), ('WITH CHECK', it.with_check))
                            AS clause (keyword, condition)
                        WHERE condition IS NOT NULL
                    );
                    EXIT;
                EXCEPTION WHEN undefined_column OR undefined_table THEN
                    CONTINUE;
                END;
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;
