-- The fields of the checkpoints in `chosen`, and what is needed to find their values.
SELECT
    ARRAY[
        thread_id, checkpoint_id, parent_id, current_node, next_nodes::text, interrupt_phase,
        barrier_state::text, channel_versions::text, global_version::text,
        coalesce(metadata_text, metadata::text), step::text, timestamp_ms::text,
        schema_version::text, ngpg_shape, ngpg_versions,
        coalesce(checkpoint_shape_text, checkpoint_shape::text)
    ] AS head,
    thread_id AS thread,
    -- A copy, which is not decompressed again for each key that is looked up.
    channel_versions || '{}' AS named
FROM chosen
