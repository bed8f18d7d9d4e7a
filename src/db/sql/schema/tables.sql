-- The tables, from nothing, from an earlier format, or from any release of NeoGraph's own store.
-- Every statement can run again, and none rewrites a table.

-- When an administrator migrates tables that another role owns, the new objects must belong to
-- that role too: a sequence cannot be tied to a table of another owner.
DO $$
BEGIN
    PERFORM set_config('search_path', quote_ident(current_schema()), true)
    WHERE current_schema() IS NOT NULL;
    PERFORM set_config('role', pg_get_userbyid(relowner), true)
    FROM pg_class
    WHERE oid = to_regclass('neograph_checkpoints') AND pg_get_userbyid(relowner) <> current_user
        AND pg_has_role(relowner, 'MEMBER');
    IF current_setting('server_version_num')::integer < 130000 AND EXISTS (
        SELECT FROM pg_class WHERE relkind = 'p' AND oid IN (
            to_regclass('neograph_checkpoints'), to_regclass('neograph_checkpoint_blobs'),
            to_regclass('neograph_checkpoint_writes')
        )
    ) THEN
        RAISE 'partitioned tables need PostgreSQL 13 or later, for their triggers'
            USING ERRCODE = '55000';
    END IF;
    -- The names of what exists already, so that grants.sql and policies.sql can tell what is new.
    PERFORM set_config('neograph_pg.found', ARRAY(
        SELECT name FROM (
            SELECT relname, relnamespace FROM pg_class
            UNION ALL SELECT proname, pronamespace FROM pg_proc
        ) AS object (name, schema)
        WHERE schema = to_regnamespace(quote_ident(current_schema()))
            AND starts_with(name, 'neograph_')
    )::text, true);
END
$$;

CREATE TABLE IF NOT EXISTS neograph_checkpoints (
    thread_id text NOT NULL,
    checkpoint_id text NOT NULL,
    parent_id text NOT NULL DEFAULT '',
    current_node text NOT NULL DEFAULT '',
    next_nodes jsonb NOT NULL DEFAULT '[]',
    interrupt_phase text NOT NULL DEFAULT 'completed',
    barrier_state jsonb NOT NULL DEFAULT '{}',
    channel_versions jsonb NOT NULL DEFAULT '{}',
    global_version bigint NOT NULL DEFAULT 0,
    metadata jsonb NOT NULL DEFAULT '{}',
    step bigint NOT NULL DEFAULT 0,
    timestamp_ms bigint NOT NULL DEFAULT 0,
    schema_version integer NOT NULL DEFAULT 2,
    PRIMARY KEY (thread_id, checkpoint_id)
);

CREATE TABLE IF NOT EXISTS neograph_checkpoint_blobs (
    thread_id text NOT NULL,
    channel text NOT NULL,
    version bigint NOT NULL,
    blob_data jsonb NOT NULL,
    PRIMARY KEY (thread_id, channel, version)
);

CREATE TABLE IF NOT EXISTS neograph_checkpoint_writes (
    thread_id text NOT NULL,
    parent_checkpoint_id text NOT NULL,
    seq integer NOT NULL,
    task_id text NOT NULL,
    task_path text NOT NULL DEFAULT '',
    node_name text NOT NULL DEFAULT '',
    writes_json jsonb NOT NULL DEFAULT '[]',
    command_json jsonb NOT NULL DEFAULT 'null',
    sends_json jsonb NOT NULL DEFAULT '[]',
    step bigint NOT NULL DEFAULT 0,
    timestamp_ms bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (thread_id, parent_checkpoint_id, task_id, seq)
);

-- Waiting for the weaker lock holds up no writer, and lasts long enough for autovacuum to yield.
-- Writers do queue behind the stronger one, so it is given up quickly, to be tried again.
-- The order is the one in which every store's save takes the tables.
SET LOCAL lock_timeout = '3s';
LOCK neograph_checkpoint_blobs, neograph_checkpoints, neograph_checkpoint_writes
IN SHARE UPDATE EXCLUSIVE MODE;
SET LOCAL lock_timeout = '100ms';
-- Our own writers take these two first, and would hold them while they queued for the three.
DO $$
BEGIN
    IF to_regclass('neograph_pg_receipts') IS NOT NULL
        AND to_regclass('neograph_pg_claims') IS NOT NULL
    THEN
        LOCK neograph_pg_receipts, neograph_pg_claims;
    END IF;
END
$$;
LOCK neograph_checkpoint_blobs, neograph_checkpoints, neograph_checkpoint_writes;

