-- Deleting or editing a value row never breaks another. A clean-up or a redaction that users wrote
-- for NeoGraph's own store relies on this.
--
-- A row that another client deleted or edited has lost its text. Three arrays describe such rows,
-- with one element for each channel of each thread: `threads`, `channels`, and `lost`, which maps
-- the versions of that channel's lost rows to their bases.

-- The rows that are patches on lost rows. `nth` is their channel's position in the arrays.
CREATE OR REPLACE FUNCTION neograph_pg_heirs_v3(threads text[], channels text[], lost jsonb[])
RETURNS TABLE (nth bigint, version bigint, base bigint)
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_nestloop = on AS $$
BEGIN
    RETURN QUERY
    SELECT u.nth, b.version, b.ngpg_base
    FROM unnest(threads, channels, lost) WITH ORDINALITY AS u (thread_id, channel, versions, nth)
    JOIN neograph_checkpoint_blobs AS b USING (thread_id, channel)
    WHERE b.ngpg_base IS NOT NULL AND u.versions ? b.ngpg_base::text
        -- Citus picks the shard by this.
        AND (NOT neograph_pg_distributed_v2() OR b.thread_id = ANY (threads))
    ORDER BY u.nth;
END
$$;

-- Takes the token from each checkpoint that names a lost row, and says whether any had one. A store
-- builds a save on what it remembers of a checkpoint only while its token is the same.
CREATE OR REPLACE FUNCTION neograph_pg_disown_v3(threads text[], channels text[], lost jsonb[])
RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_nestloop = on AS $$
BEGIN
    UPDATE neograph_checkpoints AS c SET ngpg_token = NULL
    FROM unnest(threads, channels, lost) AS u (thread_id, channel, versions)
    WHERE c.thread_id = u.thread_id AND c.ngpg_token IS NOT NULL
        AND u.versions ? (c.channel_versions ->> u.channel)
        AND (NOT neograph_pg_distributed_v2() OR c.thread_id = ANY (threads));
    RETURN FOUND;
END
$$;

