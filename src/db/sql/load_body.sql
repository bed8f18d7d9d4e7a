-- The body of each function that loads checkpoints. It gives a row with a `head` for each, and a
-- row without one for each value row that they need. The two queries in braces are load_heads.sql
-- and load_values.sql.
--
-- A run of tails that follow one another has consecutive places, in a block of 2^20, so one index
-- scan fetches the run. The run's first row extends a whole value, or a tail of another run.
#variable_conflict use_column
DECLARE
    thread text;
    named jsonb;
    neighbour jsonb;
    place bigint;
    run bigint;
    nth integer;
    -- For each channel by its position, the last tail that was sent with all that it extends.
    sent bigint[];
    hops integer;
    landmark bigint;
BEGIN
    FOR head, thread, named IN {heads} LOOP
        piece := NULL;
        RETURN NEXT;
        head := NULL;
        FOR name, filed, base, digest, piece, place, nth IN {values} LOOP
            RETURN NEXT;
            CONTINUE WHEN place IS NULL;
            CONTINUE WHEN sent[nth] BETWEEN place AND place | ((1 << 20) - 1);
            sent[nth] := place;
            hops := 0;
            landmark := NULL;
            WHILE place IS NOT NULL LOOP
                run := place >> 20 << 20;
                -- Damage could make a cycle, which comes back to a landmark set at a power of two.
                EXIT WHEN run = landmark;
                hops := hops + 1;
                landmark := CASE hops & (hops - 1) WHEN 0 THEN run ELSE landmark END;
                -- Compared in a way that no index serves, so that the index on places is used.
                RETURN QUERY
                SELECT head, name, b.version, b.ngpg_base, b.ngpg_digest, b.ngpg_tail
                FROM neograph_checkpoint_blobs AS b
                WHERE b.ngpg_place >= run AND b.ngpg_place < place
                    AND b.thread_id IS NOT DISTINCT FROM thread
                    AND b.channel IS NOT DISTINCT FROM name;

                SELECT b.version, b.ngpg_base, b.ngpg_digest, coalesce(b.ngpg_tail, b.blob_text),
                    b.ngpg_place
                INTO filed, base, digest, piece, place
                FROM neograph_checkpoint_blobs AS b
                WHERE b.thread_id = thread AND b.channel = name AND b.version = (
                    SELECT f.ngpg_base FROM neograph_checkpoint_blobs AS f
                    WHERE f.ngpg_place BETWEEN run AND place
                        AND f.thread_id IS NOT DISTINCT FROM thread
                        AND f.channel IS NOT DISTINCT FROM name
                    ORDER BY f.ngpg_place LIMIT 1
                );
                EXIT WHEN NOT FOUND;
                RETURN NEXT;
            END LOOP;
        END LOOP;
        neighbour := named;
    END LOOP;
END
