-- How a worker finds a job, and takes it. Finding reads every shard on Citus and locks nothing.
-- Taking holds the lock of each family that it tries.

-- Some families whose roots start with `prefix` and whose first job is due, in the order to try
-- them. Jobs that a claim has held up come first, being older than the others.
--
-- The search of each of those two kinds starts at its element of `floors`, and `new_floors` are
-- where a later one can start; backlog.rs says why. If no job is due, `next_us` is how long it will
-- be until one is, if that is within `horizon_us`.
CREATE OR REPLACE FUNCTION neograph_pg_due_jobs_v3(
    prefix text, skipped text[], most bigint, floors bigint[], horizon_us bigint,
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
            ORDER BY j.due_us LIMIT most
        ) AS due;
        roots := roots || more;
        -- A job becomes visible a commit later than it is due, so the floor stays a second behind.
        new_floors := new_floors || least(lowest, moment - 1000000);
    END LOOP;
    took_us := neograph_pg_micros_v3(clock_timestamp()) - moment;
    FOR kind IN 1..2 LOOP
        EXIT WHEN roots IS NOT NULL;
        is_fresh := kind = 2;
        SELECT j.due_us INTO lowest FROM neograph_pg_jobs AS j
        WHERE (j.blocker IS NULL) = is_fresh AND starts_with(j.thread_id, prefix)
            AND j.due_us > moment AND j.due_us < moment + horizon_us
        ORDER BY j.due_us LIMIT 1;
        next_us := least(next_us, lowest - moment);
    END LOOP;
END
$$;

-- Tries families in turn until it has `wanted` jobs. Of each it takes the claim, and starts the
-- first job if that is due. With `new_job`, it first records that job, if the family has none open.
--
-- It returns nothing of a family whose job was not due, was put off until a claim ends, or was set
-- aside. Of the `nth` family it otherwise returns one of these as the `outcome`:
--
-- - 'taken', with the job in the other columns;
-- - 'locked': a transaction has the family's lock, and the caller is not `patient`;
-- - 'stale': the job has ended, because the root has left the checkpoint that it was meant for.
CREATE OR REPLACE FUNCTION neograph_pg_take_jobs_v3(
    threads text[], claims bigint[], ttl_ms bigint, wanted bigint, patient boolean,
    most_deaths integer, new_job text, new_at text, new_document bytea
) RETURNS TABLE (
    nth integer, outcome text, job text, at text, document bytea, attempt integer,
    first_from text, first_us bigint
)
LANGUAGE plpgsql {by_index} SET lock_timeout = '50ms' AS $$
DECLARE
    ignored text := neograph_pg_begin_v2(true);
    thread text;
    claim bigint;
    moment bigint;
    lapse timestamptz;
    first record;
    rival record;
    rival_ends bigint;
    latest text;
    died integer;
BEGIN
    nth := 0;
    FOREACH thread IN ARRAY threads LOOP
        EXIT WHEN wanted = 0;
        nth := nth + 1;
        claim := claims[nth];
        document := NULL;
        IF NOT patient AND NOT pg_try_advisory_xact_lock(hashtextextended(thread, 0)) THEN
            outcome := 'locked';
            RETURN NEXT;
            CONTINUE;
        ELSIF patient OR neograph_pg_distributed_v2() THEN
            ignored := neograph_pg_lock_v2(thread, false);
        END IF;
        moment := neograph_pg_micros_v3(clock_timestamp());
        lapse := clock_timestamp() + ttl_ms * interval '1 millisecond';
        -- The row is not locked yet, because a release locks the claim first and then the job.
        SELECT j.* INTO first FROM {open_jobs} {first_job};
        CONTINUE WHEN
            (CASE WHEN new_job IS NULL THEN first.due_us <= moment ELSE NOT FOUND END) IS NOT TRUE;

        -- Most families have no claim, live or lapsed, and then one statement is enough.
        INSERT INTO neograph_pg_claims (thread_id, holder, expires_at)
        VALUES (thread, claim, lapse) ON CONFLICT DO NOTHING;
        IF NOT FOUND AND NOT neograph_pg_claim_v2(thread, claim, ttl_ms, '{}') THEN
            CONTINUE WHEN new_job IS NOT NULL;
            -- The row's lock makes a release wait, so that it sees what it has to undo.
            SELECT c.holder, c.expires_at INTO rival FROM neograph_pg_claims AS c
            WHERE c.thread_id = thread FOR SHARE;
            CONTINUE WHEN NOT FOUND;
            rival_ends := neograph_pg_micros_v3(rival.expires_at);
            UPDATE neograph_pg_jobs AS j SET due_us = rival_ends, blocker = rival.holder
            WHERE j.thread_id = thread AND j.job_id = first.job_id AND j.due_us <= moment;
            CONTINUE;
        ELSIF new_job IS NOT NULL THEN
            ignored := neograph_pg_add_job_v3(thread, new_job, new_at, new_document);
            moment := neograph_pg_micros_v3(clock_timestamp());
        END IF;

        job := coalesce(new_job, first.job_id);
        -- A holder may just have put its job off, which it does without the family's lock.
        IF new_job IS NOT NULL OR first.holder IS NOT NULL THEN
            SELECT j.* INTO first FROM neograph_pg_jobs AS j
            WHERE j.thread_id = thread AND j.job_id = job;
        END IF;
        IF first.due_us <= moment THEN
            SELECT c.checkpoint_id INTO latest FROM neograph_checkpoints AS c
            WHERE c.thread_id = thread ORDER BY {newest_first} LIMIT 1;
            died := first.deaths + (first.holder IS NOT NULL)::integer;
            latest := coalesce(latest, '');
            IF first.started_from IS NULL AND first.at_checkpoint <> latest THEN
                ignored := neograph_pg_end_job_v3(thread, job, 'stale');
                outcome := 'stale';
                RETURN NEXT;
            ELSIF died >= most_deaths THEN
                UPDATE neograph_pg_jobs AS j SET state = 'set_aside', due_us = NULL, holder = NULL
                WHERE j.thread_id = thread AND j.job_id = job;
            ELSE
                at := first.at_checkpoint;
                document := first.content;
                attempt := first.attempts + 1;
                first_from := coalesce(first.started_from, latest);
                first_us := CASE attempt WHEN 1 THEN moment ELSE first.started_us END;
                UPDATE neograph_pg_jobs AS j SET
                    holder = claim, blocker = claim, due_us = moment + ttl_ms * 1000, deaths = died,
                    attempts = attempt, started_from = first_from, started_us = first_us
                WHERE j.thread_id = thread AND j.job_id = job;
                outcome := 'taken';
                RETURN NEXT;
                wanted := wanted - 1;
                CONTINUE;
            END IF;
        END IF;
        DELETE FROM neograph_pg_claims AS c WHERE c.thread_id = thread;
    END LOOP;
END
$$;