-- Takes the lock that every write shares. On Citus each shard has its own, or a statement's shards
-- would wait for each other; `threads` are all in the shard that a trigger fired on.
CREATE OR REPLACE FUNCTION neograph_pg_lock_all_v3(threads text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    shard integer := 0;
BEGIN
    IF neograph_pg_distributed_v2() THEN
        shard := get_shard_id_for_distribution_column('neograph_checkpoint_blobs', threads[1]);
    END IF;
    PERFORM pg_advisory_xact_lock({all_threads}, shard);
END
$$;

-- Runs after another client's DELETE or UPDATE of value rows. `earlier` holds those rows as they
-- were, and `later` as an UPDATE left them. Neither has an index, so nested loops are ruled out.
CREATE OR REPLACE FUNCTION neograph_pg_rebase_v3() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog SET enable_nestloop = off SET jit = off AS $$
DECLARE
    threads text[];
    channels text[];
    lost jsonb[];
    -- Up to 65 of the threads, in the order in which writers lock them.
    first_threads text[];
    heir record;
    -- The rows that checkpoints need, of the channel at the position `needed_nth`.
    needed jsonb;
    needed_nth bigint;
    -- The heirs that must stay readable: each one's thread, channel, version and base.
    heir_threads text[] := '{}';
    heir_channels text[] := '{}';
    heirs bigint[] := '{}';
    bases bigint[] := '{}';
    kept text;
    thread text;
    is_edited boolean;
    is_delete boolean := TG_OP = 'DELETE';
    -- The statement of NeoGraph's own delete_thread, as it is sent, or as Citus passes it on.
    erases_thread text := '^DELETE FROM [^(]*neograph_checkpoint_blobs WHERE '
        '(thread_id = \$1|'
        '\(thread_id OPERATOR\(pg_catalog.=\) (\$1[:a-z]*|''([^'']|'''')*''::text)\))$';
BEGIN
    -- No store builds on a row without a digest. An updated row is lost if it was edited, which
    -- takes its digest away.
    IF is_delete THEN
        SELECT array_agg(thread_id), array_agg(channel), array_agg(versions)
        INTO threads, channels, lost FROM (
            SELECT thread_id, channel, jsonb_object_agg(version, ngpg_base) AS versions
            FROM earlier WHERE ngpg_digest IS NOT NULL GROUP BY thread_id, channel
        ) AS each_channel;
    ELSE
        SELECT array_agg(thread_id), array_agg(channel), array_agg(versions)
        INTO threads, channels, lost FROM (
            SELECT thread_id, channel, coalesce(jsonb_object_agg(version, e.ngpg_base) FILTER (
                WHERE l.version IS NOT NULL AND l.ngpg_digest IS NULL
            ), '{}') AS versions
            FROM earlier AS e LEFT JOIN later AS l USING (thread_id, channel, version)
            WHERE e.ngpg_digest IS NOT NULL GROUP BY thread_id, channel
        ) AS each_channel;
    END IF;
    IF threads IS NULL THEN
        RETURN NULL;
    END IF;
    -- An older snapshot would hide the patches that were saved since. The exception is NeoGraph's
    -- own delete_thread, which runs at the database's default isolation and keeps no checkpoint.
    IF current_setting('transaction_isolation') <> 'read committed' AND '{}' <> ANY (lost)
        AND current_query() !~ erases_thread
    THEN
        RAISE 'a value can be edited or deleted only under READ COMMITTED, which sees later saves'
            USING ERRCODE = '0A000';
    END IF;
    PERFORM set_config('search_path', {trigger_schema}, true);

    -- A save in flight may be building on a lost row, so the threads are locked. Many threads'
    -- locks would not fit in the lock table, and the lock that every write shares stands for them.
    first_threads := ARRAY(SELECT DISTINCT unnest(threads) COLLATE "C" ORDER BY 1 LIMIT 65);
    IF cardinality(first_threads) <= 64 THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(t, 0)) FROM unnest(first_threads) AS t;
    ELSE
        -- That lock stops every save. A delete with no heirs to look after leaves it to
        -- recheck.sql, which holds it only while the transaction commits.
        IF is_delete AND current_setting('neograph_pg.deletes', true) <> '' THEN
            PERFORM neograph_pg_disown_v3(threads, channels, lost);
            IF NOT EXISTS (SELECT FROM neograph_pg_heirs_v3(threads, channels, lost)) THEN
                PERFORM set_config('neograph_pg.unchecked', concat(
                    current_setting('neograph_pg.unchecked', true),
                    ',', json_build_array(threads::text, channels::text, lost::text)
                ), true);
                RETURN NULL;
            END IF;
        END IF;
        PERFORM neograph_pg_lock_all_v3(threads);
    END IF;

    PERFORM set_config('neograph_pg.writing', '2', true);
    FOR heir IN SELECT * FROM neograph_pg_heirs_v3(threads, channels, lost) LOOP
        -- A compact heir that no checkpoint needs may break, or a clean-up could never finish.
        IF heir.version < 0 AND heir.nth IS DISTINCT FROM needed_nth THEN
            needed := neograph_pg_needed_v2(threads[heir.nth], channels[heir.nth], lost[heir.nth]);
            needed_nth := heir.nth;
        END IF;
        CONTINUE WHEN heir.version < 0 AND NOT needed ? heir.version::text;
        heir_threads := heir_threads || threads[heir.nth];
        heir_channels := heir_channels || channels[heir.nth];
        heirs := heirs || heir.version;
        bases := bases || heir.base;
    END LOOP;

    -- Heirs in compatible storage, whose versions are not negative, are stored whole.
    IF 0 <= ANY (heirs) THEN
        PERFORM neograph_pg_make_whole_v2(
            d.thread_id, d.channel, min(h.versions), array_agg(d.version), array_agg(d.ngpg_base),
            array_agg(d.ngpg_patch), array_agg(coalesce(d.ngpg_tail, d.blob_text))
        )
        FROM earlier AS d
        JOIN (
            SELECT u.thread_id, u.channel, array_agg(u.version ORDER BY u.version) AS versions
            FROM unnest(heir_threads, heir_channels, heirs) AS u (thread_id, channel, version)
            WHERE u.version >= 0 GROUP BY u.thread_id, u.channel
        ) AS h USING (thread_id, channel)
        GROUP BY d.thread_id, d.channel;
    END IF;

    -- The server cannot read compact rows, so those that a checkpoint rests on are put back.
    IF is_delete AND 0 > ANY (heirs) THEN
        RAISE WARNING 'compact or encrypted rows that a checkpoint rests on were not deleted'
            USING HINT = 'Use neograph-pg prune.';
        FOR kept IN SELECT d::text FROM earlier AS d
        JOIN (
            SELECT e.thread_id, e.channel, neograph_pg_reach_v2(
                min(h.versions), jsonb_object_agg(e.version, e.ngpg_base)
            ) AS version
            FROM earlier AS e
            JOIN (
                SELECT u.thread_id, u.channel, array_agg(u.base) AS versions
                FROM unnest(heir_threads, heir_channels, bases) AS u (thread_id, channel, base)
                WHERE u.base < 0 GROUP BY u.thread_id, u.channel
            ) AS h USING (thread_id, channel)
            GROUP BY e.thread_id, e.channel
        ) AS needed USING (thread_id, channel, version)
        LOOP
            -- Citus cannot read `earlier` in a statement that writes.
            INSERT INTO neograph_checkpoint_blobs
            SELECT * FROM CAST(kept AS neograph_checkpoint_blobs);
        END LOOP;
    END IF;

    -- Where a chain has changed or a row was updated, what a store remembers of any of the thread's
    -- checkpoints may be out of date. An edit also voids their digests, which cover the values'.
    FOR thread, is_edited IN
        SELECT unnest(heir_threads), false WHERE is_delete
        UNION
        SELECT u.thread_id, bool_or(u.versions <> '{}')
        FROM unnest(threads, lost) AS u (thread_id, versions) WHERE NOT is_delete GROUP BY 1
    LOOP
        UPDATE neograph_checkpoints AS c
        SET ngpg_token = c.ngpg_token + 1,
            ngpg_digest = CASE WHEN NOT is_edited THEN c.ngpg_digest END
        WHERE c.thread_id = thread AND (c.ngpg_token IS NOT NULL OR c.ngpg_digest IS NOT NULL);
    END LOOP;
    IF is_delete THEN
        PERFORM neograph_pg_disown_v3(threads, channels, lost);
    END IF;
    PERFORM set_config('neograph_pg.writing', '', true);
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_rebase ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase AFTER DELETE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS earlier
FOR EACH STATEMENT WHEN (coalesce(current_setting('neograph_pg.writing', true), '') = '')
EXECUTE FUNCTION neograph_pg_rebase_v3();

DROP TRIGGER IF EXISTS neograph_pg_rebase_edited ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase_edited AFTER UPDATE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS earlier NEW TABLE AS later
FOR EACH STATEMENT WHEN (coalesce(current_setting('neograph_pg.writing', true), '') = '')
EXECUTE FUNCTION neograph_pg_rebase_v3();

-- A statement that names a partition fires only that partition's statement triggers, and PostgreSQL
-- does not copy those from the table.
DO $$
DECLARE
    it record;
BEGIN
    FOR it IN
        SELECT t.tgname, part.relid, pg_get_triggerdef(t.oid) AS definition
        FROM pg_trigger AS t, pg_partition_tree(t.tgrelid) AS part
        WHERE t.tgrelid = 'neograph_checkpoint_blobs'::regclass AND part.level > 0
            AND starts_with(t.tgname, 'neograph_pg_rebase')
    LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', it.tgname, it.relid);
        EXECUTE format(
            '%s ON %s %s', split_part(it.definition, ' ON ', 1), it.relid,
            substring(it.definition, 'REFERENCING OLD TABLE .*')
        );
    END LOOP;
END
$$;
