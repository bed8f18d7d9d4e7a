-- Long-term memory; see db/memory.rs.
--
-- `thread_id` holds an item's namespace, as format/namespace.rs spells it, so a namespace has a
-- lock and a Citus shard as a thread has. `value` is a document: JSON text, or its sealed form.
-- `version` is a random number that each put replaces. Times are Unix milliseconds by the server's
-- clock.
CREATE TABLE IF NOT EXISTS neograph_pg_memory (
    version bigint NOT NULL,
    created_ms bigint NOT NULL,
    updated_ms bigint NOT NULL,
    expires_ms bigint,
    thread_id text NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL
);

-- The namespaces under a prefix are neighbours only if they are compared by bytes. Citus needs the
-- column itself to have the checkpoints' collation, and a primary key cannot have another, so this
-- index stands in for one. A lookup therefore compares `thread_id` twice: as it is, by which Citus
-- picks the shard, and by bytes, for the index.
CREATE UNIQUE INDEX IF NOT EXISTS neograph_pg_memory_place
ON neograph_pg_memory (thread_id COLLATE "C", key);
ALTER TABLE neograph_pg_memory REPLICA IDENTITY USING INDEX neograph_pg_memory_place;

CREATE INDEX IF NOT EXISTS neograph_pg_memory_expiry
ON neograph_pg_memory (expires_ms) WHERE expires_ms IS NOT NULL;

-- Stores an item, or deletes it if `document` is NULL. One function does both, so that they keep
-- their order when they share a statement. An item that has expired counts as absent.
--
-- It refuses with 'changed' unless `expected` is NULL or the item's version, which is 0 for an
-- absent one. It refuses with 'sealed' to replace an item whose key's id is not among `keys`.
CREATE OR REPLACE FUNCTION neograph_pg_write_item_v3(
    thread text, root text, claim bigint, ledger text, receipt bigint, turn integer, nth integer,
    durable boolean,
    item bytea, document bytea, new_version bigint, ttl_ms bigint, expected bigint, keys text
) RETURNS text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    -- `root` is always NULL here, so this refuses nothing.
    answer text := neograph_pg_enter_v2(thread, root, claim, ledger, receipt, turn, nth, durable);
    moment bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
    present bigint;
BEGIN
    IF expected IS NOT NULL THEN
        SELECT i.version INTO present FROM neograph_pg_item_v3(thread, item) AS i;
        IF coalesce(present, 0) <> expected THEN
            RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'changed');
        END IF;
    END IF;
    IF document IS NULL THEN
        DELETE FROM neograph_pg_memory AS m
        WHERE m.thread_id = thread AND m.thread_id COLLATE "C" = thread AND m.key = item;
        RETURN answer;
    END IF;
    INSERT INTO neograph_pg_memory AS m (
        thread_id, key, value, version, created_ms, updated_ms, expires_ms
    ) VALUES (thread, item, document, new_version, moment, moment, moment + ttl_ms)
    ON CONFLICT (thread_id, key) DO UPDATE SET
        value = excluded.value, version = excluded.version, expires_ms = excluded.expires_ms,
        created_ms = CASE WHEN m.expires_ms <= moment THEN moment ELSE m.created_ms END,
        updated_ms = greatest(m.updated_ms, moment)
    WHERE m.expires_ms <= moment OR substr(m.value, 1, 1) <> '\x02'
        OR strpos(keys, encode(substr(m.value, 2, 4), 'hex')) > 0;
    IF NOT FOUND THEN
        RETURN neograph_pg_refuse_v2(ledger, receipt, nth, 'sealed');
    END IF;
    RETURN answer;
END
$$;

-- One item, unless it has expired.
CREATE OR REPLACE FUNCTION neograph_pg_item_v3(thread text, item bytea)
RETURNS TABLE (
    thread_id text, key bytea, value bytea, version bigint, created_ms bigint, updated_ms bigint,
    expires_ms bigint
)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    moment bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
BEGIN
    RETURN QUERY
    SELECT m.thread_id, m.key, m.value, m.version, m.created_ms, m.updated_ms, m.expires_ms
    FROM neograph_pg_memory AS m
    WHERE m.thread_id = thread AND m.thread_id COLLATE "C" = thread AND m.key = item
        AND (m.expires_ms IS NULL OR m.expires_ms > moment);
END
$$;

-- Up to `most` items in order, from a namespace and key on, and before the namespace `beyond`. Once
-- the values have taken `most_bytes`, the rest are NULL.
CREATE OR REPLACE FUNCTION neograph_pg_items_v3(
    first_namespace text, first_key bytea, beyond text, most bigint, most_bytes bigint,
    with_expired boolean
) RETURNS TABLE (
    thread_id text, key bytea, value bytea, version bigint, created_ms bigint, updated_ms bigint,
    expires_ms bigint
)
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    moment bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
BEGIN
    RETURN QUERY
    SELECT
        page.thread_id, page.key,
        CASE WHEN sum(length(page.value)) OVER so_far - length(page.value) < most_bytes
            THEN page.value
        END,
        page.version, page.created_ms, page.updated_ms, page.expires_ms
    FROM (
        SELECT m.* FROM neograph_pg_memory AS m
        WHERE (m.thread_id COLLATE "C", m.key) >= (first_namespace, first_key)
            AND m.thread_id COLLATE "C" < beyond
            AND (m.expires_ms IS NULL OR m.expires_ms > moment OR with_expired)
        ORDER BY m.thread_id COLLATE "C", m.key LIMIT most
    ) AS page
    WINDOW so_far AS (ORDER BY page.thread_id COLLATE "C", page.key ROWS UNBOUNDED PRECEDING)
    ORDER BY page.thread_id COLLATE "C", page.key;
END
$$;

-- The namespaces from `first_namespace` on and before `beyond` that hold an item, in order.
CREATE OR REPLACE FUNCTION neograph_pg_namespaces_v3(first_namespace text, beyond text)
RETURNS text[]
LANGUAGE plpgsql {by_index} AS $$
DECLARE
    moment bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
BEGIN
    -- Citus has no recursive queries, so there each shard reads through its part of the range.
    IF neograph_pg_distributed_v2() THEN
        RETURN ARRAY(
            SELECT m.thread_id FROM neograph_pg_memory AS m
            WHERE m.thread_id COLLATE "C" >= first_namespace AND m.thread_id COLLATE "C" < beyond
                AND (m.expires_ms IS NULL OR m.expires_ms > moment)
            GROUP BY m.thread_id ORDER BY m.thread_id COLLATE "C"
        );
    END IF;
    -- One probe of the index for each namespace, however many items it has. The walk starts from
    -- the first namespace without its last character, which sorts just before it, and ends at the
    -- first row from `beyond` on. As a bound on the index, `beyond` would be compared with every
    -- entry of each page that a probe lands on.
    RETURN ARRAY(
        WITH RECURSIVE walk (namespace) AS (
            SELECT left(first_namespace, -1) COLLATE "C"
            UNION ALL
            SELECT (
                SELECT m.thread_id COLLATE "C" FROM neograph_pg_memory AS m
                WHERE m.thread_id COLLATE "C" > walk.namespace AND (
                    m.expires_ms IS NULL OR m.expires_ms > moment
                    OR m.thread_id COLLATE "C" >= beyond
                )
                ORDER BY 1 LIMIT 1
            )
            FROM walk WHERE walk.namespace < beyond
        )
        SELECT walk.namespace FROM walk
        WHERE walk.namespace >= first_namespace AND walk.namespace < beyond
    );
END
$$;
