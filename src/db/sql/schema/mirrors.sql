-- JSONB mirrors of exact text.

-- JSONB cannot hold NUL. Escaped backslashes are respelled first, so that they are not mistaken
-- for the start of its escape. U+FFFD goes in as bytes, because SQL_ASCII refuses its escape.
CREATE OR REPLACE FUNCTION neograph_pg_without_nul_v2(exact text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN replace(
        replace(exact, E'\\\\', E'\\u005c'), E'\\u0000', convert_from(E'\\xefbfbd', 'UTF8')
    );
END
$$;

-- Inlined into each statement, where every operation costs time to set up, so the rare ones are in
-- the function above.
CREATE OR REPLACE FUNCTION neograph_pg_mirror_v2(exact text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE strpos(exact, E'\\u0000')
        WHEN 0 THEN exact ELSE neograph_pg_without_nul_v2(exact)
    END::jsonb
$$;

-- The mirror of a value that adds `tail` to the row `base`.
CREATE OR REPLACE FUNCTION neograph_pg_extend_v2(thread text, name text, base bigint, tail text)
RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    mirror jsonb;
BEGIN
    SELECT b.blob_data INTO mirror FROM neograph_checkpoint_blobs AS b
    WHERE b.thread_id = thread AND b.channel = name AND b.version = base;
    IF NOT FOUND THEN
        -- Only a delete that ran without the triggers can cause this.
        RAISE 'a value was deleted while it was being extended' USING ERRCODE = '40001';
    ELSIF starts_with(tail, '"') THEN
        RETURN to_jsonb((mirror #>> '{}') || (neograph_pg_mirror_v2(tail) #>> '{}'));
    END IF;
    RETURN mirror || neograph_pg_mirror_v2(tail);
END
$$;
