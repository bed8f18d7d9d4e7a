-- The writes; saves are in save.sql. Each is of one thread, its first argument, so that Citus can
-- run it on one worker. Each starts with the arguments of neograph_pg_enter_v2, and a refusal
-- returns a word that batch.rs knows. The queries inside take their snapshots after the locks.
--
-- A plan is made once for a connection, perhaps while the tables are empty, so the settings on each
-- function rule out the plans that only suit small tables.

CREATE OR REPLACE FUNCTION neograph_pg_put_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    parent text, task text, path text, node text, writes text, command text, sends text,
    step bigint, saved_ms bigint, digest bytea, sealed bytea, keys text
) RETURNS text
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    answer text := neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable);
BEGIN
    IF keys IS NOT NULL AND answer IS NULL THEN
        answer := neograph_pg_check_key_v3(thread, ledger, receipt, nth, keys);
    END IF;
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

-- Erases threads whose roots' locks are held, and ends the claims on them. Where only a subgraph
-- goes, the claim on its root ends too, unless it is one of `ours`: that holder's next step would
-- bring the subgraph back.
--
-- A budget's totals stay, so that erasing a thread does not renew it. Its effects go, because they
-- hold the model's replies. locks.rs says why it does not wait long for a row.
CREATE OR REPLACE FUNCTION neograph_pg_erase_v3(threads text[], roots text[], ours bigint[])
RETURNS void
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
SET lock_timeout = '50ms' AS $$
DECLARE
    claimable text[] := threads || roots;
BEGIN
    DELETE FROM neograph_pg_claims AS c
    WHERE c.thread_id = ANY (claimable) AND (c.thread_id = ANY (threads) OR c.holder <> ALL (ours));
    DELETE FROM neograph_pg_jobs AS j WHERE j.thread_id = ANY (threads);
    DELETE FROM neograph_pg_labels AS l WHERE l.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_managed_budget_effects AS e WHERE e.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_writes AS w WHERE w.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoint_blobs AS b WHERE b.thread_id = ANY (threads);
    DELETE FROM neograph_checkpoints AS c WHERE c.thread_id = ANY (threads);
END
$$;

-- Erases a thread and its `descendants`, which the client picked from `seen`, the subgraphs that a
-- search found. If that search now finds others, it returns them and erases nothing.
--
-- Another's claim does not stop it: the holder loses the claim, so a late step revives nothing.
-- But a holder that has lost its own must not erase its successor's work.
CREATE OR REPLACE FUNCTION neograph_pg_delete_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    key text, tenant text, seen text[], descendants text[]
) RETURNS text
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ignored text := neograph_pg_begin_v2(durable);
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
    ignored := neograph_pg_erase_v3(
        thread || descendants, ARRAY[root], array_remove(ARRAY[claim], NULL)
    );
    RETURN NULL;
END
$$;
