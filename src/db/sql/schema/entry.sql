-- What every write does first: settings, locks, its receipt and the check of its claim.
--
-- Assignments stand in for PERFORM, which would start an executor for each. Every expression is set
-- up anew in each transaction, so the usual path has few.

-- Prepares a transaction for any change to the tables.
CREATE OR REPLACE FUNCTION neograph_pg_begin_v2(durable boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'writes need READ COMMITTED, to see what was committed before their lock'
            USING ERRCODE = 'NG001';
    END IF;
    IF durable = (current_setting('synchronous_commit') = 'off') THEN
        ignored := set_config('synchronous_commit', durable::text, true);
    END IF;
    -- A warning is the only sign that a commit did not wait for its standby.
    IF current_setting('client_min_messages') = 'error' THEN
        ignored := set_config('client_min_messages', 'warning', true);
    END IF;
    ignored := pg_advisory_xact_lock_shared({all_threads}, 0);
    -- Tells the triggers that its updates and deletes are the store's own.
    ignored := set_config('neograph_pg.writing', '2', true);
    RETURN true;
END
$$;

-- Takes a thread's lock, which is NeoGraph 0.16's. The table is named so that Citus takes the lock
-- on the thread's worker.
CREATE OR REPLACE FUNCTION neograph_pg_lock_v2(thread text, shared boolean) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM CASE
        WHEN shared THEN pg_advisory_xact_lock_shared(hashtextextended(thread, 0))::text
        ELSE pg_advisory_xact_lock(hashtextextended(thread, 0))::text
    END
    FROM (SELECT count(*) FROM neograph_pg_claims AS c WHERE c.thread_id = thread) AS one_row;
    RETURN true;
END
$$;

-- For a statement that carries several callers' writes: takes all their locks, in the one order
-- that every writer uses. It fails rather than keep them all waiting for one.
CREATE OR REPLACE FUNCTION neograph_pg_share_v2(threads text[], shared boolean[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    ignored text := set_config('lock_timeout', '50ms', true);
BEGIN
    FOR i IN 1..cardinality(threads) LOOP
        IF shared[i] THEN
            ignored := pg_advisory_xact_lock_shared(hashtextextended(threads[i], 0));
        ELSE
            ignored := pg_advisory_xact_lock(hashtextextended(threads[i], 0));
        END IF;
    END LOOP;
    RETURN true;
END
$$;

-- Lets in the `nth` write of a statement. Returns NULL, or why the family's claim forbids it.
--
-- A subgraph's write shares its root's lock, so whoever holds that alone has the whole family.
-- Without a `root` the claim is not looked at, and without a `receipt` none is written.
CREATE OR REPLACE FUNCTION neograph_pg_enter_v2(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean
) RETURNS text
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    ignored text;
    holder bigint;
    moment timestamptz;
BEGIN
    -- Under PostgreSQL's default settings, a write that only inserts needs no more than the locks.
    IF nth = 1 AND (NOT durable OR 'read committed,on,notice' <> concat_ws(
        ',', current_setting('transaction_isolation'), current_setting('synchronous_commit'),
        current_setting('client_min_messages')
    )) THEN
        ignored := neograph_pg_begin_v2(durable);
    END IF;
    ignored := concat(
        pg_advisory_xact_lock_shared({all_threads}, 0),
        CASE WHEN root <> thread THEN neograph_pg_lock_v2(root, true) END,
        CASE
            WHEN neograph_pg_distributed_v2() THEN neograph_pg_lock_v2(thread, false)::text
            ELSE pg_advisory_xact_lock(hashtextextended(thread, 0))::text
        END
    );

    IF nth = 1 AND receipt IS NOT NULL THEN
        UPDATE neograph_pg_receipts AS r SET turn = turn, refused = NULL
        WHERE r.thread_id = ledger AND r.receipt = receipt AND NOT r.closed;
        -- Asked after the UPDATE, which may have waited while the tables were being distributed.
        IF neograph_pg_distributed_v2() AND ledger <> thread THEN
            RAISE 'the tables have been distributed' USING ERRCODE = 'NG003';
        ELSIF NOT FOUND THEN
            INSERT INTO neograph_pg_receipts (thread_id, receipt, turn, closed, keep_until)
            VALUES (ledger, receipt, turn, false, now() + interval '1 hour')
            ON CONFLICT DO NOTHING;
            IF NOT FOUND THEN
                RAISE 'this write was given up before it arrived' USING ERRCODE = 'NG002';
            END IF;
        END IF;
    END IF;

    IF root IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT c.holder INTO holder FROM neograph_pg_claims AS c WHERE c.thread_id = root;
    IF holder IS NOT DISTINCT FROM claim THEN
        RETURN NULL;
    ELSIF claim IS NOT NULL THEN
        RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'lost');
    END IF;
    -- A claim that has lapsed is ended, so that its holder cannot write after this.
    moment := clock_timestamp();
    DELETE FROM neograph_pg_claims AS c WHERE c.thread_id = root AND c.expires_at <= moment;
    PERFORM FROM neograph_pg_claims AS c WHERE c.thread_id = root;
    IF FOUND THEN
        RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'claimed');
    END IF;
    RETURN NULL;
END
$$;

-- Notes on the receipt that the `nth` write changed nothing, and passes on the reason.
CREATE OR REPLACE FUNCTION neograph_pg_refuse_v2(
    ledger text, receipt bigint, nth integer, reason text
) RETURNS text
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    UPDATE neograph_pg_receipts AS r SET refused = r.refused || nth
    WHERE r.thread_id = ledger AND r.receipt = receipt;
    RETURN reason;
END
$$;

-- Closes a receipt, so that no statement can commit under it any more. Returns NULL if the
-- statement `turn` never committed, or else which of its writes were refused.
--
-- It writes a row in any case, so its commit waits for a synchronous standby as that one's should.
CREATE OR REPLACE FUNCTION neograph_pg_close_v2(ledger text, receipt bigint, turn integer)
RETURNS integer[]
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    ignored boolean := neograph_pg_begin_v2(true);
    last record;
BEGIN
    INSERT INTO neograph_pg_receipts AS r (thread_id, receipt, turn, closed, keep_until)
    VALUES (ledger, receipt, 0, true, now() + interval '7 days')
    ON CONFLICT ON CONSTRAINT neograph_pg_receipts_pkey
    DO UPDATE SET closed = true, keep_until = excluded.keep_until
    RETURNING r.turn, r.refused INTO last;
    RETURN CASE last.turn WHEN turn THEN coalesce(last.refused, '{}') END;
END
$$;

-- If the thread's latest checkpoint is encrypted with a key whose id is not among `keys`, returns
-- the refusal that names that id. A sealed text has its key's id in its second to fifth bytes.
CREATE OR REPLACE FUNCTION neograph_pg_check_key_v3(
    thread text, ledger text, receipt bigint, nth integer, keys text
) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    key text;
BEGIN
    SELECT encode(substr(c.ngpg_sealed, 2, 4), 'hex') INTO key FROM neograph_checkpoints AS c
    WHERE c.thread_id = thread ORDER BY {newest_first} LIMIT 1;
    IF strpos(keys, key) = 0 THEN
        RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'key ' || key);
    END IF;
    RETURN NULL;
END
$$;
