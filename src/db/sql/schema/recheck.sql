-- Makes a delete across many threads safe, though rebase.sql took no lock for it.
--
-- While such a delete is uncommitted, a save can still build on one of its rows. So as the deleter
-- commits, this waits for the saves in flight, holds off new ones, and looks for a save that did.
-- That save has been acknowledged, so it is the delete that fails.
CREATE OR REPLACE FUNCTION neograph_pg_recheck_v3() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog SET jit = off AS $$
DECLARE
    -- For each such statement: a comma, and then rebase.sql's three arrays in a JSON array.
    unchecked text := current_setting('neograph_pg.unchecked', true);
    it record;
BEGIN
    PERFORM set_config('neograph_pg.deletes', '', true),
        set_config('neograph_pg.unchecked', '', true),
        set_config('search_path', {trigger_schema}, true);
    FOR it IN
        SELECT (arrays ->> 0)::text[] AS threads, (arrays ->> 1)::text[] AS channels,
            (arrays ->> 2)::jsonb[] AS lost
        FROM json_array_elements(concat('[', substr(unchecked, 2), ']')::json) AS arrays
    LOOP
        PERFORM neograph_pg_lock_all_v3(it.threads);
        IF neograph_pg_disown_v3(it.threads, it.channels, it.lost)
            OR EXISTS (SELECT FROM neograph_pg_heirs_v3(it.threads, it.channels, it.lost))
        THEN
            RAISE 'a checkpoint saved meanwhile needs a value that this transaction deleted'
                USING ERRCODE = '40001', HINT = 'Run it again, or on at most 64 threads at a time.';
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- Only a row's trigger can wait for the commit. `neograph_pg.deletes` counts the rows, so that it
-- fires once, and not at all for a delete too small to span more than 64 threads. Under SET
-- CONSTRAINTS IMMEDIATE it fires early and empties the count, and then rebase.sql takes the lock.
DROP TRIGGER IF EXISTS neograph_pg_recheck ON neograph_checkpoint_blobs;
CREATE CONSTRAINT TRIGGER neograph_pg_recheck AFTER DELETE ON neograph_checkpoint_blobs
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (
    coalesce(current_setting('neograph_pg.writing', true), '') = ''
    AND set_config(
        'neograph_pg.deletes',
        (concat('0', current_setting('neograph_pg.deletes', true))::bigint + 1)::text,
        true
    ) = '65'
)
EXECUTE FUNCTION neograph_pg_recheck_v3();
