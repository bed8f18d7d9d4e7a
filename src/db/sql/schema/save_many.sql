-- The saves of several threads, whose locks are held. Each argument of neograph_pg_save_v3 comes as
-- an array. Its arrays come end to end, and `owners` says whose each element is.
--
-- Starting a statement costs more than running it for one row. So the usual saves, which follow
-- their thread's latest and bring only new rows, share three. The others go one by one.
CREATE OR REPLACE FUNCTION neograph_pg_save_many_v3(
    owners integer[],
    thread text[], root text[], claim bigint[], ledger text[], receipt bigint[], turn integer[],
    nth integer[], durable boolean[],
    id text[], parent text[], node text[], next_nodes jsonb[], phase text[], barriers jsonb[],
    map jsonb[], global_version bigint[], metadata text[], step bigint[], saved_ms bigint[],
    schema_version integer[], shape text[], versions text[], their_shape text[], digest bytea[],
    sealed bytea[], token bigint[], obliged boolean[], keep_place boolean[], ends_step boolean[],
    keys text[], baseline_id text[], baseline_token bigint[], least_seq bigint[],
    names text[], numbers bigint[], spares bigint[], digests bytea[], bases bigint[],
    floors bigint[], patches bytea[], texts text[], tails boolean[]
) RETURNS text[]
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    -- The `save_seq` of each usual save, and NULL for the others.
    seqs bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(thread)]);
    answers text[];
    own integer[];
    nth_save integer;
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
        seqs := ARRAY(
            SELECT CASE
                WHEN NOT obliged[i]
                    AND (
                        baseline_token[i] = c.ngpg_token
                        OR baseline_id[i] IS NULL AND c.ngpg_sealed IS NULL
                            AND (c.save_seq IS NOT NULL OR least_seq[i] = 0)
                    )
                    AND claim[i] IS NOT DISTINCT FROM (
                        SELECT c.holder FROM neograph_pg_claims AS c WHERE c.thread_id = root[i]
                    )
                    AND (
                        SELECT true FROM neograph_checkpoints AS c
                        WHERE c.thread_id = thread[i] AND c.checkpoint_id = id[i]
                    ) IS NULL
                    AND i <> ALL (ARRAY(SELECT i FROM (
                        SELECT generate_series(1, cardinality(names)) AS n, unnest(owners) AS i
                    ) AS each WHERE {taken}))
                THEN greatest(
                    nextval('neograph_checkpoints_save_seq'), coalesce(c.save_seq, least_seq[i]) + 1
                )
            END
            FROM (SELECT generate_series(1, cardinality(thread)) AS i) AS each
            LEFT JOIN LATERAL (
                SELECT c.save_seq, c.ngpg_token, c.ngpg_sealed FROM {latest}
            ) AS c ON true
        );

        {insert_values}
        FROM (SELECT generate_series(1, cardinality(names)) AS n, unnest(owners) AS i) AS each
        WHERE seqs[i] IS NOT NULL;
        INSERT INTO neograph_checkpoints (thread_id, checkpoint_id, save_seq, {saved_columns})
        SELECT thread[i], id[i], seqs[i], {saved_row}
        FROM (SELECT generate_series(1, cardinality(thread)) AS i) AS each
        WHERE seqs[i] IS NOT NULL;
        FOREACH nth_save IN ARRAY array_positions(ends_step, true) LOOP
            DELETE FROM neograph_checkpoint_writes AS w
            WHERE w.thread_id = thread[nth_save] AND w.parent_checkpoint_id = parent[nth_save]
                AND seqs[nth_save] IS NOT NULL;
        END LOOP;
    END IF;

    answers := seqs;
    IF array_position(seqs, NULL) IS NULL THEN
        RETURN answers;
    END IF;
    FOR i IN 1..cardinality(thread) LOOP
        CONTINUE WHEN seqs[i] IS NOT NULL;
        own := array_positions(owners, i);
        low := coalesce(own[1], 1);
        high := low + cardinality(own) - 1;
        answers[i] := neograph_pg_save_v3(
            thread[i], root[i], claim[i], ledger[i], receipt[i], turn[i], nth[i], durable[i],
            id[i], parent[i], node[i], next_nodes[i], phase[i], barriers[i], map[i],
            global_version[i], metadata[i], step[i], saved_ms[i], schema_version[i],
            shape[i], versions[i], their_shape[i], digest[i], sealed[i], token[i],
            obliged[i], keep_place[i], ends_step[i], keys[i],
            baseline_id[i], baseline_token[i], least_seq[i],
            names[low:high], numbers[low:high], spares[low:high], digests[low:high],
            bases[low:high], floors[low:high], patches[low:high], texts[low:high], tails[low:high]
        );
    END LOOP;
    RETURN answers;
END
$$;
