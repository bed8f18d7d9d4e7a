//! The pieces that several statements share. A `.sql` file names one in braces.

use crate::lineage;

/// Last saved first. Rows from before the first migration have no number, and keep their old order.
pub(crate) const NEWEST_FIRST: &str = "save_seq DESC NULLS LAST, timestamp_ms DESC, step DESC";

/// The columns of the checkpoint `c` that `heads.rs` takes apart.
pub(super) const HEAD: &str = "ARRAY[
    c.thread_id, c.checkpoint_id, c.parent_id, c.current_node, c.next_nodes::text,
    c.interrupt_phase, c.barrier_state::text, c.channel_versions::text, c.global_version::text,
    coalesce(c.metadata_text, c.metadata::text), c.step::text, c.timestamp_ms::text,
    c.schema_version::text, c.ngpg_shape, c.ngpg_versions,
    coalesce(c.checkpoint_shape_text, c.checkpoint_shape::text), c.ngpg_token::text]";

/// The columns of the value row `b` that `values.rs` reads.
const VALUE: &str = "b.channel, b.version, b.ngpg_base, b.ngpg_floor, b.ngpg_digest, b.ngpg_patch,
    CASE WHEN b.ngpg_patch IS NULL THEN coalesce(b.ngpg_tail, b.blob_text, b.blob_data::text) END";

/// The columns of the pending write `w` that `pending.rs` reads.
pub(crate) const PENDING: &str = "w.parent_checkpoint_id, w.task_id, w.task_path, w.node_name,
    coalesce(w.ngpg_writes, w.writes_json::text), coalesce(w.ngpg_command, w.command_json::text),
    coalesce(w.ngpg_sends, w.sends_json::text), w.step, w.timestamp_ms, w.ngpg_digest, w.ngpg_sealed";

/// What a value row `b` takes on disk, without its header and numbers.
const VALUE_SIZE: &str = "pg_column_size(b.blob_data)::bigint
    + coalesce(pg_column_size(b.blob_text), 0) + coalesce(pg_column_size(b.ngpg_tail), 0)
    + coalesce(pg_column_size(b.ngpg_patch), 0)";

/// The tables beside the three that hold checkpoints, which the store's role must be able to use.
pub(super) const SIDE_TABLES: &str = "neograph_pg_receipts, neograph_pg_claims, \
    neograph_checkpoint_managed_budget_obligations, neograph_checkpoint_managed_budget_heads, \
    neograph_checkpoint_managed_budget_effects";

/// Every table whose rows belong to a thread.
pub(super) const THREAD_TABLES: &str =
    "neograph_checkpoints, neograph_checkpoint_blobs, neograph_checkpoint_writes, {side_tables}";

/// A piece may use those after it.
const PIECES: [(&str, &str); 11] = [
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
    ("{side_tables}", SIDE_TABLES),
];

/// `template` with its pieces in place.
pub(crate) fn fill(template: &str) -> String {
    let put = |sql: String, (name, piece): &(&str, &str)| sql.replace(name, piece);
    PIECES.iter().fold(template.to_owned(), put)
}
