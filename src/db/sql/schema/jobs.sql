-- Jobs, and the functions that move one from state to state. Each holds the lock of the family's
-- root while it decides which of the family's jobs is first.

-- Times are Unix microseconds by the server's clock.
CREATE TABLE IF NOT EXISTS neograph_pg_jobs (
    thread_id text NOT NULL,
    job_id text NOT NULL,
    -- Queued, set_aside, done, stale or cancelled. A running job is a queued one with a `holder`.
    state text NOT NULL DEFAULT 'queued',
    -- A document; see document.rs. It is erased when the job ends.
    content bytea,
    -- The checkpoint that must be the root's latest when the job first starts.
    at_checkpoint text,
    -- It also orders the family's open jobs.
    submitted_us bigint NOT NULL,
    -- Only a family's first open job has this. It is when a worker should next look at the job.
    due_us bigint,
    -- The claim that the job runs under, until that is released. If a worker finds it still set and
    -- the claim gone, the holder has died.
    holder bigint,
    -- The claim whose expiry `due_us` was last moved to. Releasing that claim moves it back. It
    -- stays set after that, because a job that was held up goes ahead of those that were not.
    blocker bigint,
    attempts integer NOT NULL DEFAULT 0,
    deaths integer NOT NULL DEFAULT 0,
    -- The root's latest checkpoint before the job's work, or '' for none. It is NULL again if a
    -- holder gave the job back with the root unchanged, since others may move the thread meanwhile.
    started_from text,
    -- When the job first started.
    started_us bigint,
    ended_us bigint,
    PRIMARY KEY (thread_id, job_id)
);

CREATE INDEX IF NOT EXISTS neograph_pg_jobs_order
ON neograph_pg_jobs (thread_id, ended_us, submitted_us);

CREATE INDEX IF NOT EXISTS neograph_pg_jobs_due
ON neograph_pg_jobs ((blocker IS NULL), due_us) WHERE due_us IS NOT NULL;

CREATE OR REPLACE FUNCTION neograph_pg_micros_v3(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT (date_part('epoch', moment) * 1000000)::bigint $$;

-- Puts a job behind the family's open ones, unless the family has one with that id. Returns
-- whether the job is due.
CREATE OR REPLACE FUNCTION neograph_pg_add_job_v3(thread text, job text, at text, document bytea)
RETURNS boolean
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    moment bigint := neograph_pg_micros_v3(clock_timestamp());
    last bigint;
BEGIN
    SELECT j.submitted_us INTO last FROM {open_jobs}
    ORDER BY j.ended_us DESC, j.submitted_us DESC LIMIT 1;
    INSERT INTO neograph_pg_jobs (thread_id, job_id, content, at_checkpoint, submitted_us, due_us)
    VALUES (
        thread, job, document, at, greatest(moment, last + 1),
        CASE WHEN last IS NULL THEN moment END
    )
    ON CONFLICT DO NOTHING;
    RETURN FOUND AND last IS NULL;
END
$$;

CREATE OR REPLACE FUNCTION neograph_pg_submit_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    job text, at text, document bytea, keys text
) RETURNS text
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    answer text := coalesce(
        neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable),
        neograph_pg_check_family_key_v3(thread, ledger, receipt, nth, keys)
    );
BEGIN
    IF answer IS NULL THEN
        answer := CASE WHEN neograph_pg_add_job_v3(thread, job, at, document) THEN 'due' END;
    END IF;
    RETURN answer;
END
$$;

-- Makes the family's first open job due, if it is not set aside, and returns whether it did. The
-- job takes its place among other families' by its age.
CREATE OR REPLACE FUNCTION neograph_pg_advance_v3(thread text) RETURNS boolean
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    -- An imported job may come from a server whose clock is ahead.
    moment bigint := neograph_pg_micros_v3(clock_timestamp());
    first text;
BEGIN
    SELECT j.job_id INTO first FROM {open_jobs} {first_job};
    IF FOUND THEN
        UPDATE neograph_pg_jobs AS j SET due_us = least(j.submitted_us, moment)
        WHERE j.thread_id = thread AND j.job_id = first AND j.state = 'queued' AND j.due_us IS NULL;
    END IF;
    RETURN FOUND;
END
$$;

