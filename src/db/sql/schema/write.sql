-- The writes. Each is of one thread, its first argument, so that Citus can run it on one worker.
-- Each starts with the arguments of neograph_pg_enter_v2, and returns NULL or a word that batch.rs
-- knows. The queries inside take their snapshots after the locks.
--
-- A plan is made once for a connection, perhaps while the tables are empty, so the settings on each
-- function rule out the plans that only suit small tables.

-- Whether a row that is already there can serve for a value that a save brings. If so it is made to
-- hold what the save brought, which repairs any damage, and gives a digest to a row of NeoGraph's
-- own stores. NULL means that the number is free.
CREATE OR REPLACE FUNCTION neograph_pg_adopt_v2(
    thread text, name text, filed bigint, digest bytea, base bigint, floor bigint, patch bytea,
    value text
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- Other rows may rest on this one, so the server has to be able to read it.
    whole text := CASE WHEN base IS NULL THEN value END;
    link bytea := CASE WHEN whole IS NULL THEN patch END;
    same boolean;
    sound boolean;
BEGIN
    SELECT
        CASE
            WHEN b.ngpg_digest IS NOT NULL THEN b.ngpg_digest = digest
            WHEN strpos(whole, E'\\u0000') = 0
                THEN coalesce(b.blob_text = whole, b.blob_data::text = whole::jsonb::text)
        END,
        (b.ngpg_digest, b.ngpg_base, b.ngpg_patch, b.ngpg_tail, b.blob_text)
        IS NOT DISTINCT FROM (digest, base, link, NULL::text, whole)
    INTO same, sound
    FROM neograph_checkpoint_blobs AS b
    WHERE b.thread_id = thread AND b.channel = name AND b.version = filed;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF same IS NOT TRUE OR sound THEN
        RETURN sound;
    END IF;
    -- Whoever is deleting the row waits for the thread's lock, which we hold.
    PERFORM FROM neograph_checkpoint_blobs AS b
    WHERE b.thread_id = thread AND b.channel = name AND b.version = filed
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE neograph_checkpoint_blobs AS b
        SET ngpg_digest = digest, ngpg_base = base, ngpg_floor = coalesce(floor, b.ngpg_floor),
            ngpg_patch = link, blob_text = whole, ngpg_tail = NULL, ngpg_place = NULL
        WHERE b.thread_id = thread AND b.channel = name AND b.version = filed;
    END IF;
    RETURN FOUND;
END
$$;

-- Saves a checkpoint and the value rows that the arrays describe. Its other values, and the bases
-- of its patches, are those of the checkpoint `anchor_id`; if that is not as it was, the save is
-- 'stale'. Otherwise it returns the positions of any values that took their spare numbers.
CREATE OR REPLACE FUNCTION neograph_pg_save_v2(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    id text, parent text, node text, next_nodes jsonb, phase text, barriers jsonb, map jsonb,
    global_version bigint, metadata text, step bigint, saved_ms bigint, schema_version integer,
    shape text, versions text, their_shape text, digest bytea, sealed bytea, token bigint,
    obliged boolean, keep_place boolean, anchor_id text, anchor_token bigint,
    names text[], numbers bigint[], spares bigint[], digests bytea[], bases bigint[],
    floors bigint[], patches bytea[], texts text[], tails boolean[]
) RETURNS text
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    answer text := neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable);
    latest bigint[];
    taken integer[];
    place bigint;
    moment timestamptz;
    serves boolean;
    i integer;
