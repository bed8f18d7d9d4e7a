-- The write path. One statement calls neograph_pg_begin_v1 and then any of the others, each with
-- one array element for each write. The queries inside take their snapshots after the locks.
--
-- A plan is made once for a connection, perhaps while the tables are empty, so the settings on each
-- function rule out the plans that would be slow once they are full.

-- JSONB cannot hold NUL. Escaped backslashes are respelled first, so that they are not mistaken
-- for the start of its escape. U+FFFD goes in as bytes, because SQL_ASCII refuses its escape.
CREATE OR REPLACE FUNCTION neograph_pg_without_nul_v1(exact text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN replace(
        replace(exact, E'\\\\', E'\\u005c'), E'\\u0000', convert_from(E'\\xefbfbd', 'UTF8')
    );
END
$$;

-- Inlined into each statement, where every operation costs time to set up, so the rare ones are in
-- the function above.
CREATE OR REPLACE FUNCTION neograph_pg_mirror_v1(exact text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE strpos(exact, E'\\u0000')
        WHEN 0 THEN exact ELSE neograph_pg_without_nul_v1(exact)
    END::jsonb
$$;

-- The mirror of a value that is stored as a tail, from its base's.
CREATE OR REPLACE FUNCTION neograph_pg_extend_v1(base jsonb, tail text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN starts_with(tail, '"')
            THEN to_jsonb((base #>> '{}') || (neograph_pg_mirror_v1(tail) #>> '{}'))
        ELSE base || neograph_pg_mirror_v1(tail)
    END
$$;

-- For a write that changed nothing because it is a retry. Its first attempt may have been cut off
-- while it waited for a synchronous standby, and a commit waits for one only if it wrote a row.
CREATE OR REPLACE FUNCTION neograph_pg_await_standby_v1() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_standby_names') <> '' THEN
        INSERT INTO neograph_checkpoint_writes (thread_id, parent_checkpoint_id, seq, task_id)
        VALUES ('', '', -pg_backend_pid(), '');
        DELETE FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = '' AND w.parent_checkpoint_id = '' AND w.seq = -pg_backend_pid();
    END IF;
END
$$;

-- Locks threads as NeoGraph 0.16 does. A statement that carries several callers' writes is not
-- patient: it fails rather than keep them all waiting for one.
CREATE OR REPLACE FUNCTION neograph_pg_begin_v1(thread_ids text[], patient boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    thread text;
    ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'writes need READ COMMITTED, to see what was committed before their lock'
            USING ERRCODE = 'NG001';
    END IF;
    -- Assignments, because PERFORM would start an executor for each.
    IF current_setting('synchronous_commit') = 'off' THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    IF NOT patient THEN
        ignored := set_config('lock_timeout', '50ms', true);
    END IF;
    ignored := set_config('neograph_pg.writing', 'on', true);
    FOREACH thread IN ARRAY thread_ids LOOP
        ignored := pg_advisory_xact_lock(hashtextextended(thread, 0));
    END LOOP;
    RETURN true;
END
$$;

-- Saves checkpoints of distinct threads. The v_ arrays describe value rows, each for the checkpoint
-- at index v_owner: a row to add, or, where v_text is NULL, one that the writer relies on.
--
-- Returns the number that each row is filed under, or NULL where a row relied on is gone or
-- differs. Such a row's checkpoint is not saved.
CREATE OR REPLACE FUNCTION neograph_pg_save_v1(
    thread_ids text[], ids text[], parent_ids text[], nodes text[], nexts text[],
    phases text[], barriers text[], maps text[], global_versions bigint[], metadatas text[],
    steps bigint[], timestamps bigint[], schema_versions integer[], shapes text[],
    versions text[], tokens bigint[],
    v_owner integer[], v_channel text[], v_filed bigint[], v_spare bigint[], v_digest bytea[],
    v_base bigint[], v_text text[],
    keep_order boolean
) RETURNS bigint[]
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
DECLARE
    surprise integer;
    found_digest bytea;
    stale integer[] := '{}';
    refiled text[];
    wholes integer[] := '{}';
    tails integer[] := '{}';
    added integer;
BEGIN
    -- Usually none: rows relied on are there, and the numbers of new rows are free.
    FOREACH surprise IN ARRAY ARRAY(
        SELECT i FROM generate_series(1, cardinality(v_owner)) AS i
        WHERE CASE WHEN v_text[i] IS NULL THEN v_digest[i] END IS DISTINCT FROM (
            SELECT coalesce(b.ngpg_digest, '') FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = thread_ids[v_owner[i]] AND b.channel = v_channel[i]
                AND b.version = v_filed[i]
        )
    ) LOOP
        IF v_text[surprise] IS NULL THEN
            stale := stale || v_owner[surprise];
            v_filed[surprise] := NULL;
            CONTINUE;
        END IF;
        FOR attempt IN 1..2 LOOP
            SELECT b.ngpg_digest INTO found_digest FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = thread_ids[v_owner[surprise]] AND b.channel = v_channel[surprise]
                AND b.version = v_filed[surprise];
            EXIT WHEN NOT FOUND;
            -- NeoGraph's own stores write no digest. Their row serves if it holds this value.
            IF found_digest IS NULL AND v_base[surprise] IS NULL
                AND strpos(v_text[surprise], E'\\u0000') = 0
            THEN
                UPDATE neograph_checkpoint_blobs AS b
                SET blob_text = v_text[surprise], ngpg_digest = v_digest[surprise]
                WHERE b.thread_id = thread_ids[v_owner[surprise]]
                    AND b.channel = v_channel[surprise] AND b.version = (
                        SELECT same.version FROM neograph_checkpoint_blobs AS same
                        WHERE same.thread_id = thread_ids[v_owner[surprise]]
                            AND same.channel = v_channel[surprise]
                            AND same.version = v_filed[surprise]
                            AND coalesce(
                                same.blob_text = v_text[surprise],
                                same.blob_data::text = v_text[surprise]::jsonb::text
                            )
                        -- Whoever is deleting the row waits for the thread's lock, which we hold.
                        FOR UPDATE SKIP LOCKED
                    )
                RETURNING b.ngpg_digest INTO found_digest;
            END IF;
            IF found_digest = v_digest[surprise] THEN
                v_text[surprise] := NULL;
                EXIT;
            ELSIF attempt = 2 AND v_base[surprise] IS NOT NULL THEN
                -- Only the whole value can be compared with a row that has no digest.
                stale := stale || v_owner[surprise];
                v_filed[surprise] := NULL;
                EXIT;
            ELSIF attempt = 2 THEN
                RAISE 'channel "%" has other values under both version % and its spare',
                    v_channel[surprise], v_filed[surprise];
            END IF;
            v_filed[surprise] := v_spare[surprise];
            refiled[v_owner[surprise]] := concat(
                refiled[v_owner[surprise]], ',', to_json(v_channel[surprise]), ':', v_spare[surprise]
            );
        END LOOP;
    END LOOP;

    FOR i IN 1..cardinality(v_owner) LOOP
        CONTINUE WHEN v_text[i] IS NULL OR v_owner[i] = ANY (stale);
        IF v_base[i] IS NULL THEN
            wholes := wholes || i;
        ELSE
            tails := tails || i;
        END IF;
    END LOOP;

    -- Rows numbered below -2^62 are compact, and have no mirror.
    IF cardinality(wholes) > 0 THEN
        INSERT INTO neograph_checkpoint_blobs (
            thread_id, channel, version, ngpg_digest, blob_text, blob_data
        )
        SELECT
            thread_ids[v_owner[i]], v_channel[i], v_filed[i], v_digest[i], v_text[i],
            CASE
                WHEN v_filed[i] < -(1::bigint << 62) THEN 'null'
                ELSE neograph_pg_mirror_v1(v_text[i])
            END
        FROM unnest(wholes) AS i;
    END IF;

    IF cardinality(tails) > 0 THEN
        INSERT INTO neograph_checkpoint_blobs (
            thread_id, channel, version, ngpg_digest, ngpg_base, ngpg_tail, ngpg_place, blob_data
        )
        SELECT
            thread_ids[v_owner[i]], v_channel[i], v_filed[i], v_digest[i], v_base[i], v_text[i],
            -- The next place in the base's run if the base ends it, or else a new run at random.
            CASE
                WHEN (b.ngpg_place + 1) % (1 << 20) > 0 AND (
                    SELECT later.ngpg_place FROM neograph_checkpoint_blobs AS later
                    WHERE later.ngpg_place > b.ngpg_place
                        AND later.ngpg_place <= b.ngpg_place | ((1 << 20) - 1)
                    LIMIT 1
                ) IS NULL THEN b.ngpg_place + 1
                ELSE ((tokens[v_owner[i]] # v_spare[i]) & ((1::bigint << 42) - 1)) << 20
            END,
            CASE
                WHEN v_filed[i] < -(1::bigint << 62) THEN 'null'
                ELSE neograph_pg_extend_v1(b.blob_data, v_text[i])
            END
        FROM unnest(tails) AS i, LATERAL (
            SELECT base.blob_data, base.ngpg_place FROM neograph_checkpoint_blobs AS base
            WHERE base.thread_id = thread_ids[v_owner[i]] AND base.channel = v_channel[i]
                AND base.version = v_base[i]
            OFFSET 0
        ) AS b;
        -- Only a delete that took no lock, such as one of very many threads, can cause this.
        GET DIAGNOSTICS added = ROW_COUNT;
        IF added < cardinality(tails) THEN
            RAISE 'a value was deleted while it was being extended' USING ERRCODE = '40001';
        END IF;
    END IF;

    INSERT INTO neograph_checkpoints AS c (
        thread_id, checkpoint_id, parent_id, current_node, next_nodes, interrupt_phase,
        barrier_state, channel_versions, global_version, metadata, metadata_text, step,
        timestamp_ms, schema_version, ngpg_shape, ngpg_versions, ngpg_token, save_seq
    )
    SELECT
        thread_ids[i], ids[i], parent_ids[i], nodes[i], nexts[i]::jsonb, phases[i],
        barriers[i]::jsonb,
        -- Of two members with one name, JSONB keeps the later.
        concat('{', maps[i], refiled[i], '}')::jsonb,
        global_versions[i], neograph_pg_mirror_v1(metadatas[i]), metadatas[i], steps[i],
        timestamps[i], schema_versions[i], shapes[i], versions[i], tokens[i],
        -- Rows that were copied or replicated here came without their sequence.
        greatest(nextval('neograph_checkpoints_save_seq'), (
            SELECT top.save_seq + 1 FROM neograph_checkpoints AS top
            WHERE top.thread_id = thread_ids[i] ORDER BY top.save_seq DESC NULLS LAST LIMIT 1
        ))
    FROM generate_series(1, cardinality(ids)) AS i
    WHERE i <> ALL (stale)
    ON CONFLICT (thread_id, checkpoint_id) DO UPDATE SET
        parent_id = excluded.parent_id, current_node = excluded.current_node,
        next_nodes = excluded.next_nodes, interrupt_phase = excluded.interrupt_phase,
        barrier_state = excluded.barrier_state, channel_versions = excluded.channel_versions,
        global_version = excluded.global_version, metadata = excluded.metadata,
        metadata_text = excluded.metadata_text, step = excluded.step,
        timestamp_ms = excluded.timestamp_ms, schema_version = excluded.schema_version,
        checkpoint_shape = NULL, checkpoint_shape_text = NULL, ngpg_shape = excluded.ngpg_shape,
        ngpg_versions = excluded.ngpg_versions, ngpg_token = excluded.ngpg_token,
        -- The same token means a retry, which must not overtake what was saved in between.
        save_seq = CASE
            WHEN keep_order OR c.ngpg_token = excluded.ngpg_token THEN c.save_seq
            ELSE excluded.save_seq
        END,
        ngpg_saved_at = CASE WHEN keep_order THEN c.ngpg_saved_at ELSE excluded.ngpg_saved_at END;

    RETURN v_filed;
END
$$;

-- A write whose token is already there is a retry of one that committed.
CREATE OR REPLACE FUNCTION neograph_pg_put_writes_v1(
    thread_ids text[], parent_ids text[], task_ids text[], task_paths text[], nodes text[],
    writes text[], commands text[], sends text[], steps bigint[], timestamps bigint[],
    tokens bigint[]
) RETURNS boolean
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
BEGIN
    INSERT INTO neograph_checkpoint_writes (
        thread_id, parent_checkpoint_id, seq, task_id, task_path, node_name, writes_json,
        command_json, sends_json, ngpg_writes, ngpg_command, ngpg_sends, step, timestamp_ms,
        ngpg_token
    )
    SELECT
        thread_ids[i], parent_ids[i],
        i + coalesce((
            SELECT w.seq FROM neograph_checkpoint_writes AS w
            WHERE w.thread_id = thread_ids[i] AND w.parent_checkpoint_id = parent_ids[i]
            ORDER BY w.seq DESC LIMIT 1
        ), -1),
        task_ids[i], task_paths[i], nodes[i], neograph_pg_mirror_v1(writes[i]),
        neograph_pg_mirror_v1(commands[i]), neograph_pg_mirror_v1(sends[i]), writes[i],
        commands[i], sends[i], steps[i], timestamps[i], tokens[i]
    FROM generate_series(1, cardinality(tokens)) AS i
    WHERE (
        SELECT w.task_id FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = thread_ids[i] AND w.parent_checkpoint_id = parent_ids[i]
            AND w.task_id BETWEEN task_ids[i] AND task_ids[i] AND w.ngpg_token = tokens[i]
        -- A range in this order needs the primary key. The other index reads the whole fan-out.
        ORDER BY w.task_id LIMIT 1
    ) IS NULL;
    IF NOT FOUND THEN
        PERFORM neograph_pg_await_standby_v1();
    END IF;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION neograph_pg_clear_writes_v1(thread_ids text[], parent_ids text[])
RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    FOR i IN 1..cardinality(thread_ids) LOOP
        DELETE FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = thread_ids[i] AND w.parent_checkpoint_id = parent_ids[i];
        IF NOT FOUND THEN
            PERFORM neograph_pg_await_standby_v1();
        END IF;
    END LOOP;
    RETURN true;
END
$$;

-- Returns the number of checkpoints deleted.
CREATE OR REPLACE FUNCTION neograph_pg_delete_threads_v1(thread_ids text[]) RETURNS bigint
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ignored text;
    deleted bigint;
BEGIN
    -- No row survives to need its base.
    ignored := set_config('neograph_pg.whole_threads', 'on', true);
    DELETE FROM neograph_checkpoint_writes AS w WHERE w.thread_id = ANY (thread_ids);
    DELETE FROM neograph_checkpoint_blobs AS b WHERE b.thread_id = ANY (thread_ids);
    DELETE FROM neograph_checkpoints AS c WHERE c.thread_id = ANY (thread_ids);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted = 0 THEN
        PERFORM neograph_pg_await_standby_v1();
    END IF;
    RETURN deleted;
END
$$;
