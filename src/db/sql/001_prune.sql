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

-- Deletes value rows that no checkpoint names; the trigger on the table rebases what extended them.
-- Returns whether there may be more.
CREATE OR REPLACE FUNCTION neograph_pg_sweep_v1(thread text, batch integer) RETURNS boolean
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Grouped, because a join could be planned as a loop over both sides. In the order of the
    -- tails' places, so that a batch cuts few chains.
    unnamed tid[] := ARRAY(
        SELECT max(k.address) FROM (
            SELECT b.channel COLLATE "C", b.version::text COLLATE "C", b.ctid, b.ngpg_place
            FROM neograph_checkpoint_blobs AS b WHERE b.thread_id = thread
            UNION ALL
            SELECT named.key, named.value, NULL, NULL
            FROM neograph_checkpoints AS c, jsonb_each_text(c.channel_versions) AS named
            WHERE c.thread_id = thread
        ) AS k (channel, version, address, place)
        GROUP BY k.channel, k.version HAVING bool_and(k.address IS NOT NULL)
        ORDER BY max(k.place), 1
    );
    -- Finding them read the whole thread. With batches of one size, the time for a long thread
    -- would grow with the square of its length.
    size integer := greatest(batch, cardinality(unnamed) / 4);
BEGIN
    IF cardinality(unnamed) > 0 THEN
        -- In a table that users have partitioned, an address alone does not identify a row.
        DELETE FROM neograph_checkpoint_blobs AS b
        WHERE b.ctid = ANY (unnamed[:size]) AND b.thread_id IS NOT DISTINCT FROM thread;
    END IF;
    RETURN cardinality(unnamed) > size;
END
$$;