BEGIN
    IF answer IS NOT NULL THEN
        RETURN answer;
    END IF;
    SELECT
        (
            SELECT ARRAY[c.save_seq, c.ngpg_token] FROM neograph_checkpoints AS c
            WHERE c.thread_id = thread ORDER BY c.save_seq DESC NULLS LAST LIMIT 1
        ),
        ARRAY(
            SELECT n FROM generate_series(1, cardinality(names)) AS n
            WHERE (
                SELECT true FROM neograph_checkpoint_blobs AS b
                WHERE b.thread_id = thread AND b.channel = names[n] AND b.version = numbers[n]
            )
        )
    INTO latest, taken;
    IF anchor_token IS NOT NULL AND anchor_token IS DISTINCT FROM latest[2] THEN
        PERFORM FROM neograph_checkpoints AS c
        WHERE c.thread_id = thread AND c.checkpoint_id = anchor_id AND c.ngpg_token = anchor_token;
        IF NOT FOUND THEN
            RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'stale');
        END IF;
    END IF;

    FOREACH i IN ARRAY taken LOOP
        LOOP
            serves := neograph_pg_adopt_v2(
                thread, names[i], numbers[i], digests[i], bases[i], floors[i], patches[i], texts[i]
            );
            EXIT WHEN serves IS NOT FALSE;
            IF numbers[i] = spares[i] THEN
                RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'stale');
            END IF;
            numbers[i] := spares[i];
            map := map || jsonb_build_object(names[i], spares[i]);
            answer := concat(coalesce(answer, 'refiled'), ' ', i);
        END LOOP;
        IF serves THEN
            numbers[i] := NULL;
        END IF;
    END LOOP;

    IF cardinality(names) > 0 THEN
        INSERT INTO neograph_checkpoint_blobs (
            thread_id, channel, version, ngpg_digest, ngpg_base, ngpg_floor, ngpg_patch, blob_text,
            blob_data
        )
        SELECT
            thread, names[n], numbers[n], digests[n], bases[n], floors[n], patches[n],
            CASE WHEN patches[n] IS NULL THEN texts[n] END,
            CASE
                WHEN tails[n] THEN neograph_pg_extend_v2(thread, names[n], bases[n], texts[n])
                ELSE coalesce(neograph_pg_mirror_v2(texts[n]), 'null')
            END
        FROM generate_series(1, cardinality(names)) AS n
        WHERE numbers[n] IS NOT NULL;
    END IF;

    -- Rows that were copied or replicated here came without their sequence.
    place := greatest(nextval('neograph_checkpoints_save_seq'), latest[1] + 1);
    INSERT INTO neograph_checkpoints (
        thread_id, checkpoint_id, parent_id, current_node, next_nodes, interrupt_phase,
        barrier_state, channel_versions, global_version, metadata, metadata_text, step,
        timestamp_ms, schema_version, checkpoint_shape_text, ngpg_shape, ngpg_versions,
        ngpg_digest, ngpg_sealed, ngpg_token, save_seq
    ) VALUES (
        thread, id, parent, node, next_nodes, phase,
        barriers, map, global_version, neograph_pg_mirror_v2(metadata), metadata, step,
        saved_ms, schema_version, their_shape, shape, versions,
        digest, sealed, token, place
    )
    -- With DO UPDATE, every save would pay for setting that up.
    ON CONFLICT (thread_id, checkpoint_id) DO NOTHING;
    IF NOT FOUND THEN
        -- Citus allows no such function inside a CASE.
        moment := now();
        UPDATE neograph_checkpoints AS c SET
            parent_id = parent, current_node = node, next_nodes = next_nodes,
            interrupt_phase = phase, barrier_state = barriers, channel_versions = map,
            global_version = global_version, metadata = neograph_pg_mirror_v2(metadata),
            metadata_text = metadata, step = step, timestamp_ms = saved_ms,
            schema_version = schema_version, checkpoint_shape = NULL,
            checkpoint_shape_text = their_shape, ngpg_shape = shape, ngpg_versions = versions,
            ngpg_digest = digest, ngpg_sealed = sealed, ngpg_token = token,
            save_seq = CASE WHEN keep_place THEN c.save_seq ELSE place END,
            ngpg_saved_at = CASE WHEN keep_place THEN c.ngpg_saved_at ELSE moment END
        WHERE c.thread_id = thread AND c.checkpoint_id = id;
        IF NOT FOUND THEN
            RAISE 'a checkpoint was deleted while it was being replaced' USING ERRCODE = '40001';
        END IF;
    END IF;

    IF obliged THEN
        INSERT INTO neograph_checkpoint_managed_budget_obligations (thread_id) VALUES (thread)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN answer;
