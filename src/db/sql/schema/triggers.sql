-- What keeps our columns true when other clients insert or update rows: NeoGraph's own stores, and
-- users' SQL. An edit of a column that NeoGraph's store reads becomes what loads, or is refused.
-- The store sets `neograph_pg.writing` for its own updates and deletes, which the triggers skip.

-- A checkpoint that another client inserts, saves again by an upsert, or gives other values.
--
-- NeoGraph 0.12 saves without the thread's lock, so a value row that it found in place could be
-- pruned before its checkpoint commits. Its statement inserts the checkpoint first, which lets this
-- trigger take the lock for it. Only a transaction's first row does so: a bulk load would otherwise
-- exhaust the lock table.
CREATE OR REPLACE FUNCTION neograph_pg_foreign_save_v3() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog SET enable_sort = off SET jit = off AS $$
DECLARE
    this_row text := ARRAY[NEW.thread_id, NEW.checkpoint_id];
    is_save boolean;
    latest record;
BEGIN
    IF TG_OP = 'UPDATE' THEN
        -- An upsert has just tried to insert the same row.
        is_save := coalesce(current_setting('neograph_pg.inserting', true), '') = this_row;
        PERFORM set_config('neograph_pg.inserting', '', true);
        IF NOT is_save AND NEW.channel_versions = OLD.channel_versions THEN
            RETURN NEW;
        ELSIF strpos(NEW.interrupt_phase, ':') > 0 THEN
            RAISE 'the channel_versions of a compact or encrypted checkpoint cannot be updated'
                USING ERRCODE = '0A000', HINT = 'Run neograph-pg convert --to compatible first.';
        END IF;
        -- Another client updates only the columns that it knows, so ours are now out of date. So
        -- are NeoGraph 0.16's, unless 0.16 is that client, which shows in a new save_seq.
        NEW.ngpg_shape := NULL;
        NEW.ngpg_versions := NULL;
        NEW.ngpg_token := NULL;
        NEW.ngpg_digest := NULL;
        NEW.ngpg_sealed := NULL;
        IF NEW.save_seq IS NOT DISTINCT FROM OLD.save_seq THEN
            NEW.metadata_text := NULL;
            NEW.checkpoint_shape := NULL;
            NEW.checkpoint_shape_text := NULL;
        END IF;
        IF NOT is_save THEN
            RETURN NEW;
        END IF;
        NEW.ngpg_saved_at := now();
    ELSE
        PERFORM set_config('neograph_pg.inserting', this_row, true);
        is_save := current_setting('neograph_pg.locked', true) IS DISTINCT FROM 'on';
        IF is_save THEN
            PERFORM
                pg_advisory_xact_lock(hashtextextended(NEW.thread_id, 0)),
                set_config('neograph_pg.locked', 'on', true);
        END IF;
        -- A store saves one row in a transaction. Anything else is a bulk load, and so are a COPY
        -- and pg_dump's INSERTs, which run with row_security off.
        is_save := is_save AND current_query() !~* '^\s*COPY'
            AND current_setting('row_security') = 'on';
        -- A row from NeoGraph 0.16's tables, which has its exact text, brings its own save_seq.
        IF NEW.save_seq IS NULL OR NOT is_save AND NEW.metadata_text IS NOT NULL THEN
            RETURN NEW;
        END IF;
    END IF;

    PERFORM set_config('search_path', {trigger_schema}, true);
    -- A row from upgraded tables brings its own time, and its own save_seq with it. On Citus the
    -- default time is the coordinator's, which is only near this worker's.
    IF (
        NEW.ngpg_saved_at = now()
        OR neograph_pg_distributed_v2() AND NEW.ngpg_saved_at > now() - interval '1 hour'
    ) IS NOT TRUE THEN
        RETURN NEW;
    END IF;
    SELECT c.save_seq, c.timestamp_ms, c.step INTO latest FROM neograph_checkpoints AS c
    WHERE c.thread_id = NEW.thread_id ORDER BY c.save_seq DESC NULLS LAST LIMIT 1;
    -- A save becomes the latest. A bulk load comes in any order, so its rows get no save_seq, and
    -- go by their timestamps. One gets a save_seq only to overtake an older row that has one.
    IF is_save OR latest.save_seq IS NOT NULL
        AND (NEW.timestamp_ms, NEW.step) >= (latest.timestamp_ms, latest.step)
    THEN
        NEW.save_seq := greatest(
            CASE TG_OP WHEN 'UPDATE' THEN nextval('neograph_checkpoints_save_seq') END,
            NEW.save_seq, latest.save_seq + 1
        );
    ELSE
        NEW.save_seq := NULL;
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_foreign_insert ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_insert BEFORE INSERT ON neograph_checkpoints
FOR EACH ROW WHEN (new.ngpg_token IS NULL) EXECUTE FUNCTION neograph_pg_foreign_save_v3();

