-- What keeps our columns true when other clients change the tables: NeoGraph's own stores, and
-- users' SQL.

-- A checkpoint that another client inserts, or saves again.
--
-- NeoGraph 0.12 saves without the thread's lock, so a value row that it found in place could be
-- pruned before its checkpoint commits. Its statement inserts the checkpoint first, which lets this
-- trigger take the lock for it. Only a transaction's first row does so: a bulk load would otherwise
-- exhaust the lock table.
CREATE OR REPLACE FUNCTION neograph_pg_foreign_save_v1() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog SET enable_sort = off SET jit = off AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        -- A store updates only the columns that it knows. NeoGraph 0.16 renumbers the row.
        NEW.ngpg_shape := NULL;
        NEW.ngpg_versions := NULL;
        NEW.ngpg_token := NULL;
        NEW.ngpg_saved_at := now();
        IF NEW.save_seq IS NOT DISTINCT FROM OLD.save_seq THEN
            NEW.metadata_text := NULL;
            NEW.checkpoint_shape := NULL;
            NEW.checkpoint_shape_text := NULL;
        END IF;
    ELSIF current_setting('neograph_pg.locked', true) IS DISTINCT FROM 'on' THEN
        PERFORM
            pg_advisory_xact_lock(hashtextextended(NEW.thread_id, 0)),
            set_config('neograph_pg.locked', 'on', true);
    ELSE
        RETURN NEW;
    END IF;

    -- A save becomes the latest, as in neograph_pg_save_v1. A row that is being restored brings its
    -- own time.
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    IF TG_OP = 'UPDATE' OR NEW.ngpg_saved_at = now() AND NEW.save_seq IS NOT NULL THEN
        NEW.save_seq := greatest(
            CASE TG_OP WHEN 'UPDATE' THEN nextval('neograph_checkpoints_save_seq') END,
            NEW.save_seq, (
                SELECT top.save_seq + 1 FROM neograph_checkpoints AS top
                WHERE top.thread_id = NEW.thread_id ORDER BY top.save_seq DESC NULLS LAST LIMIT 1
            )
        );
    END IF;
    RETURN NEW;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_foreign_insert ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_insert BEFORE INSERT ON neograph_checkpoints
FOR EACH ROW WHEN (new.ngpg_token IS NULL) EXECUTE FUNCTION neograph_pg_foreign_save_v1();

DROP TRIGGER IF EXISTS neograph_pg_foreign_resave ON neograph_checkpoints;
CREATE TRIGGER neograph_pg_foreign_resave BEFORE UPDATE OF channel_versions ON neograph_checkpoints
FOR EACH ROW WHEN (current_setting('neograph_pg.writing', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION neograph_pg_foreign_save_v1();

-- Deleting a value row never breaks another: a tail whose base goes takes over the text of the
-- deleted rows behind it. Pruning relies on this, and so does a clean-up that users wrote for
-- NeoGraph's own store.
CREATE OR REPLACE FUNCTION neograph_pg_rebase_v1() RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog SET enable_seqscan = off SET enable_nestloop = off SET jit = off AS $$
DECLARE
    gone record;
    orphan record;
    base bigint;
    steps bigint;
    -- For each tail that lost its base, the deleted rows behind it, nearest first.
    threads text[] := '{}';
    channels text[] := '{}';
    orphans bigint[] := '{}';
    versions bigint[] := '{}';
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
            SELECT b.version, b.ngpg_base FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = gone.thread_id AND b.channel = gone.channel
                AND gone.bases ? b.ngpg_base::text
        LOOP
            base := orphan.ngpg_base;
            steps := 0;
            -- The count ends a cycle, which only damage could make.
            WHILE gone.bases ? base::text AND steps < gone.size LOOP
                threads := threads || gone.thread_id;
                channels := channels || gone.channel;
                orphans := orphans || orphan.version;
                versions := versions || base;
                base := gone.bases ->> base::text;
                steps := steps + 1;
            END LOOP;
        END LOOP;
    END LOOP;
    IF cardinality(orphans) = 0 THEN
        RETURN NULL;
    END IF;

    -- One join for all of them, since `deleted` has no index. Joining follows format/delta.rs.
    FOR orphan IN
        SELECT link.thread_id, link.channel, link.heir,
            (array_agg(d.ngpg_base ORDER BY link.age DESC))[1] AS base,
            string_agg(
                nullif(substr(d.piece, 2, length(d.piece) - 2), ''),
                CASE left(d.piece, 1) WHEN '"' THEN '' ELSE ',' END ORDER BY link.age DESC
            ) AS items
        FROM unnest(threads, channels, orphans, versions) WITH ORDINALITY
            AS link (thread_id, channel, heir, version, age)
        JOIN (
            SELECT thread_id, channel, version, ngpg_base, coalesce(ngpg_tail, blob_text) AS piece
            FROM deleted
        ) AS d USING (thread_id, channel, version)
        GROUP BY link.thread_id, link.channel, link.heir
    LOOP
        UPDATE neograph_checkpoint_blobs AS b
        SET (ngpg_base, ngpg_place, ngpg_tail, blob_text) = (
            SELECT orphan.base,
                CASE WHEN orphan.base IS NOT NULL THEN b.ngpg_place END,
                CASE WHEN orphan.base IS NOT NULL THEN joined END,
                CASE WHEN orphan.base IS NULL THEN joined ELSE b.blob_text END
            FROM concat(
                left(b.ngpg_tail, 1),
                concat_ws(
                    CASE left(b.ngpg_tail, 1) WHEN '"' THEN '' ELSE ',' END, orphan.items,
                    nullif(substr(b.ngpg_tail, 2, length(b.ngpg_tail) - 2), '')
                ),
                right(b.ngpg_tail, 1)
            ) AS joined
        )
        WHERE b.thread_id = orphan.thread_id AND b.channel = orphan.channel
            AND b.version = orphan.heir;
    END LOOP;
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_rebase ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase AFTER DELETE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT WHEN (current_setting('neograph_pg.whole_threads', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION neograph_pg_rebase_v1();
