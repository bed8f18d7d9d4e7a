-- The two halves of pruning. Each does one batch, under the thread's lock.

-- Deletes the oldest checkpoints that are not among the last `keep`, with their pending writes.
CREATE OR REPLACE FUNCTION neograph_pg_trim_v1(thread text, keep bigint, batch integer)
RETURNS integer
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    id text;
    ids text[] := ARRAY(
        (
            SELECT c.checkpoint_id FROM neograph_checkpoints AS c WHERE c.thread_id = thread
            ORDER BY c.save_seq NULLS FIRST, c.timestamp_ms, c.step LIMIT batch
        ) EXCEPT (
            SELECT c.checkpoint_id FROM neograph_checkpoints AS c WHERE c.thread_id = thread
            ORDER BY c.save_seq DESC NULLS LAST, c.timestamp_ms DESC, c.step DESC LIMIT keep
        )
    );
BEGIN
    FOREACH id IN ARRAY ids LOOP
        DELETE FROM neograph_checkpoint_writes AS w
        WHERE w.thread_id = thread AND w.parent_checkpoint_id = id;
        DELETE FROM neograph_checkpoints AS c WHERE c.thread_id = thread AND c.checkpoint_id = id;
    END LOOP;
    RETURN cardinality(ids);
END
$$;

-- Looks at the value rows from a key onwards, and deletes those that no checkpoint names; the
-- trigger on the table rebases what extended them. Returns the key to go on from, as a channel and
-- a version, or NULL at the end.
CREATE OR REPLACE FUNCTION neograph_pg_sweep_v1(
    thread text, from_channel text, from_version bigint, batch integer
) RETURNS text[]
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Each batch reads all of the thread's checkpoints, so it looks at no fewer rows than that.
    size bigint := greatest(
        batch, (SELECT count(*) FROM neograph_checkpoints AS c WHERE c.thread_id = thread)
    );
    unnamed tid[];
    next_key text[];
BEGIN
    WITH seen AS MATERIALIZED (
        SELECT b.ctid AS place, b.channel, b.version FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = thread AND (b.channel, b.version) >= (from_channel, from_version)
        ORDER BY b.channel, b.version LIMIT size + 1
    )
    SELECT
        ARRAY(
            SELECT max(k.place::text)::tid FROM (
                SELECT seen.channel, seen.version::text, seen.place FROM seen
                UNION ALL
                SELECT named.key, named.value, NULL
                FROM neograph_checkpoints AS c, jsonb_each_text(c.channel_versions) AS named
                WHERE c.thread_id = thread
            ) AS k
            GROUP BY k.channel, k.version HAVING bool_and(k.place IS NOT NULL)
        ),
        (SELECT ARRAY[seen.channel, seen.version::text] FROM seen OFFSET size)
    INTO unnamed, next_key;

    IF cardinality(unnamed) > 0 THEN
        -- In a table that users have partitioned, a place alone does not identify a row.
        DELETE FROM neograph_checkpoint_blobs AS b
        WHERE b.ctid = ANY (unnamed) AND b.thread_id IS NOT DISTINCT FROM thread;
    END IF;
    RETURN next_key;
END
$$;