-- Columns without the ngpg_ prefix are NeoGraph 0.16's, with its meanings.
ALTER TABLE neograph_checkpoints
ADD COLUMN IF NOT EXISTS checkpoint_shape jsonb,
ADD COLUMN IF NOT EXISTS metadata_text text,
ADD COLUMN IF NOT EXISTS checkpoint_shape_text text,
ADD COLUMN IF NOT EXISTS save_seq bigint,
ADD COLUMN IF NOT EXISTS ngpg_shape text,
ADD COLUMN IF NOT EXISTS ngpg_versions text,
ADD COLUMN IF NOT EXISTS ngpg_token bigint,
ADD COLUMN IF NOT EXISTS ngpg_saved_at timestamptz,
ADD COLUMN IF NOT EXISTS ngpg_digest bytea,
ADD COLUMN IF NOT EXISTS ngpg_sealed bytea;

ALTER TABLE neograph_checkpoint_blobs
ADD COLUMN IF NOT EXISTS blob_text text,
ADD COLUMN IF NOT EXISTS ngpg_digest bytea,
ADD COLUMN IF NOT EXISTS ngpg_base bigint,
ADD COLUMN IF NOT EXISTS ngpg_tail text,
ADD COLUMN IF NOT EXISTS ngpg_place bigint,
ADD COLUMN IF NOT EXISTS ngpg_floor bigint,
ADD COLUMN IF NOT EXISTS ngpg_patch bytea;

ALTER TABLE neograph_checkpoint_writes
ADD COLUMN IF NOT EXISTS ngpg_writes text,
ADD COLUMN IF NOT EXISTS ngpg_command text,
ADD COLUMN IF NOT EXISTS ngpg_sends text,
ADD COLUMN IF NOT EXISTS ngpg_token bigint,
ADD COLUMN IF NOT EXISTS ngpg_saved_at timestamptz,
ADD COLUMN IF NOT EXISTS ngpg_digest bytea,
ADD COLUMN IF NOT EXISTS ngpg_sealed bytea;

DO $$
BEGIN
    CREATE SEQUENCE IF NOT EXISTS neograph_checkpoints_save_seq
    OWNED BY neograph_checkpoints.save_seq;
EXCEPTION WHEN feature_not_supported THEN
    -- Citus lets no distributed table own a new sequence.
    CREATE SEQUENCE IF NOT EXISTS neograph_checkpoints_save_seq;
END
$$;

-- The defaults are set apart from ADD COLUMN, so that earlier rows stay NULL.
--
-- A row without a save_seq is ordered by its timestamp, before all that have one. That is right for
-- an old row that arrives by logical replication, or by one of pg_dump's scripts, which empty the
-- search_path. Such rows come in any order, and may fire no trigger.
ALTER TABLE neograph_checkpoints ALTER COLUMN save_seq SET DEFAULT CASE
    WHEN
        current_setting('session_replication_role') <> 'replica'
        AND current_setting('search_path') <> ''
        THEN nextval('neograph_checkpoints_save_seq')
END;
ALTER TABLE neograph_checkpoints ALTER COLUMN ngpg_saved_at SET DEFAULT now();
ALTER TABLE neograph_checkpoint_writes ALTER COLUMN ngpg_saved_at SET DEFAULT now();

-- The default method, pglz, takes several times as long as the rest of a large save.
DO $$
BEGIN
    IF EXISTS (
        SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)
    ) THEN
        EXECUTE 'ALTER TABLE neograph_checkpoint_blobs
            ALTER blob_data SET COMPRESSION lz4,
            ALTER blob_text SET COMPRESSION lz4,
            ALTER ngpg_patch SET COMPRESSION lz4';
        EXECUTE 'ALTER TABLE neograph_checkpoints
            ALTER channel_versions SET COMPRESSION lz4,
            ALTER metadata SET COMPRESSION lz4,
            ALTER metadata_text SET COMPRESSION lz4,
            ALTER checkpoint_shape_text SET COMPRESSION lz4,
            ALTER ngpg_shape SET COMPRESSION lz4,
            ALTER ngpg_sealed SET COMPRESSION lz4';
        EXECUTE 'ALTER TABLE neograph_checkpoint_writes
            ALTER writes_json SET COMPRESSION lz4,
            ALTER sends_json SET COMPRESSION lz4,
            ALTER ngpg_writes SET COMPRESSION lz4,
            ALTER ngpg_sends SET COMPRESSION lz4,
            ALTER ngpg_sealed SET COMPRESSION lz4';
    END IF;
EXCEPTION WHEN feature_not_supported THEN
    -- Citus cannot change the method of a table that is already distributed.
    NULL;
END
$$;
