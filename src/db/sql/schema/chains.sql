-- Chains of patches, as the server sees them. A value row may be a patch on another row of its
-- channel, its base. The rows that are patches on a row are that row's heirs.

-- The text of a value row, from the text of its base and either its `patch`, laid out as in
-- format/frame.rs and format/patch.rs, or format 1's `tail`.
-- NULL if the patch is compressed, which only a client can read.
CREATE OR REPLACE FUNCTION neograph_pg_apply_v2(base bytea, patch bytea, tail bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    numbers integer[];
    steps integer;
    new_at integer;
    pieces bytea[] := '{}';
BEGIN
    IF patch IS NULL THEN
        RETURN substr(base, 1, length(base) - 1)
            || CASE WHEN get_byte(tail, 0) = ascii('"') OR length(tail) = 2 THEN '' ELSE ',' END::bytea
            || substr(tail, 2);
    ELSIF get_byte(patch, 0) <> 0 OR base IS NULL THEN
        RETURN NULL;
    END IF;
    steps := ('x' || encode(substr(patch, 2, 4), 'hex'))::bit(32)::integer;
    numbers := ARRAY(
        SELECT ('x' || encode(substr(patch, 2 + 4 * n, 4), 'hex'))::bit(32)::integer
        FROM generate_series(1, 3 * steps) AS n
    );
    new_at := 6 + 12 * steps;
    FOR i IN 1..3 * steps BY 3 LOOP
        pieces := pieces || substr(patch, new_at, numbers[i]);
        pieces := pieces || substr(base, numbers[i + 1] + 1, numbers[i + 2]);
        new_at := new_at + numbers[i];
    END LOOP;
    -- The checksum takes the last eight bytes.
    pieces := pieces || substr(patch, new_at, length(patch) - 8 - new_at + 1);
    RETURN (SELECT string_agg(piece, '') FROM unnest(pieces) AS piece);
END
$$;

-- Stores the full text in the rows `heirs` of the channel `name`, so that they need no base. Their
-- chains run through rows that have just been deleted or edited, so the last four arrays give those
-- rows as they were: each one's version, base, patch, and text or tail.
CREATE OR REPLACE FUNCTION neograph_pg_make_whole_v2(
    thread text, name text, heirs bigint[],
    numbers bigint[], bases bigint[], patches bytea[], texts text[]
) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    places jsonb := (SELECT jsonb_object_agg(n, i) FROM unnest(numbers) WITH ORDINALITY AS u (n, i));
    heir bigint;
    at bigint;
    link record;
    i integer;
    -- From the heir back to a whole value.
    seen bigint[];
    chain_patches bytea[];
    chain_texts bytea[];
    exact bytea;
BEGIN
    FOREACH heir IN ARRAY heirs LOOP
        at := heir;
        seen := '{}';
        chain_patches := '{}';
        chain_texts := '{}';
        -- Only damage could make a cycle.
        WHILE at IS NOT NULL AND at <> ALL (seen) LOOP
            i := places ->> at::text;
            IF i IS NOT NULL THEN
                SELECT bases[i] AS base, patches[i] AS patch, texts[i] AS piece INTO link;
            ELSE
                SELECT b.ngpg_base AS base, b.ngpg_patch AS patch,
                    coalesce(b.ngpg_tail, b.blob_text) AS piece
                INTO link FROM neograph_checkpoint_blobs AS b
                WHERE b.thread_id = thread AND b.channel = name AND b.version = at;
            END IF;
            seen := seen || at;
            chain_patches := array_append(chain_patches, link.patch);
            chain_texts := array_append(chain_texts, convert_to(link.piece, 'UTF8'));
            at := link.base;
        END LOOP;
        exact := CASE WHEN at IS NULL THEN chain_texts[cardinality(seen)] END;
        FOR n IN REVERSE cardinality(seen) - 1..1 LOOP
            exact := neograph_pg_apply_v2(exact, chain_patches[n], chain_texts[n]);
        END LOOP;
        IF exact IS NULL THEN
            RAISE 'version % of channel "%" in thread "%" rests on a row that this would remove',
                heir, name, thread USING ERRCODE = '0A000', HINT = 'Use neograph-pg prune.';
        END IF;
        UPDATE neograph_checkpoint_blobs AS b
        SET blob_text = convert_from(exact, 'UTF8'), ngpg_base = NULL, ngpg_patch = NULL,
            ngpg_tail = NULL, ngpg_place = NULL
        WHERE b.thread_id = thread AND b.channel = name AND b.version = heir;
    END LOOP;
END
$$;

-- The versions in `starts`, with their bases, their bases' bases, and so on. `bases` maps a row's
-- version to that of its base; a chain is followed no further than the map goes.
CREATE OR REPLACE FUNCTION neograph_pg_reach_v2(starts bigint[], bases jsonb) RETURNS SETOF bigint
LANGUAGE sql IMMUTABLE AS $$
    WITH RECURSIVE reached (number) AS (
        SELECT unnest(starts)
        UNION
        SELECT (bases ->> number::text)::bigint FROM reached WHERE bases ? number::text
    )
    SELECT number FROM reached
$$;

-- The rows of the channel `name` that some checkpoint needs: those that it names, and their chains.
-- Their versions are the keys of the result. `gone` maps the versions that have just been deleted
-- to their bases, so that a chain can be followed through them.
CREATE OR REPLACE FUNCTION neograph_pg_needed_v2(thread text, name text, gone jsonb) RETURNS jsonb
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    bases jsonb;
    named bigint[];
BEGIN
    SELECT jsonb_object_agg(b.version, b.ngpg_base) INTO bases FROM neograph_checkpoint_blobs AS b
    WHERE b.thread_id = thread AND b.channel = name;
    SELECT array_agg((c.channel_versions ->> name)::bigint) INTO named
    FROM neograph_checkpoints AS c
    WHERE c.thread_id = thread AND bases ? (c.channel_versions ->> name);
    RETURN (
        SELECT coalesce(jsonb_object_agg(n, true) FILTER (WHERE n IS NOT NULL), '{}')
        FROM neograph_pg_reach_v2(named, bases || gone) AS n
    );
END
$$;
