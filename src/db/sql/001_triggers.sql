-- What keeps our columns true when other clients change the tables: NeoGraph's own stores, and
-- users' SQL.

-- NeoGraph 0.12 saves without the thread's lock, so a value row that it found in place could be
-- pruned before its checkpoint commits. Its statement inserts the checkpoint first, which lets this
-- trigger take the lock for it. Only a transaction's first row does so: a bulk load would otherwise
-- exhaust the lock table.
CREATE OR REPLACE FUNCTION neograph_pg_foreign_insert_v1() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('neograph_pg.locked', true) IS DISTINCT FROM 'on' THEN
        PERFORM
            pg_advisory_xact_lock(hashtextextended(NEW.thread_id, 0)),
            set_config('neograph_pg.locked', 'on', true);
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_foreign_insert ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_insert BEFORE INSERT ON neograph_checkpoints
FOR EACH ROW WHEN (new.ngpg_token IS NULL) EXECUTE FUNCTION neograph_pg_foreign_insert_v1();

-- A store that saves an id again updates only the columns that it knows.
CREATE OR REPLACE FUNCTION neograph_pg_foreign_resave_v1() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    NEW.ngpg_shape := NULL;
    NEW.ngpg_versions := NULL;
    NEW.ngpg_token := NULL;
    NEW.ngpg_saved_at := now();
    -- NeoGraph 0.16 renumbers the row and sets the rest itself.
    IF NEW.save_seq IS NOT DISTINCT FROM OLD.save_seq THEN
        NEW.save_seq := nextval(format('%I.neograph_checkpoints_save_seq', TG_TABLE_SCHEMA));
        NEW.metadata_text := NULL;
        NEW.checkpoint_shape := NULL;
        NEW.checkpoint_shape_text := NULL;
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_foreign_resave ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_resave BEFORE UPDATE OF channel_versions ON neograph_checkpoints
FOR EACH ROW WHEN (current_setting('neograph_pg.writing', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION neograph_pg_foreign_resave_v1();

-- Deleting a value row never breaks another: a tail whose base goes takes over the text of the
-- deleted rows behind it. Pruning relies on this, and so does a clean-up that users wrote for
-- NeoGraph's own store.
CREATE OR REPLACE FUNCTION neograph_pg_rebase_v1() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog SET enable_seqscan = off SET jit = off AS $$
DECLARE
    gone record;
    orphan record;
    base bigint;
    chain bigint[];
    joined text;
BEGIN
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    -- A save in flight may be adding a tail to one of these rows. The cap spares the lock table.
    PERFORM pg_advisory_xact_lock(hashtextextended(t.thread_id, 0))
    FROM (SELECT DISTINCT thread_id COLLATE "C" FROM deleted ORDER BY 1 LIMIT 64) AS t;

    FOR gone IN
        SELECT d.thread_id, d.channel, count(*) AS size,
            jsonb_object_agg(d.version, d.ngpg_base) AS bases
        FROM deleted AS d WHERE d.ngpg_digest IS NOT NULL GROUP BY d.thread_id, d.channel
    LOOP
        FOR orphan IN
            SELECT b.version, b.ngpg_base, b.ngpg_tail FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = gone.thread_id AND b.channel = gone.channel
                AND gone.bases ? b.ngpg_base::text
        LOOP
            base := orphan.ngpg_base;
            chain := '{}';
            -- The count ends a cycle, which only damage could make.
            WHILE gone.bases ? base::text AND cardinality(chain) < gone.size LOOP
                chain := chain || base;
                base := gone.bases ->> base::text;
            END LOOP;

            SELECT left(orphan.ngpg_tail, 1) || coalesce(string_agg(
                nullif(substr(p.piece, 2, length(p.piece) - 2), ''),
                CASE left(orphan.ngpg_tail, 1) WHEN '"' THEN '' ELSE ',' END ORDER BY p.age DESC
            ), '') || right(orphan.ngpg_tail, 1)
            INTO joined
            FROM (
                SELECT coalesce(d.ngpg_tail, d.blob_text), link.age
                FROM unnest(chain) WITH ORDINALITY AS link (version, age)
                JOIN deleted AS d ON d.version = link.version
                WHERE d.thread_id = gone.thread_id AND d.channel = gone.channel
                UNION ALL
                SELECT orphan.ngpg_tail, 0
            ) AS p (piece, age);

            UPDATE neograph_checkpoint_blobs AS b
            SET ngpg_base = base,
                ngpg_place = CASE WHEN base IS NOT NULL THEN b.ngpg_place END,
                ngpg_tail = CASE WHEN base IS NOT NULL THEN joined END,
                blob_text = CASE WHEN base IS NULL THEN joined ELSE b.blob_text END
            WHERE b.thread_id = gone.thread_id AND b.channel = gone.channel
                AND b.version = orphan.version;
        END LOOP;
    END LOOP;
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_rebase ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase AFTER DELETE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT WHEN (current_setting('neograph_pg.whole_threads', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION neograph_pg_rebase_v1();
