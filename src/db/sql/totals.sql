-- Counts over the whole store, and the $1 threads whose values take the most room.
WITH per_thread AS MATERIALIZED (
    SELECT
        count(*) AS checkpoints,
        count(*) FILTER (WHERE starts_with(interrupt_phase, 'compact:')) AS compact,
        count(*) FILTER (WHERE starts_with(interrupt_phase, 'encrypted:')) AS encrypted
    FROM neograph_checkpoints
    GROUP BY thread_id
),

sizes AS MATERIALIZED (
    SELECT
        thread_id,
        count(*) AS value_rows,
        sum(64 + {value_size}) AS bytes
    FROM neograph_checkpoint_blobs AS b
    GROUP BY thread_id
),

backlog AS MATERIALIZED (
    SELECT
        count(*) FILTER (WHERE state = 'queued') AS open_jobs,
        count(*) FILTER (WHERE state = 'set_aside') AS set_aside,
        min(submitted_us) FILTER (WHERE state = 'queued') / 1000 AS oldest
    FROM neograph_pg_jobs
)

SELECT
    count(*) AS threads,
    coalesce(sum(per_thread.checkpoints), 0)::bigint AS checkpoints,
    coalesce(sum(per_thread.compact), 0)::bigint AS compact,
    coalesce(sum(per_thread.encrypted), 0)::bigint AS encrypted,
    (SELECT coalesce(sum(sizes.value_rows), 0)::bigint FROM sizes) AS value_rows,
    (SELECT count(*) FROM neograph_checkpoint_writes) AS pending_writes,
    (SELECT backlog.open_jobs FROM backlog) AS open_jobs,
    (SELECT backlog.set_aside FROM backlog) AS set_aside,
    (date_part('epoch', now()) * 1000)::bigint - (SELECT backlog.oldest FROM backlog) AS oldest_ms,
    array(
        SELECT sizes.thread_id FROM sizes
        ORDER BY sizes.bytes DESC, sizes.thread_id ASC
        LIMIT $1
    ) AS largest,
    current_setting('server_version') AS server_version,
    pg_is_in_recovery() AS standby,
    current_database()::text AS database_name,
    current_schema()::text AS schema_name
FROM per_thread
