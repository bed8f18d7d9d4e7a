-- One row for each thread in $1, in that order. Sizes are as stored, after compression, with 64
-- bytes for each row's header and numbers.
SELECT
    t.thread_id,
    c.checkpoints,
    coalesce(greatest(c.active, w.active), 0) AS last_activity,
    -- Editing the state of a paused run leaves it paused.
    coalesce((
        SELECT latest.interrupt_phase ~ '(before|after|node_interrupt)$'
        FROM neograph_checkpoints AS latest
        WHERE latest.thread_id = t.thread_id AND latest.interrupt_phase !~ 'updated$'
        ORDER BY latest.save_seq DESC NULLS LAST, latest.timestamp_ms DESC, latest.step DESC
        LIMIT 1
    ), FALSE) AS interrupted,
    (coalesce(c.bytes, 0) + coalesce(w.bytes, 0) + coalesce((
        SELECT
            sum(
                64 + pg_column_size(b.blob_data) + coalesce(pg_column_size(b.blob_text), 0)
                + coalesce(pg_column_size(b.ngpg_tail), 0)
            )
        FROM neograph_checkpoint_blobs AS b
        WHERE b.thread_id = t.thread_id
    ), 0))::bigint AS bytes
FROM
    unnest($1) WITH ORDINALITY AS t (thread_id, place),
    LATERAL (
        SELECT
            count(*) AS checkpoints,
            max(coalesce((date_part('epoch', r.ngpg_saved_at) * 1000)::bigint, r.timestamp_ms))
                AS active,
            sum(
                64 + pg_column_size(r.channel_versions) + pg_column_size(r.metadata)
                + coalesce(pg_column_size(r.metadata_text), 0)
                + coalesce(pg_column_size(r.ngpg_shape), 0)
            ) AS bytes
        FROM neograph_checkpoints AS r
        WHERE r.thread_id = t.thread_id
    ) AS c,
    LATERAL (
        SELECT
            max(coalesce((date_part('epoch', r.ngpg_saved_at) * 1000)::bigint, r.timestamp_ms))
                AS active,
            sum(
                64 + pg_column_size(r.writes_json) + pg_column_size(r.sends_json)
                + coalesce(pg_column_size(r.ngpg_writes), 0)
                + coalesce(pg_column_size(r.ngpg_sends), 0)
            ) AS bytes
        FROM neograph_checkpoint_writes AS r
        WHERE r.thread_id = t.thread_id
    ) AS w
ORDER BY t.place
