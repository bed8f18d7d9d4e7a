-- Finds the mirrors that were edited while a trigger was missing; see stale_mirrors.rs.

-- Whether `mirror` says something other than the text `exact`. A text that is not JSON is damage
-- of another kind, which its digest shows.
CREATE OR REPLACE FUNCTION neograph_pg_differs_v3(mirror jsonb, exact bytea) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN mirror <> neograph_pg_mirror_v2(convert_from(exact, 'UTF8'));
EXCEPTION WHEN data_exception THEN
    RETURN false;
END
$$;

-- One thread's stale mirrors. `kind` is 'metadata' or 'write', with a checkpoint's id in `name`. Or
-- it is 'value', with a channel in `name`; or 'compressed', for a value that the client must check.
--
-- Each chain of patches is read in order, so a value's text is made from the text before it.
CREATE OR REPLACE FUNCTION neograph_pg_stale_mirrors_v3(
    thread text, OUT kind text, OUT name text, OUT version bigint
) RETURNS SETOF record
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    it record;
    exact bytea;
    -- The texts of this chain's rows at which it branches, which a later row will need.
    fork_versions bigint[];
    fork_texts bytea[];
BEGIN
    RETURN QUERY
    SELECT 'metadata', c.checkpoint_id, NULL::bigint FROM neograph_checkpoints AS c
    WHERE c.thread_id = thread
        AND neograph_pg_differs_v3(c.metadata, convert_to(c.metadata_text, 'UTF8'))
    UNION
    SELECT 'write', w.parent_checkpoint_id, NULL FROM neograph_checkpoint_writes AS w
    WHERE w.thread_id = thread AND (
        neograph_pg_differs_v3(w.writes_json, convert_to(w.ngpg_writes, 'UTF8'))
        OR neograph_pg_differs_v3(w.command_json, convert_to(w.ngpg_command, 'UTF8'))
        OR neograph_pg_differs_v3(w.sends_json, convert_to(w.ngpg_sends, 'UTF8'))
    );

    FOR it IN
        WITH mirrored AS (
            SELECT b.channel, b.version, b.ngpg_base, b.ngpg_patch, b.ngpg_tail, b.blob_text,
                b.blob_data, row_number() OVER chain AS nth,
                b.ngpg_base IS DISTINCT FROM lag(b.version) OVER chain AS is_branch
            FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = thread AND b.version >= -(1::bigint << 62)
            WINDOW chain AS (
                PARTITION BY b.channel, coalesce(b.ngpg_floor, b.version) ORDER BY b.version
            )
        )
        SELECT m.*, (m.channel, m.version) IN (
            SELECT heir.channel, heir.ngpg_base FROM mirrored AS heir
            WHERE heir.is_branch AND heir.ngpg_base IS NOT NULL
        ) AS is_fork
        FROM mirrored AS m
    LOOP
        IF it.nth = 1 AND it.ngpg_base IS NULL THEN
            fork_versions := '{}';
            fork_texts := '{}';
        END IF;
        IF it.ngpg_base IS NULL THEN
            exact := convert_to(it.blob_text, 'UTF8');
        ELSE
            IF it.is_branch THEN
                exact := fork_texts[array_position(fork_versions, it.ngpg_base)];
            END IF;
            BEGIN
                exact := neograph_pg_apply_v2(
                    exact, it.ngpg_patch, convert_to(it.ngpg_tail, 'UTF8')
                );
            -- The patch is damaged, which its checksum shows.
            EXCEPTION WHEN data_exception THEN
                exact := NULL;
            END;
        END IF;
        IF it.is_fork THEN
            fork_versions := fork_versions || it.version;
            fork_texts := array_append(fork_texts, exact);
        END IF;
        kind := CASE
            WHEN it.ngpg_base IS NULL AND it.ngpg_patch IS NOT NULL THEN 'compressed'
            WHEN neograph_pg_differs_v3(it.blob_data, exact) THEN 'value'
        END;
        IF kind IS NOT NULL THEN
            name := it.channel;
            version := it.version;
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
