-- Saving one checkpoint. write.sql says what all writes have in common.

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
            -- The patches after a compact row depend on its very bytes.
            WHEN filed < 0 THEN false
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

-- Saves a checkpoint and the value rows that the arrays describe. It returns the checkpoint's
-- `save_seq`, and then the positions of any values that took their spare numbers.
--
-- The client compared it with its baseline, the checkpoint that has `baseline_token`. Usually that
-- is still the thread's latest. If it is not, the save must have the latest's key among its `keys`.
-- And if the save shares rows with its baseline, `baseline_id` names that. The baseline must then
-- be unchanged, or the save is 'stale'.
--
-- `least_seq` is a `save_seq` that the thread has reached, or 0. It ends the search for the latest,
-- which would otherwise read a whole page of the index.
CREATE OR REPLACE FUNCTION neograph_pg_save_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    id text, parent text, node text, next_nodes jsonb, phase text, barriers jsonb, map jsonb,
    global_version bigint, metadata text, step bigint, saved_ms bigint, schema_version integer,
    shape text, versions text, their_shape text, digest bytea, sealed bytea, token bigint,
    obliged boolean, keep_place boolean, ends_step boolean, keys text,
    baseline_id text, baseline_token bigint, least_seq bigint,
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
    new_seq bigint;
    moment timestamptz;
    serves boolean;
    ignored boolean;
    i integer;
BEGIN
    IF answer IS NOT NULL THEN
        RETURN answer;
    END IF;
    SELECT
        (SELECT ARRAY[c.save_seq, c.ngpg_token] FROM {latest}),
        ARRAY(SELECT n FROM (SELECT generate_series(1, cardinality(names)) AS n) AS each WHERE {taken})
    INTO latest, taken;
    IF (latest[2] = baseline_token) IS NOT TRUE THEN
        IF baseline_id IS NOT NULL THEN
            PERFORM FROM neograph_checkpoints AS c
            WHERE c.thread_id = thread AND c.checkpoint_id = baseline_id
                AND c.ngpg_token = baseline_token;
            IF NOT FOUND THEN
                RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'stale');
            END IF;
        END IF;
        IF latest IS NOT NULL OR least_seq > 0 THEN
            answer := neograph_pg_check_key_v3(thread, ledger, receipt, nth, keys);
            IF answer IS NOT NULL THEN
                RETURN answer;
            END IF;
        END IF;
    END IF;

    FOREACH i IN ARRAY taken LOOP
        ignored := neograph_pg_begin_v2(durable);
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
            answer := concat(answer, ' ', i);
        END LOOP;
        IF serves THEN
            numbers[i] := NULL;
        END IF;
    END LOOP;

    -- Citus cannot read a tail's base while it is sending other rows, so there each goes alone.
    IF neograph_pg_distributed_v2() THEN
        FOREACH i IN ARRAY array_positions(tails, true) LOOP
            {insert_values} FROM (SELECT i AS n) AS each WHERE numbers[n] IS NOT NULL;
            numbers[i] := NULL;
        END LOOP;
    END IF;
    IF cardinality(names) > 0 THEN
        {insert_values}
        FROM (SELECT generate_series(1, cardinality(names)) AS n) AS each
        WHERE numbers[n] IS NOT NULL;
    END IF;

    -- Rows that were copied or replicated here came without their sequence.
    new_seq := greatest(nextval('neograph_checkpoints_save_seq'), coalesce(latest[1], least_seq) + 1);
    INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, save_seq, {saved_columns})
    VALUES (thread, id, new_seq, {saved_row})
    -- With DO UPDATE, every save would pay for setting that up.
    ON CONFLICT (thread_id, checkpoint_id) DO NOTHING;
    IF NOT FOUND THEN
        ignored := neograph_pg_begin_v2(durable);
        -- Citus allows no such function inside a CASE.
        moment := now();
        UPDATE neograph_checkpoints AS c SET
            ({saved_columns}) = ({saved_row}), checkpoint_shape = NULL,
            save_seq = CASE WHEN keep_place THEN c.save_seq ELSE new_seq END,
            ngpg_saved_at = CASE WHEN keep_place THEN c.ngpg_saved_at ELSE moment END
        WHERE c.thread_id = thread AND c.checkpoint_id = id;
        IF NOT FOUND THEN
            RAISE 'a checkpoint was deleted while it was being replaced' USING ERRCODE = '40001';
        END IF;
    END IF;

    IF ends_step THEN
        DELETE FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = thread AND w.parent_checkpoint_id = parent;
    END IF;
    IF obliged THEN
        INSERT INTO neograph_checkpoint_managed_budget_obligations (thread_id) VALUES (thread)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN concat(new_seq, answer);
END
$$;