DROP TRIGGER IF EXISTS neograph_pg_foreign_resave ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_resave BEFORE UPDATE OF channel_versions ON neograph_checkpoints
FOR EACH ROW WHEN (coalesce(current_setting('neograph_pg.writing', true), '') = '')
EXECUTE FUNCTION neograph_pg_foreign_save_v3();

-- An edited checkpoint loses its digest, and the exact text of its metadata if that was edited.
CREATE OR REPLACE FUNCTION neograph_pg_edit_checkpoint_v2() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    IF NEW IS NOT DISTINCT FROM OLD THEN
        RETURN NEW;
    ELSIF starts_with(NEW.interrupt_phase, 'encrypted:') THEN
        RAISE 'an encrypted checkpoint cannot be updated' USING ERRCODE = '0A000';
    ELSIF NEW.channel_versions = OLD.channel_versions
        AND substring(NEW.interrupt_phase, '.*:') IS DISTINCT FROM substring(OLD.interrupt_phase, '.*:')
    THEN
        RAISE 'the part of interrupt_phase up to its last colon says how the checkpoint is stored'
            USING ERRCODE = '0A000';
    END IF;
    NEW.ngpg_digest := NULL;
    IF NEW.metadata::text <> OLD.metadata::text THEN
        IF NEW.metadata_text = OLD.metadata_text THEN
            NEW.metadata_text := NULL;
        END IF;
        -- The edit may have changed which members the envelope has.
        IF starts_with(NEW.ngpg_shape, ',') THEN
            NEW.ngpg_shape := NULL;
        END IF;
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_edit ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_edit BEFORE UPDATE OF
thread_id, checkpoint_id, parent_id, current_node, next_nodes, interrupt_phase, barrier_state,
metadata, step, timestamp_ms, schema_version ON neograph_checkpoints
FOR EACH ROW WHEN (current_setting('neograph_pg.writing', true) IS DISTINCT FROM '2')
EXECUTE FUNCTION neograph_pg_edit_checkpoint_v2();

-- An edited pending write loses its digest, and the exact text of each part that was edited.
CREATE OR REPLACE FUNCTION neograph_pg_edit_write_v2() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    IF NEW IS NOT DISTINCT FROM OLD THEN
        RETURN NEW;
    ELSIF NEW.ngpg_sealed IS NOT NULL THEN
        RAISE 'an encrypted pending write cannot be updated' USING ERRCODE = '0A000';
    END IF;
    NEW.ngpg_digest := NULL;
    IF NEW.writes_json::text <> OLD.writes_json::text THEN
        NEW.ngpg_writes := NULL;
    END IF;
    IF NEW.command_json::text <> OLD.command_json::text THEN
        NEW.ngpg_command := NULL;
    END IF;
    IF NEW.sends_json::text <> OLD.sends_json::text THEN
        NEW.ngpg_sends := NULL;
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_edit ON neograph_checkpoint_writes;
CREATE TRIGGER neograph_pg_edit BEFORE UPDATE OF
thread_id, parent_checkpoint_id, task_id, task_path, node_name, writes_json, command_json,
sends_json, step, timestamp_ms ON neograph_checkpoint_writes
FOR EACH ROW WHEN (current_setting('neograph_pg.writing', true) IS DISTINCT FROM '2')
EXECUTE FUNCTION neograph_pg_edit_write_v2();

-- An edited value becomes a row like those of NeoGraph 0.12, with no copy of its old text. The
-- triggers in rebase.sql then look after the rows that rested on it.
CREATE OR REPLACE FUNCTION neograph_pg_edit_value_v2() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    -- Such a row's mirror is null, so a replacement would seem to work and change nothing.
    IF OLD.version < -(1::bigint << 62) THEN
        RAISE 'a compact or encrypted value cannot be updated'
            USING ERRCODE = '0A000', HINT = 'Run neograph-pg convert --to compatible first.';
    ELSIF NEW.blob_data::text <> OLD.blob_data::text THEN
        NEW.blob_text := nullif(NEW.blob_text, OLD.blob_text);
        NEW.ngpg_digest := NULL;
        NEW.ngpg_base := NULL;
        NEW.ngpg_floor := NULL;
        NEW.ngpg_patch := NULL;
        NEW.ngpg_tail := NULL;
        NEW.ngpg_place := NULL;
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_edit ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_edit BEFORE UPDATE OF blob_data ON neograph_checkpoint_blobs
FOR EACH ROW EXECUTE FUNCTION neograph_pg_edit_value_v2();
