//! Tables and rows as NeoGraph's own stores leave them. The C++ tests use the real stores.

use super::database::Database;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    V0_1,
    V0_12,
    V0_16,
}

pub fn create_tables(database: &Database, release: Release) {
    let task = if release == Release::V0_1 {
        ""
    } else {
        "task_id,"
    };
    database.execute(&format!(
        "CREATE TABLE neograph_checkpoints (
            thread_id text, checkpoint_id text, parent_id text NOT NULL DEFAULT '',
            current_node text NOT NULL DEFAULT '', next_nodes jsonb NOT NULL DEFAULT '[]',
            interrupt_phase text NOT NULL DEFAULT 'completed',
            barrier_state jsonb NOT NULL DEFAULT '{{}}',
            channel_versions jsonb NOT NULL DEFAULT '{{}}', global_version bigint NOT NULL DEFAULT 0,
            metadata jsonb NOT NULL DEFAULT '{{}}', step bigint NOT NULL DEFAULT 0,
            timestamp_ms bigint NOT NULL DEFAULT 0, schema_version int NOT NULL DEFAULT 2,
            PRIMARY KEY (thread_id, checkpoint_id));
        CREATE INDEX neograph_checkpoints_recent
            ON neograph_checkpoints (thread_id, timestamp_ms DESC, step DESC);
        CREATE TABLE neograph_checkpoint_blobs (
            thread_id text, channel text, version bigint, blob_data jsonb NOT NULL,
            PRIMARY KEY (thread_id, channel, version));
        CREATE TABLE neograph_checkpoint_writes (
            thread_id text, parent_checkpoint_id text, seq int, task_id text NOT NULL,
            task_path text NOT NULL DEFAULT '', node_name text NOT NULL DEFAULT '',
            writes_json jsonb NOT NULL DEFAULT '[]', command_json jsonb NOT NULL DEFAULT 'null',
            sends_json jsonb NOT NULL DEFAULT '[]', step bigint NOT NULL DEFAULT 0,
            timestamp_ms bigint NOT NULL DEFAULT 0,
            PRIMARY KEY (thread_id, parent_checkpoint_id, {task} seq))"
    ));
    if release == Release::V0_16 {
        database.execute(
            "ALTER TABLE neograph_checkpoints ADD checkpoint_shape jsonb, ADD metadata_text text,
                ADD checkpoint_shape_text text, ADD save_seq bigint;
            ALTER TABLE neograph_checkpoint_blobs ADD blob_text text;
            CREATE SEQUENCE neograph_checkpoints_save_seq OWNED BY neograph_checkpoints.save_seq;
            ALTER TABLE neograph_checkpoints
                ALTER save_seq SET DEFAULT nextval('neograph_checkpoints_save_seq');
            DROP INDEX neograph_checkpoints_recent;
            CREATE INDEX neograph_checkpoints_save_order ON neograph_checkpoints
                (thread_id, save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC)",
        );
    }
}

/// Adds threads `t0`, `t1`, … with checkpoints `<thread>-<step>` from 1. In each, the channel `n`
/// holds the step, which is also its version and the timestamp. They arrive as from a dump.
pub fn fill(database: &Database, threads: usize, steps: usize) {
    let rows = format!("generate_series(0, {threads} - 1) AS t, generate_series(1, {steps}) AS s");
    database.execute(&format!(
        "SELECT set_config('search_path', '', true);
        INSERT INTO public.neograph_checkpoint_blobs (thread_id, channel, version, blob_data)
        SELECT 't' || t, 'n', s, to_jsonb(s) FROM {rows};
        INSERT INTO public.neograph_checkpoints
            (thread_id, checkpoint_id, channel_versions, global_version, step, timestamp_ms)
        SELECT 't' || t, concat('t', t, '-', s), jsonb_build_object('n', s), s, s, s FROM {rows}"
    ));
}
