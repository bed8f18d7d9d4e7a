-- Deleting or editing a value row never breaks another. A clean-up or a redaction that users wrote
-- for NeoGraph's own store relies on this.

-- What one row makes of its base's text: `patch` as in format/frame.rs and format/patch.rs, or
-- format 1's `tail`. NULL if the patch is compressed, which only a client can read.
CREATE OR REPLACE FUNCTION neograph_pg_apply_v2(base bytea, patch bytea, tail bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    numbers integer[];
    steps integer;
    new_at integer;
    pieces bytea[] := '{}';
BEGIN
    IF patch IS NULL THEN
        RETURN substr(base, 1, length(base) - 1)
            || CASE WHEN get_byte(tail, 0) = ascii('"') OR length(tail) = 2 THEN '' ELSE ',' END::bytea
            || substr(tail, 2);
    ELSIF get_byte(patch, 0) <> 0 OR base IS NULL THEN
        RETURN NULL;
    END IF;
    steps := ('x' || encode(substr(patch, 2, 4), 'hex'))::bit(32)::integer;
    numbers := ARRAY(
        SELECT ('x' || encode(substr(patch, 2 + 4 * n, 4), 'hex'))::bit(32)::integer
        FROM generate_series(1, 3 * steps) AS n
    );
    new_at := 6 + 12 * steps;
    FOR i IN 1..3 * steps BY 3 LOOP
        pieces := pieces || substr(patch, new_at, numbers[i]);
        pieces := pieces || substr(base, numbers[i + 1] + 1, numbers[i + 2]);
        new_at := new_at + numbers[i];
    END LOOP;
    -- The checksum takes the last eight bytes.
    pieces := pieces || substr(patch, new_at, length(patch) - 8 - new_at + 1);
    RETURN (SELECT string_agg(piece, '') FROM unnest(pieces) AS piece);
END
$$;

-- Makes whole the mirrored rows `heirs` of one channel. The other arrays describe that channel's
-- rows that have just been deleted or edited, as they were.
CREATE OR REPLACE FUNCTION neograph_pg_make_whole_v2(
    thread text, name text, heirs bigint[],
    numbers bigint[], bases bigint[], patches bytea[], texts text[]
) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    places jsonb := (SELECT jsonb_object_agg(n, i) FROM unnest(numbers) WITH ORDINALITY AS u (n, i));
    heir bigint;
    at bigint;
    link record;
    i integer;
    -- From the heir back to a whole value.
    seen bigint[];
    chain_patches bytea[];
    chain_texts bytea[];
    exact bytea;
BEGIN
    FOREACH heir IN ARRAY heirs LOOP
        at := heir;
        seen := '{}';
        chain_patches := '{}';
        chain_texts := '{}';
        -- Only damage could make a cycle.
        WHILE at IS NOT NULL AND at <> ALL (seen) LOOP
            i := places ->> at::text;
            IF i IS NOT NULL THEN
                SELECT bases[i] AS base, patches[i] AS patch, texts[i] AS piece INTO link;
            ELSE
                SELECT b.ngpg_base AS base, b.ngpg_patch AS patch,
                    coalesce(b.ngpg_tail, b.blob_text) AS piece
                INTO link FROM neograph_checkpoint_blobs AS b
                WHERE b.thread_id = thread AND b.channel = name AND b.version = at;
            END IF;
            seen := seen || at;
            chain_patches := array_append(chain_patches, link.patch);
            chain_texts := array_append(chain_texts, convert_to(link.piece, 'UTF8'));
            at := link.base;
        END LOOP;
        exact := CASE WHEN at IS NULL THEN chain_texts[cardinality(seen)] END;
        FOR n IN REVERSE cardinality(seen) - 1..1 LOOP
            exact := neograph_pg_apply_v2(exact, chain_patches[n], chain_texts[n]);
        END LOOP;
        IF exact IS NULL THEN
            RAISE 'version % of channel "%" in thread "%" rests on a row that this would remove',
                heir, name, thread USING ERRCODE = '0A000', HINT = 'Use neograph-pg prune.';
        END IF;
        UPDATE neograph_checkpoint_blobs AS b
        SET blob_text = convert_from(exact, 'UTF8'), ngpg_base = NULL, ngpg_patch = NULL,
            ngpg_tail = NULL, ngpg_place = NULL
        WHERE b.thread_id = thread AND b.channel = name AND b.version = heir;
    END LOOP;
END
$$;

-- Those of the rows in `bases`, a map from each to its base, that `starts` lead to.
CREATE OR REPLACE FUNCTION neograph_pg_reach_v2(starts bigint[], bases jsonb) RETURNS SETOF bigint
LANGUAGE sql IMMUTABLE AS $$
    WITH RECURSIVE reached (number) AS (
        SELECT unnest(starts)
        UNION
        SELECT (bases ->> number::text)::bigint FROM reached WHERE bases ? number::text
    )
    SELECT number FROM reached
$$;

-- As keys, the numbers of one channel's rows that checkpoints name or rest on. `gone` maps the rows
-- that have just been deleted to their bases.
CREATE OR REPLACE FUNCTION neograph_pg_needed_v2(thread text, name text, gone jsonb) RETURNS jsonb
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    bases jsonb;
    named bigint[];
BEGIN
    SELECT jsonb_object_agg(b.version, b.ngpg_base) INTO bases FROM neograph_checkpoint_blobs AS b
    WHERE b.thread_id = thread AND b.channel = name;
    SELECT array_agg((c.channel_versions ->> name)::bigint) INTO named
    FROM neograph_checkpoints AS c
    WHERE c.thread_id = thread AND bases ? (c.channel_versions ->> name);
    RETURN (
        SELECT coalesce(jsonb_object_agg(n, true) FILTER (WHERE n IS NOT NULL), '{}')
        FROM neograph_pg_reach_v2(named, bases || gone) AS n
    );
END
$$;

-- `earlier` holds the rows that another client's statement deleted or updated, as they were. It
-- has no index, so it is read a fixed number of times.
CREATE OR REPLACE FUNCTION neograph_pg_rebase_v2() RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog SET enable_seqscan = off SET enable_nestloop = off SET jit = off AS $$
DECLARE
    gone record;
    heir record;
    thread text;
    kept text;
    touched text[];
    needed jsonb;
    edited text[] := '{}';
    -- The rows that rested on one that has lost its text, and the number of that one.
    threads text[] := '{}';
    channels text[] := '{}';
    heirs bigint[] := '{}';
    bases bigint[] := '{}';
BEGIN
    IF NOT EXISTS (SELECT FROM earlier WHERE ngpg_digest IS NOT NULL) THEN
        RETURN NULL;
    END IF;
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    PERFORM set_config('neograph_pg.writing', '2', true);
    -- A save in flight may be building on one of these rows. Many threads' locks would not fit in
    -- the lock table, so one that every write shares stands for them.
    touched := ARRAY(SELECT DISTINCT thread_id COLLATE "C" FROM earlier ORDER BY 1 LIMIT 65);
    IF cardinality(touched) > 64 AND neograph_pg_distributed_v2() THEN
        -- One for each shard, since a statement's shards would wait for each other.
        PERFORM pg_advisory_xact_lock({all_threads}, get_shard_id_for_distribution_column(
            'neograph_checkpoint_blobs', touched[1]
        )::integer);
    ELSIF cardinality(touched) > 64 THEN
        PERFORM pg_advisory_xact_lock({all_threads}, 0);
    ELSE
        PERFORM pg_advisory_xact_lock(hashtextextended(t, 0)) FROM unnest(touched) AS t;
    END IF;

    FOR gone IN
        SELECT d.thread_id, d.channel, jsonb_object_agg(d.version, d.ngpg_base) AS numbers
        FROM earlier AS d WHERE d.ngpg_digest IS NOT NULL GROUP BY d.thread_id, d.channel
    LOOP
        IF TG_OP = 'UPDATE' THEN
            -- Only a row that was edited has lost its text, and its digest with it.
            SELECT jsonb_object_agg(b.version, true) INTO gone.numbers
            FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = gone.thread_id AND b.channel = gone.channel
                AND b.ngpg_digest IS NULL AND gone.numbers ? b.version::text;
            CONTINUE WHEN gone.numbers IS NULL;
            IF current_setting('transaction_isolation') <> 'read committed' THEN
                RAISE 'a value can be edited only under READ COMMITTED, which sees later saves'
                    USING ERRCODE = '0A000';
            END IF;
            edited := edited || gone.thread_id;
        END IF;
        needed := NULL;
        FOR heir IN
            SELECT b.version, b.ngpg_base FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = gone.thread_id AND b.channel = gone.channel
                AND gone.numbers ? b.ngpg_base::text
        LOOP
            IF heir.version < 0 THEN
                needed := coalesce(
                    needed, neograph_pg_needed_v2(gone.thread_id, gone.channel, gone.numbers)
                );
                CONTINUE WHEN NOT needed ? heir.version::text;
            END IF;
            threads := threads || gone.thread_id;
            channels := channels || gone.channel;
            heirs := heirs || heir.version;
            bases := bases || heir.ngpg_base;
        END LOOP;
    END LOOP;

    IF 0 <= ANY (heirs) THEN
        PERFORM neograph_pg_make_whole_v2(
            d.thread_id, d.channel, min(h.numbers), array_agg(d.version), array_agg(d.ngpg_base),
            array_agg(d.ngpg_patch), array_agg(coalesce(d.ngpg_tail, d.blob_text))
        )
        FROM earlier AS d
        JOIN (
            SELECT u.thread_id, u.channel, array_agg(u.version ORDER BY u.version) AS numbers
            FROM unnest(threads, channels, heirs) AS u (thread_id, channel, version)
            WHERE u.version >= 0 GROUP BY u.thread_id, u.channel
        ) AS h USING (thread_id, channel)
        GROUP BY d.thread_id, d.channel;
    END IF;

    -- The server cannot read compact rows, so those that a checkpoint rests on are put back.
    IF TG_OP = 'DELETE' AND 0 > ANY (heirs) THEN
        RAISE WARNING 'compact or encrypted rows that a checkpoint rests on were not deleted'
            USING HINT = 'Use neograph-pg prune.';
        FOR kept IN SELECT d::text FROM earlier AS d
        JOIN (
            SELECT e.thread_id, e.channel, neograph_pg_reach_v2(
                min(h.numbers), jsonb_object_agg(e.version, e.ngpg_base)
            ) AS version
            FROM earlier AS e
            JOIN (
                SELECT u.thread_id, u.channel, array_agg(u.base) AS numbers
                FROM unnest(threads, channels, bases) AS u (thread_id, channel, base)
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

    -- No store may go on building on what it remembers of these threads.
    FOR thread IN SELECT DISTINCT thread_id FROM earlier WHERE ngpg_digest IS NOT NULL LOOP
        UPDATE neograph_checkpoints AS c SET ngpg_token = c.ngpg_token + 1
        WHERE c.thread_id = thread AND c.ngpg_token IS NOT NULL;
    END LOOP;
    -- A checkpoint's digest covers those of its values.
    FOR thread IN SELECT DISTINCT unnest(edited) LOOP
        UPDATE neograph_checkpoints AS c SET ngpg_digest = NULL
        WHERE c.thread_id = thread AND c.ngpg_digest IS NOT NULL;
    END LOOP;
    PERFORM set_config('neograph_pg.writing', '', true);
    RETURN NULL;
END
$$;

DROP TRIGGER IF EXISTS neograph_pg_rebase ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase AFTER DELETE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS earlier
FOR EACH STATEMENT WHEN (coalesce(current_setting('neograph_pg.writing', true), '') = '')
EXECUTE FUNCTION neograph_pg_rebase_v2();

DROP TRIGGER IF EXISTS neograph_pg_rebase_edited ON neograph_checkpoint_blobs;
CREATE TRIGGER neograph_pg_rebase_edited AFTER UPDATE ON neograph_checkpoint_blobs
REFERENCING OLD TABLE AS earlier
FOR EACH STATEMENT WHEN (coalesce(current_setting('neograph_pg.writing', true), '') = '')
EXECUTE FUNCTION neograph_pg_rebase_v2();
