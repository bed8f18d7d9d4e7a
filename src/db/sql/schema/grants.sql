-- Who may use what a migration adds. A role gets no more on the new objects than it has on the
-- three tables, and a right that was revoked from an existing object is never granted again.
-- tables.sql noted in `neograph_pg.found` which objects existed before this migration.

-- The side tables.
DO $$
DECLARE
    existing text[] := current_setting('neograph_pg.found');
    three_tables text[] := ARRAY[
        'neograph_checkpoints', 'neograph_checkpoint_blobs', 'neograph_checkpoint_writes'
    ];
    -- Revisions 1 and 2 gave all four rights to any role that could insert a checkpoint.
    were_too_generous boolean := EXISTS (
        SELECT FROM pg_description
        WHERE objoid = 'neograph_checkpoints'::regclass
            AND description ~ '^\{"format":2,"revision":[12],'
    );
    side text;
    it record;
    is_due boolean;
BEGIN
    FOR it IN
        WITH roles AS (
            SELECT (aclexplode(relacl)).grantee FROM pg_class
            WHERE oid = 'neograph_checkpoints'::regclass
            UNION
            -- These get rights on every new table, whatever was revoked on the three.
            SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl WHERE defaclobjtype = 'r'
        ), rights AS (
            SELECT role, privilege, bool_and(has_table_privilege(role, t, privilege)) AS is_held
            FROM roles,
                coalesce((SELECT rolname FROM pg_roles WHERE oid = grantee), 'public') AS role,
                unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER}'::text[])
                    AS privilege,
                unnest(three_tables) AS t
            GROUP BY role, privilege
        )
        SELECT role, privilege,
            array_remove(array_agg(CASE WHEN is_held THEN privilege END) OVER of_role, NULL) AS held
        FROM rights WINDOW of_role AS (PARTITION BY role)
    LOOP
        FOREACH side IN ARRAY string_to_array('{guarded_tables}', ', ') LOOP
            is_due := it.privilege = ANY (it.held) OR 'SELECT' = ANY (it.held) AND CASE
                WHEN it.privilege NOT IN ('INSERT', 'UPDATE', 'DELETE') THEN false
                -- A write of any kind keeps a receipt, and a save may end a claim that has lapsed.
                WHEN side = 'neograph_pg_receipts' THEN it.held && '{INSERT, UPDATE, DELETE}'
                ELSE side = 'neograph_pg_claims' AND 'INSERT' = ANY (it.held)
            END;
            IF is_due AND side <> ALL (existing) THEN
                EXECUTE format('GRANT %s ON %I TO %I', it.privilege, side, it.role);
            ELSIF NOT is_due AND (side <> ALL (existing) OR were_too_generous) THEN
                EXECUTE format('REVOKE %s ON %I FROM %I CASCADE', it.privilege, side, it.role);
            END IF;
        END LOOP;
    END LOOP;

    -- Inserting a checkpoint draws a number, and rights on the tables must stay enough for that.
    -- A sequence with no list of rights has never had one revoked.
    IF 'neograph_checkpoints_save_seq' <> ALL (existing) OR (
        SELECT relacl IS NULL FROM pg_class WHERE oid = 'neograph_checkpoints_save_seq'::regclass
    ) THEN
        GRANT USAGE ON SEQUENCE neograph_checkpoints_save_seq TO PUBLIC;
    END IF;
END
$$;

-- A new function may be called by the roles that could call an earlier release's save.
DO $$
DECLARE
    existing text[] := current_setting('neograph_pg.found');
    statement text;
BEGIN
    FOR statement IN
        WITH ours AS (
            SELECT p.oid::regprocedure AS function, p.proname, ARRAY(
                SELECT (aclexplode(coalesce(p.proacl, acldefault('f', p.proowner)))).grantee
            ) AS callers
            FROM pg_proc AS p
            WHERE p.pronamespace = quote_ident(current_schema())::regnamespace
                AND starts_with(p.proname, 'neograph_pg_')
        ), model AS (
            SELECT callers FROM ours
            WHERE starts_with(proname, 'neograph_pg_save_v') AND proname = ANY (existing)
            ORDER BY proname DESC LIMIT 1
        )
        SELECT format(
            CASE
                WHEN caller = ANY (model.callers) THEN 'GRANT EXECUTE ON FUNCTION %s TO %s'
                ELSE 'REVOKE EXECUTE ON FUNCTION %s FROM %s'
            END,
            added.function, CASE caller WHEN 0 THEN 'PUBLIC' ELSE caller::regrole::text END
        )
        FROM ours AS added, model, unnest(added.callers || model.callers) AS caller
        WHERE added.proname <> ALL (existing)
            AND (caller = ANY (added.callers)) <> (caller = ANY (model.callers))
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
