-- One row about the thread `asked`. The count and the size take in at most $2 rows of
-- each table, or all if that is NULL. Sizes are as stored, after compression, with 64 bytes for
-- each row's header and numbers.
SELECT
    total.checkpoints,
    latest.checkpoint_id AS latest_id,
    ({activity}) AS last_activity,  -- noqa: RF02
    -- Editing the state of a paused run leaves it paused. Where pruning has left only edits, a run
    -- that has nodes to go counts as paused before the first.
    CASE
        WHEN latest.interrupt_phase LIKE '%updated'
            THEN (coalesce((
                SELECT ARRAY[CASE WHEN {is_pause} THEN r.current_node END]
                FROM neograph_checkpoints AS r
                WHERE r.thread_id = asked.thread_id AND r.interrupt_phase NOT LIKE '%updated'
                ORDER BY {newest_first}  -- noqa: RF02
                LIMIT 1
            ), ARRAY[
                CASE WHEN NOT latest.is_last THEN coalesce(latest.next_nodes ->> 0, '') END
            ]))[1]
        WHEN latest.is_pause THEN latest.current_node
    END AS waiting_at,
    coalesce(latest.is_last, FALSE) AS is_last,
    exists(
        SELECT FROM neograph_pg_claims AS c
        WHERE c.thread_id = asked.thread_id AND c.expires_at > now()
    ) AS claimed,
    exists(
        SELECT FROM neograph_pg_jobs AS j
        WHERE j.thread_id = asked.thread_id AND j.ended_us IS NULL
    ) AS has_job,
    total.bytes
FROM (SELECT 1) AS one_row  -- noqa: ST11
LEFT JOIN LATERAL (  -- noqa: ST05
    SELECT
        r.checkpoint_id,
        r.interrupt_phase,
        r.current_node,
        r.next_nodes,
        {is_pause} AS is_pause,
        r.next_nodes <@ '["__end__"]' AS is_last
    FROM neograph_checkpoints AS r
    WHERE r.thread_id = asked.thread_id
    ORDER BY {newest_first}
    LIMIT 1
) AS latest ON TRUE
LEFT JOIN LATERAL (  -- noqa: ST05
    WITH sizes AS (
        (
            SELECT
                TRUE AS is_checkpoint,
                pg_column_size(r.channel_versions)::bigint + pg_column_size(r.metadata)
                + coalesce(pg_column_size(r.metadata_text), 0)
                + coalesce(pg_column_size(r.ngpg_shape), 0)
                + coalesce(pg_column_size(r.ngpg_sealed), 0) AS bytes
            FROM neograph_checkpoints AS r
            WHERE r.thread_id = asked.thread_id
            LIMIT $2
        )
        UNION ALL
        (
            SELECT
                FALSE AS is_checkpoint,
                {value_size} AS bytes
            FROM neograph_checkpoint_blobs AS b
            WHERE b.thread_id = asked.thread_id
            LIMIT $2
        )
        UNION ALL
        (
            SELECT
                FALSE AS is_checkpoint,
                pg_column_size(r.writes_json)::bigint + pg_column_size(r.sends_json)
                + coalesce(pg_column_size(r.ngpg_writes), 0)
                + coalesce(pg_column_size(r.ngpg_sends), 0)
                + coalesce(pg_column_size(r.ngpg_sealed), 0) AS bytes
            FROM neograph_checkpoint_writes AS r
            WHERE r.thread_id = asked.thread_id
            LIMIT $2
        )
        UNION ALL
        (
            SELECT
                FALSE AS is_checkpoint,
                coalesce(pg_column_size(r.content), 0) AS bytes
            FROM neograph_pg_jobs AS r
            WHERE r.thread_id = asked.thread_id
            LIMIT $2
        )
        UNION ALL
        (
            SELECT
                FALSE AS is_checkpoint,
                pg_column_size(r.content) AS bytes
            FROM neograph_pg_labels AS r
            WHERE r.thread_id = asked.thread_id
        )
    )

    SELECT
        count(*) FILTER (WHERE sizes.is_checkpoint) AS checkpoints,
        coalesce(sum(64 + sizes.bytes), 0)::bigint AS bytes
    FROM sizes
) AS total ON TRUE
