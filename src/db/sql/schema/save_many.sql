-- The saves of several threads, whose locks are held. Each argument of neograph_pg_save_v2 comes as
-- an array, and each of its arrays as the stretch from `starts[i] + 1` to `starts[i + 1]`.
--
-- Starting a statement costs more than running it for one row. So the usual saves, which follow
-- their thread's latest and bring only new rows, share three. The others go one by one.
CREATE OR REPLACE FUNCTION neograph_pg_save_many_v2(
    starts integer[],
    thread text[], root text[], claim bigint[], ledger text[], receipt bigint[], turn integer[],
    nth integer[], durable boolean[],
    id text[], parent text[], node text[], next_nodes jsonb[], phase text[], barriers jsonb[],
    map jsonb[], global_version bigint[], metadata text[], step bigint[], saved_ms bigint[],
    schema_version integer[], shape text[], versions text[], their_shape text[], digest bytea[],
    sealed bytea[], token bigint[], obliged boolean[], keep_place boolean[], anchor_id text[],
    anchor_token bigint[],
    names text[], numbers bigint[], spares bigint[], digests bytea[], bases bigint[],
    floors bigint[], patches bytea[], texts text[], tails boolean[]
) RETURNS text[]
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    answers text[] := array_fill(NULL::text, ARRAY[cardinality(thread)]);
    usual integer[];
    latest_places bigint[];
    low integer;
    high integer;
    ignored text;
BEGIN
    IF NOT neograph_pg_distributed_v2() THEN
        IF nth[1] = 1 THEN
            ignored := neograph_pg_enter_v2(
                thread[1], NULL, NULL, ledger[1], receipt[1], turn[1], 1, durable[1]
            );
        END IF;
        SELECT array_agg(i), array_agg(latest.save_seq) INTO usual, latest_places
        FROM generate_series(1, cardinality(thread)) AS i
        LEFT JOIN LATERAL (
            SELECT c.save_seq, c.ngpg_token FROM neograph_checkpoints AS c
            WHERE c.thread_id = thread[i] ORDER BY c.save_seq DESC NULLS LAST LIMIT 1
        ) AS latest ON true
        WHERE NOT obliged[i] AND (anchor_token[i] IS NULL OR anchor_token[i] = latest.ngpg_token)
            AND claim[i] IS NOT DISTINCT FROM (
                SELECT c.holder FROM neograph_pg_claims AS c WHERE c.thread_id = root[i]
            )
            AND (
                SELECT true FROM neograph_checkpoints AS c
                WHERE c.thread_id = thread[i] AND c.checkpoint_id = id[i]
            ) IS NULL
            AND (
                SELECT true FROM generate_series(starts[i] + 1, starts[i + 1]) AS n
                WHERE (
                    SELECT true FROM neograph_checkpoint_blobs AS b
                    WHERE b.thread_id = thread[i] AND b.channel = names[n] AND b.version = numbers[n]
                )
                LIMIT 1
            ) IS NULL;
    END IF;

    IF usual IS NOT NULL THEN
        INSERT INTO neograph_checkpoint_blobs (
            thread_id, channel, version, ngpg_digest, ngpg_base, ngpg_floor, ngpg_patch, blob_text,
            blob_data
        )
        SELECT
            thread[i], names[n], numbers[n], digests[n], bases[n], floors[n], patches[n],
            CASE WHEN patches[n] IS NULL THEN texts[n] END,
            CASE
                WHEN tails[n] THEN neograph_pg_extend_v2(thread[i], names[n], bases[n], texts[n])
                ELSE coalesce(neograph_pg_mirror_v2(texts[n]), 'null')
            END
        FROM unnest(usual) AS i, generate_series(starts[i] + 1, starts[i + 1]) AS n;

        INSERT INTO neograph_checkpoints (
            thread_id, checkpoint_id, parent_id, current_node, next_nodes, interrupt_phase,
            barrier_state, channel_versions, global_version, metadata, metadata_text, step,
            timestamp_ms, schema_version, checkpoint_shape_text, ngpg_shape, ngpg_versions,
            ngpg_digest, ngpg_sealed, ngpg_token, save_seq
        )
        SELECT
            thread[i], id[i], parent[i], node[i], next_nodes[i], phase[i],
            barriers[i], map[i], global_version[i], neograph_pg_mirror_v2(metadata[i]), metadata[i],
            step[i], saved_ms[i], schema_version[i], their_shape[i], shape[i], versions[i],
            digest[i], sealed[i], token[i],
            greatest(nextval('neograph_checkpoints_save_seq'), u.latest_place + 1)
        FROM unnest(usual, latest_places) AS u (i, latest_place);
        IF cardinality(usual) = cardinality(thread) THEN
            RETURN answers;
        END IF;
    END IF;

    FOR i IN 1..cardinality(thread) LOOP
        CONTINUE WHEN i = ANY (usual);
        low := starts[i] + 1;
        high := starts[i + 1];
        answers[i] := neograph_pg_save_v2(
            thread[i], root[i], claim[i], ledger[i], receipt[i], turn[i], nth[i], durable[i],
            id[i], parent[i], node[i], next_nodes[i], phase[i], barriers[i], map[i],
            global_version[i], metadata[i], step[i], saved_ms[i], schema_version[i],
            shape[i], versions[i], their_shape[i], digest[i], sealed[i], token[i],
            obliged[i], keep_place[i], anchor_id[i], anchor_token[i],
            names[low:high], numbers[low:high], spares[low:high], digests[low:high],
            bases[low:high], floors[low:high], patches[low:high], texts[low:high], tails[low:high]
        );
    END LOOP;
    RETURN answers;
END
$$;
