-- A family's labels, by its root.
CREATE TABLE IF NOT EXISTS neograph_pg_labels (
    thread_id text PRIMARY KEY,
    -- A document; see document.rs.
    content bytea NOT NULL,
    -- A digest of each member, by which a filter finds the family; see labels.rs.
    tags text[] NOT NULL,
    -- Unix microseconds by the server's clock.
    saved_us bigint NOT NULL
);

-- A scan merges the ids of labels and jobs with the checkpoints', so all must sort alike.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'ALTER TABLE %s ALTER thread_id TYPE text COLLATE %s.%I',
            own.attrelid::regclass, c.collnamespace::regnamespace, c.collname
        )
        FROM pg_attribute AS a, pg_attribute AS own, pg_collation AS c
        WHERE a.attrelid = 'neograph_checkpoints'::regclass AND a.attname = 'thread_id'
            AND own.attrelid = ANY ('{neograph_pg_jobs, neograph_pg_labels}'::regclass[])
            AND own.attname = 'thread_id' AND c.oid = a.attcollation AND c.oid <> own.attcollation
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- Without `fastupdate`, a search has no list of recent changes to read through.
CREATE INDEX IF NOT EXISTS neograph_pg_labels_tags
ON neograph_pg_labels USING gin (tags) WITH (fastupdate = off);

CREATE INDEX IF NOT EXISTS neograph_pg_labels_key ON neograph_pg_labels (({labels_key}));

-- Like neograph_pg_check_key_v3, and it also looks at the labels and the first job, which a family
-- can have before any checkpoint.
CREATE OR REPLACE FUNCTION neograph_pg_check_family_key_v3(
    thread text, ledger text, receipt bigint, nth integer, keys text
) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    start bytea;
    key text;
BEGIN
    FOR start IN
        SELECT substr(l.content, 1, 5) FROM neograph_pg_labels AS l WHERE l.thread_id = thread
        UNION ALL (SELECT substr(j.content, 1, 5) FROM {open_jobs} {first_job})
    LOOP
        key := encode(substr(start, 2), 'hex');
        IF get_byte(start, 0) = 2 AND strpos(keys, key) = 0 THEN
            RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'key ' || key);
        END IF;
    END LOOP;
    RETURN neograph_pg_check_key_v3(thread, ledger, receipt, nth, keys);
END
$$;

-- Replaces a family's labels, or without a `document` removes them.
CREATE OR REPLACE FUNCTION neograph_pg_label_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    document bytea, tag_list text, keys text
) RETURNS text
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    answer text := coalesce(
        neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable),
        neograph_pg_check_family_key_v3(thread, ledger, receipt, nth, keys)
    );
    moment bigint := neograph_pg_micros_v3(clock_timestamp());
BEGIN
    IF answer IS NOT NULL THEN
        RETURN answer;
    ELSIF document IS NULL THEN
        DELETE FROM neograph_pg_labels AS l WHERE l.thread_id = thread;
    ELSE
        INSERT INTO neograph_pg_labels (thread_id, content, tags, saved_us)
        VALUES (thread, document, string_to_array(tag_list, ' '), moment)
        ON CONFLICT (thread_id) DO UPDATE
        SET content = excluded.content, tags = excluded.tags, saved_us = excluded.saved_us;
    END IF;
    RETURN NULL;
END
$$;
