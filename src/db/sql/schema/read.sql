-- The reads that the engine makes. As functions they keep their plans, behind any pooler.

-- A thread's last `most` checkpoints, or the one with this `id`, in any thread if none is given.
-- It gives a row with a `head` for each, and a row without one for each value row that they need.
--
-- It finds a chain of patches by its floor, in one scan. Where that misses a row, as in format 1,
-- the client asks again with values.sql.
CREATE OR REPLACE FUNCTION neograph_pg_load_v2(
    thread text, id text, most bigint,
    OUT head text[], OUT name text, OUT filed bigint, OUT base bigint, OUT floor bigint,
    OUT digest bytea, OUT bytes bytea, OUT piece text
) RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
    chosen refcursor;
    c record;
    named jsonb;
    neighbour jsonb;
    nth integer;
    -- For each channel by its position, the chain that was sent last.
    sent_floors bigint[];
    sent_tops bigint[];
BEGIN
    IF id IS NULL THEN
        OPEN chosen NO SCROLL FOR
        SELECT * FROM neograph_checkpoints AS r
        WHERE r.thread_id = thread ORDER BY {newest_first} LIMIT most;
    ELSIF thread IS NULL THEN
        OPEN chosen NO SCROLL FOR
        SELECT * FROM neograph_checkpoints AS r
        WHERE r.checkpoint_id = id ORDER BY {newest_first} LIMIT 1;
    ELSE
        OPEN chosen NO SCROLL FOR
        SELECT * FROM neograph_checkpoints AS r WHERE r.thread_id = thread AND r.checkpoint_id = id;
    END IF;
    LOOP
        FETCH chosen INTO c;
        EXIT WHEN NOT FOUND;
        thread := c.thread_id;
        head := {head};
        digest := c.ngpg_digest;
        bytes := c.ngpg_sealed;
        piece := NULL;
        RETURN NEXT;
        head := NULL;
        -- A copy, which is not decompressed again for each key that is looked up.
        named := c.channel_versions || '{}';
        FOR name, filed, base, floor, digest, bytes, piece, nth IN
            SELECT stored.*, wanted.place
            FROM jsonb_each_text(named) WITH ORDINALITY AS wanted (channel, version, place),
                LATERAL (
                    SELECT {value} FROM neograph_checkpoint_blobs AS b
                    WHERE b.thread_id = thread AND b.channel = wanted.channel
                        AND b.version = wanted.version::bigint
                    -- Keeps it a lookup by key, whatever the planner believes.
                    OFFSET 0
                ) AS stored
            WHERE wanted.version IS DISTINCT FROM neighbour ->> wanted.channel
        LOOP
            CONTINUE WHEN floor = sent_floors[nth] AND filed <= sent_tops[nth];
            RETURN NEXT;
            CONTINUE WHEN base IS NULL OR floor IS NULL;
            sent_floors[nth] := floor;
            sent_tops[nth] := filed;
            RETURN QUERY
            SELECT head, {value} FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = thread AND b.channel = name
                AND b.version >= floor AND b.version < filed
                AND floor IN (b.version, b.ngpg_floor);
        END LOOP;
        neighbour := named;
    END LOOP;
    CLOSE chosen;
END
$$;

CREATE OR REPLACE FUNCTION neograph_pg_get_writes_v2(
    thread text, parent text,
    OUT text, OUT text, OUT text, OUT text, OUT text, OUT text, OUT text, OUT bigint, OUT bigint,
    OUT bytea, OUT bytea
) RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT {pending} FROM neograph_checkpoint_writes AS w
    WHERE w.thread_id = thread AND w.parent_checkpoint_id = parent ORDER BY w.seq;
END
$$;