-- Ends an open job in the state `outcome`, and returns whether another is now due. The family's
-- jobs that ended over a week ago are forgotten here.
CREATE OR REPLACE FUNCTION neograph_pg_end_job_v3(thread text, job text, outcome text)
RETURNS boolean
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    moment bigint := neograph_pg_micros_v3(clock_timestamp());
    week_ago bigint := moment - 7 * 86400 * 1000000::bigint;
BEGIN
    UPDATE neograph_pg_jobs AS j
    SET state = outcome, content = NULL, due_us = NULL, holder = NULL, ended_us = moment
    WHERE j.thread_id = thread AND j.job_id = job;
    DELETE FROM neograph_pg_jobs AS j WHERE j.thread_id = thread AND j.ended_us < week_ago;
    RETURN neograph_pg_advance_v3(thread);
END
$$;

-- Lets go of a claim, and returns whether workers should look for a job. `ending` says what becomes
-- of the job that ran under it; claims.rs lists the words. With `has_lock`, the transaction holds
-- the family's lock already.
CREATE OR REPLACE FUNCTION neograph_pg_release_v3(
    thread text, claim bigint, ending text, delay_us bigint, has_lock boolean DEFAULT false
) RETURNS boolean
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    is_final boolean := ending IN ('done', 'withdrawn');
    ignored boolean;
    first record;
    runner bigint;
    latest text;
    new_state text;
    due bigint;
    uncounted integer;
BEGIN
    -- With the lock, no write that was let in under the claim is still to commit. A claim that has
    -- no job does without it.
    IF NOT is_final THEN
        SELECT j.holder INTO runner FROM {open_jobs} {first_job};
    END IF;
    IF (is_final OR runner = claim) AND NOT has_lock THEN
        ignored := neograph_pg_begin_v2(true) AND neograph_pg_lock_v2(thread, false);
    END IF;
    DELETE FROM neograph_pg_claims AS c WHERE c.thread_id = thread AND c.holder = claim;
    -- A holder that has lost its claim may have had its writes refused, so its job is not done.
    is_final := is_final AND FOUND;
    SELECT j.job_id, j.holder, j.blocker INTO first FROM {open_jobs} {first_job};
    IF (claim IN (first.holder, first.blocker)) IS NOT TRUE THEN
        RETURN false;
    ELSIF is_final AND first.holder = claim AND ending = 'done' THEN
        RETURN neograph_pg_end_job_v3(thread, first.job_id, 'done');
    ELSIF is_final AND first.holder = claim THEN
        DELETE FROM neograph_pg_jobs AS j WHERE j.thread_id = thread AND j.job_id = first.job_id;
        RETURN neograph_pg_advance_v3(thread);
    END IF;
    ignored := neograph_pg_begin_v2(true);
    -- Worked out beforehand, because Citus cannot send a worker every expression.
    new_state := CASE ending WHEN 'damaged' THEN 'set_aside' ELSE 'queued' END;
    due := CASE new_state WHEN 'queued' THEN neograph_pg_micros_v3(clock_timestamp()) + delay_us END;
    uncounted := (ending = 'unseen' AND first.holder IS NOT DISTINCT FROM claim)::integer;
    IF first.holder = claim THEN
        SELECT c.checkpoint_id INTO latest FROM neograph_checkpoints AS c
        WHERE c.thread_id = thread ORDER BY {newest_first} LIMIT 1;
        latest := coalesce(latest, '');
    END IF;
    -- A job that asks for another attempt goes behind those that are due before it.
    first.blocker := CASE WHEN ending <> 'retry' THEN first.blocker END;
    UPDATE neograph_pg_jobs AS j SET
        state = new_state, due_us = due, attempts = j.attempts - uncounted, blocker = first.blocker,
        holder = nullif(j.holder, claim), started_from = nullif(j.started_from, latest)
    WHERE j.thread_id = thread AND j.job_id = first.job_id AND j.due_us IS NOT NULL
        AND claim IN (j.holder, j.blocker);
    RETURN FOUND;
END
$$;

-- Releases the claim of a job that is done, as a write that can share its statement.
CREATE OR REPLACE FUNCTION neograph_pg_finish_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    holder bigint
) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    ignored text := neograph_pg_enter_v2(thread, NULL, NULL, ledger, receipt, turn, nth, durable);
BEGIN
    RETURN CASE WHEN neograph_pg_release_v3(thread, holder, 'done', 0, true) THEN 'due' END;
END
$$;
