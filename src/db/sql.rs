//! The pieces that several statements share. A `.sql` file names one in braces.

use crate::lineage;

/// Last saved first. Rows from before the first migration have no number, and keep their old order.
pub(crate) const NEWEST_FIRST: &str = "save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC";

/// The columns of the checkpoint `c` that `head_row.rs` takes apart.
pub(super) const HEAD: &str = "ARRAY[
    c.thread_id, c.checkpoint_id, c.parent_id, c.current_node, c.next_nodes::text,
    c.interrupt_phase, c.barrier_state::text, c.channel_versions::text, c.global_version::text,
    coalesce(c.metadata_text, c.metadata::text), c.step::text, c.timestamp_ms::text,
    c.schema_version::text, c.ngpg_shape, c.ngpg_versions,
    coalesce(c.checkpoint_shape_text, c.checkpoint_shape::text), c.ngpg_token::text]";

/// The columns of the value row `b` that `value_row.rs` reads.
const VALUE: &str = "b.channel, b.version, b.ngpg_base, b.ngpg_floor, b.ngpg_digest, b.ngpg_patch,
    CASE WHEN b.ngpg_patch IS NULL THEN coalesce(b.ngpg_tail, b.blob_text, b.blob_data::text) END";

/// The columns of the pending write `w` that `pending.rs` reads.
pub(crate) const PENDING: &str = "w.parent_checkpoint_id, w.task_id, w.task_path, w.node_name,
    coalesce(w.ngpg_writes, w.writes_json::text), coalesce(w.ngpg_command, w.command_json::text),
    coalesce(w.ngpg_sends, w.sends_json::text), w.step, w.timestamp_ms, w.ngpg_digest, w.ngpg_sealed";

/// When a checkpoint or a pending write was saved, in Unix milliseconds by the server's clock. Rows
/// from before the migration have no such time.
const SAVED_AT: &str = "(date_part('epoch', ngpg_saved_at) * 1000)::bigint";

/// What a value row `b` takes on disk, without its header and numbers.
const VALUE_SIZE: &str = "pg_column_size(b.blob_data)::bigint
    + coalesce(pg_column_size(b.blob_text), 0) + coalesce(pg_column_size(b.ngpg_tail), 0)
    + coalesce(pg_column_size(b.ngpg_patch), 0)";

/// The tables beside the three that hold checkpoints, which the store's role must be able to use.
pub(super) const SIDE_TABLES: &str = "neograph_pg_receipts, neograph_pg_claims, \
    neograph_pg_jobs, neograph_pg_labels, \
    neograph_checkpoint_managed_budget_obligations, neograph_checkpoint_managed_budget_heads, \
    neograph_checkpoint_managed_budget_effects, neograph_pg_memory";

/// Every table whose rows belong to a thread.
pub(super) const THREAD_TABLES: &str =
    "neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes, {side_tables}";

/// The first key of a lock that every write shares. A user's statement that edits many threads
/// takes it in place of theirs; see `rebase.sql`.
const ALL_THREADS: &str = "1852272745";

/// A function's plans are made once for a connection, perhaps while the tables are empty. These
/// settings rule out the plans that only suit small tables.
const BY_INDEX: &str = "SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET jit = off";

/// The jobs `j` of the family of `thread` that have not ended, and the clause that picks the first.
const OPEN_JOBS: &str = "neograph_pg_jobs AS j WHERE j.thread_id = thread AND j.ended_us IS NULL";
const FIRST_JOB: &str = "ORDER BY j.ended_us, j.submitted_us LIMIT 1";

/// The mark and the key's id with which sealed labels start, or a zero byte for plain ones.
const LABELS_KEY: &str =
    r"CASE get_byte(content, 0) WHEN 2 THEN substr(content, 1, 5) ELSE decode('00', 'hex') END";

/// What a lone save and a batch of them have in common. In a batch each argument is an array, and
/// `{i}` picks a save's element.
const SAVE_PIECES: &[(&str, &str)] = &[
    (
        "{latest}",
        "neograph_checkpoints AS c WHERE c.thread_id = thread{i} AND c.save_seq >= least_seq{i}
        ORDER BY c.save_seq DESC NULLS LAST LIMIT 1",
    ),
    (
        "{taken}",
        "(SELECT true FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = thread{i} AND b.channel = names[n] AND b.version = numbers[n])",
    ),
    (
        "{insert_values}",
        "INSERT INTO neograph_checkpoint_blobs (
            thread_id, channel, version, ngpg_digest, ngpg_base, ngpg_floor, ngpg_patch, blob_text,
            blob_data
        ) SELECT
            thread{i}, names[n], numbers[n], digests[n], bases[n], floors[n], patches[n],
            CASE WHEN patches[n] IS NULL THEN texts[n] END,
            CASE
                WHEN tails[n] THEN neograph_pg_extend_v2(thread{i}, names[n], bases[n], texts[n])
                ELSE coalesce(neograph_pg_mirror_v2(texts[n]), 'null')
            END",
    ),
    (
        "{saved_columns}",
        "parent_id, current_node, next_nodes, interrupt_phase, barrier_state,
        channel_versions, global_version, metadata, metadata_text,
        step, timestamp_ms, schema_version, checkpoint_shape_text, ngpg_shape, ngpg_versions,
        ngpg_digest, ngpg_sealed, ngpg_token",
    ),
    (
        "{saved_row}",
        "parent{i}, node{i}, next_nodes{i}, phase{i}, barriers{i},
        map{i}, global_version{i}, neograph_pg_mirror_v2(metadata{i}), metadata{i},
        step{i}, saved_ms{i}, schema_version{i}, their_shape{i}, shape{i}, versions{i},
        digest{i}, sealed{i}, token{i}",
    ),
];

/// A piece may use those after it.
const PIECES: &[(&str, &str)] = &[
    ("{all_threads}", ALL_THREADS),
    ("{activity}", include_str!("sql/activity.sql")),
    ("{labels_key}", LABELS_KEY),
    ("{by_index}", BY_INDEX),
    ("{open_jobs}", OPEN_JOBS),
    ("{first_job}", FIRST_JOB),
    ("{thread_tables}", THREAD_TABLES),
    ("{subgraphs}", include_str!("sql/subgraphs.sql")),
    ("{ancestors}", lineage::ANCESTORS),
    ("{family_key}", lineage::FAMILY_KEY),
    ("{has_family_key}", lineage::HAS_FAMILY_KEY),
    ("{newest_first}", NEWEST_FIRST),
    ("{head}", HEAD),
    ("{value}", VALUE),
    ("{value_size}", VALUE_SIZE),
    ("{pending}", PENDING),
    ("{saved_at}", SAVED_AT),
    ("{is_pause}", lineage::IS_PAUSE),
    ("{side_tables}", SIDE_TABLES),
];

/// `template` with its pieces in place.
pub(crate) fn fill(template: &str) -> String {
    put(template, PIECES)
}

/// `template` with the pieces of a save in place, and `subscript` after each of its arguments.
pub(super) fn fill_save(template: &str, subscript: &str) -> String {
    put(&put(template, SAVE_PIECES), &[("{i}", subscript)])
}

fn put(template: &str, pieces: &[(&str, &str)]) -> String {
    let put = |sql: String, (name, piece): &(&str, &str)| sql.replace(name, piece);
    pieces.iter().fold(template.to_owned(), put)
}
