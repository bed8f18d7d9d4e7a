-- How a worker finds a job, and takes it. Finding reads every shard on Citus and locks nothing.
-- Taking concerns one family, and holds its lock.

-- Some families whose roots start with `prefix` and whose first job is due, in the order to try
-- them. Jobs that were started or put off before come first, being older than those yet untouched.
--
-- The search of each of those two kinds starts at its element of `floors`, and `new_floors` are
-- where a later one can start; backlog.rs says why. If no job is due, `next_us` is how long it will
-- be until one is, if that is within `horizon_us`.
CREATE OR REPLACE FUNCTION neograph_pg_due_jobs_v3(
    prefix text, skipped text[], floors bigint[], horizon_us bigint,
    OUT roots text[], OUT new_floors bigint[], OUT next_us bigint, OUT took_us bigint
)
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    moment bigint := neograph_pg_micros_v3(clock_timestamp());
    is_fresh boolean;
    lowest bigint;
    more text[];
BEGIN
    FOR kind IN 1..2 LOOP
        is_fresh := kind = 2;
        lowest := floors[kind];
        SELECT array_agg(due.thread_id ORDER BY due.due_us), min(due.due_us) INTO more, lowest
        FROM (
            SELECT j.thread_id, j.due_us FROM neograph_pg_jobs AS j
            WHERE (j.blocker IS NULL) = is_fresh AND j.due_us BETWEEN lowest AND moment
                AND starts_with(j.thread_id, prefix) AND j.thread_id <> ALL (skipped)
            ORDER BY j.due_us LIMIT 8
        ) AS due;
        roots := roots || more;
        -- A job becomes visible a commit later than it is due, so the floor stays a second behind.
        new_floors := new_floors || least(lowest, moment - 1000000);
    END LOOP;
    took_us := neograph_pg_micros_v3(clock_timestamp()) - moment;
    IF roots IS NULL THEN
        SELECT j.due_us - moment INTO next_us FROM neograph_pg_jobs AS j
        WHERE (j.blocker IS NULL) = false AND j.due_us > moment AND j.due_us < moment + horizon_us
            AND starts_with(j.thread_id, prefix)
        ORDER BY j.due_us LIMIT 1;
    END IF;
END
$$;

-- Claims a family, and starts its first job if that is due. With `new_job`, it first records that
-- job, in a family that has no open one. The `outcome` is one of these:
--
-- - 'taken', with the job in the other columns;
-- - 'locked': a transaction has the family's lock, and the caller is not `patient`;
-- - 'stale': the job has ended, because the root has left the checkpoint that it was meant for;
-- - 'passed': the job was not due, was put off until a claim ends, or was set aside.
CREATE OR REPLACE FUNCTION neograph_pg_take_job_v3(
    thread text, claim bigint, ttl_ms bigint, patient boolean, most_deaths integer,
    new_job text, new_at text, new_document bytea,
    OUT outcome text, OUT job text, OUT at text, OUT document bytea, OUT attempt integer,
    OUT first_from text, OUT first_us bigint
)
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    ignored text := neograph_pg_begin_v2(true);
    moment bigint;
    first record;
    rival record;
    latest text;
    died integer;
BEGIN
    IF NOT patient AND NOT pg_try_advisory_xact_lock(hashtextextended(thread, 0)) THEN
        outcome := 'locked';
        RETURN;
    END IF;
    ignored := set_config('lock_timeout', '50ms', true);
    ignored := neograph_pg_lock_v2(thread, false);
    moment := neograph_pg_micros_v3(clock_timestamp());
    outcome := 'passed';
    SELECT j.job_id, j.due_us INTO first FROM {open_jobs} {first_job};
    IF (CASE WHEN new_job IS NULL THEN first.due_us <= moment ELSE NOT FOUND END) IS NOT TRUE THEN
        RETURN;
    END IF;

    IF NOT neograph_pg_claim_v2(thread, claim, ttl_ms, '{}') THEN
        IF new_job IS NULL THEN
            -- The row's lock makes a release wait, so that it sees what it has to undo.
            SELECT c.holder, c.expires_at INTO rival FROM neograph_pg_claims AS c
            WHERE c.thread_id = thread FOR SHARE;
            first_us := neograph_pg_micros_v3(rival.expires_at);
            UPDATE neograph_pg_jobs AS j SET due_us = first_us, blocker = rival.holder
            WHERE j.thread_id = thread AND j.job_id = first.job_id AND j.due_us <= moment
                AND first_us IS NOT NULL;
        END IF;
        RETURN;
    END IF;
    IF new_job IS NOT NULL THEN
        ignored := neograph_pg_add_job_v3(thread, new_job, new_at, new_document);
        moment := neograph_pg_micros_v3(clock_timestamp());
    END IF;

    -- Read again, since a holder that gives its job back does not take the family's lock.
    job := coalesce(new_job, first.job_id);
    SELECT j.* INTO first FROM neograph_pg_jobs AS j
    WHERE j.thread_id = thread AND j.job_id = job AND j.due_us <= moment;
    IF FOUND THEN
        SELECT c.checkpoint_id INTO latest FROM neograph_checkpoints AS c
        WHERE c.thread_id = thread ORDER BY {newest_first} LIMIT 1;
        died := first.deaths + (first.holder IS NOT NULL)::integer;
        IF first.attempts = 0 AND first.at_checkpoint <> coalesce(latest, '') THEN
            outcome := 'stale';
            ignored := neograph_pg_end_job_v3(thread, job, 'stale');
        ELSIF died >= most_deaths THEN
            UPDATE neograph_pg_jobs AS j SET state = 'set_aside', due_us = NULL, holder = NULL
            WHERE j.thread_id = thread AND j.job_id = job;
        ELSE
            outcome := 'taken';
            at := first.at_checkpoint;
            document := first.content;
            attempt := first.attempts + 1;
            first_from := CASE attempt WHEN 1 THEN latest ELSE first.started_from END;
            first_us := CASE attempt WHEN 1 THEN moment ELSE first.started_us END;
            UPDATE neograph_pg_jobs AS j SET
                holder = claim, blocker = claim, due_us = moment + ttl_ms * 1000, deaths = died,
                attempts = attempt, started_from = first_from, started_us = first_us
            WHERE j.thread_id = thread AND j.job_id = job;
            RETURN;
        END IF;
    END IF;
    DELETE FROM neograph_pg_claims AS c WHERE c.thread_id = thread;
END
$$;