END
$$;

CREATE OR REPLACE FUNCTION neograph_pg_put_v2(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    parent text, task text, path text, node text, writes text, command text, sends text,
    step bigint, saved_ms bigint, digest bytea, sealed bytea
) RETURNS text
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    answer text := neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable);
BEGIN
    IF answer IS NULL THEN
        INSERT INTO neograph_checkpoint_writes (
            thread_id, parent_checkpoint_id, seq, task_id, task_path, node_name, writes_json,
            command_json, sends_json, ngpg_writes, ngpg_command, ngpg_sends, step, timestamp_ms,
            ngpg_digest, ngpg_sealed
        ) SELECT
            thread, parent,
            coalesce((
                SELECT w.seq + 1 FROM neograph_checkpoint_writes AS w
                WHERE w.thread_id = thread AND w.parent_checkpoint_id = parent
                ORDER BY w.seq DESC LIMIT 1
            ), 0),
            task, path, node, neograph_pg_mirror_v2(writes), neograph_pg_mirror_v2(command),
            neograph_pg_mirror_v2(sends), writes, command, sends, step, saved_ms, digest, sealed;
    END IF;
    RETURN answer;
END
$$;

CREATE OR REPLACE FUNCTION neograph_pg_clear_v2(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    parent text
) RETURNS text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    answer text := neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable);
BEGIN
    IF answer IS NULL THEN
        DELETE FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = thread AND w.parent_checkpoint_id = parent;
    END IF;
    RETURN answer;
END
$$;

-- Erases threads whose locks are held, and returns the number of their checkpoints. A budget's
-- totals stay, so that erasing a thread does not renew it; its effects hold the model's replies.
CREATE OR REPLACE FUNCTION neograph_pg_erase_v2(threads text[]) RETURNS bigint
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    deleted bigint;
BEGIN
    DELETE FROM neograph_pg_claims AS c WHERE c.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_managed_budget_effects AS e WHERE e.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_writes AS w WHERE w.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_blobs AS b WHERE b.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoints AS c WHERE c.thread_id = ANY (threads);
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;

-- Erases a thread and its `descendants`, which the client picked from `seen`, the subgraphs that a
-- search found. If that search now finds others, it returns them and erases nothing.
--
-- Another's claim does not stop it: the holder loses the claim, so a late step revives nothing.
-- But a holder that has lost its own must not erase its successor's work.
CREATE OR REPLACE FUNCTION neograph_pg_delete_v2(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    key text, tenant text, seen text[], descendants text[]
) RETURNS text
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ignored text;
    subgraphs text[];
BEGIN
    IF root <> thread THEN
        ignored := neograph_pg_lock_v2(root, false);
    END IF;
    ignored := neograph_pg_enter_v2(thread, NULL, NULL, ledger, receipt, turn, nth, durable);
    IF claim IS NOT NULL THEN
        PERFORM FROM neograph_pg_claims AS c WHERE c.thread_id = root AND c.holder = claim;
        IF NOT FOUND THEN
            RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'lost');
        END IF;
    END IF;
    subgraphs := ARRAY(
        SELECT member.thread_id
        FROM (SELECT key, tenant) AS search, LATERAL ({subgraphs}) AS member
        ORDER BY member.thread_id COLLATE "C"
    );
    IF subgraphs <> seen THEN
        RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'subgraphs ' || to_json(subgraphs));
    END IF;
    IF root <> thread THEN
        DELETE FROM neograph_pg_claims AS c
        WHERE c.thread_id = root AND c.holder IS DISTINCT FROM claim;
    END IF;
    ignored := neograph_pg_erase_v2(thread || descendants);
    RETURN NULL;
END
$$;
