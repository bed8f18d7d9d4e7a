-- The keys of the first $2 records of the thread `asked` that follow the key ($3 to $7), with about
-- the size of each one's row. `condition` picks among the checkpoints.
--
-- A thread's records are of six kinds, in this order: checkpoints from before the migration, which
-- have no `save_seq`; the other checkpoints; pending writes; a budget's effects; jobs; and labels.
-- Each kind is read in the order of an index. A key is five columns, as in records.rs: the kind,
-- two numbers that order it, a name and an id.
--
-- The length of text is known without reading it. JSONB may be compressed, so it counts many times.
--
-- The kinds' columns are matched and read by position, so they have no names. The linter takes
-- `$3 = 0` for a constant.
-- noqa: disable=AL03,LT09,ST10
WITH checkpoints AS NOT MATERIALIZED (
    SELECT
        c.*,
        4 * pg_column_size(c.channel_versions)::bigint
        + coalesce(octet_length(c.metadata_text), 32 * pg_column_size(c.metadata)::bigint)
        + coalesce(octet_length(c.ngpg_shape), 0) + coalesce(octet_length(c.ngpg_sealed), 0)
        + coalesce(octet_length(c.ngpg_versions), 0) AS bytes,
        -- Of checkpoints that tie, the one that a load takes for the latest has to come last.
        (c.checkpoint_id = (
            SELECT l.checkpoint_id FROM neograph_checkpoints AS l
            WHERE l.thread_id = asked.thread_id
            ORDER BY {newest_first} LIMIT 1  -- noqa: RF02
        ))::text AS is_latest
    FROM neograph_checkpoints AS c
    WHERE c.thread_id = asked.thread_id AND {condition}
)

(
    SELECT 0, timestamp_ms, step, is_latest, checkpoint_id, bytes, {saved_at}
    FROM checkpoints
    WHERE
        save_seq IS NULL
        AND ($3 < 0 OR $3 = 0 AND (timestamp_ms, step, is_latest, checkpoint_id) > ($4, $5, $6, $7))
    ORDER BY save_seq NULLS FIRST, timestamp_ms, step, is_latest, checkpoint_id
    LIMIT $2
)
UNION ALL
(
    -- Rows that were loaded from another database can bring a `save_seq` that is taken.
    SELECT 1, save_seq, timestamp_ms, '', checkpoint_id, bytes, {saved_at}
    FROM checkpoints
    WHERE save_seq IS NOT NULL AND ($3 < 1 OR $3 = 1 AND (save_seq, timestamp_ms) > ($4, $5))
    ORDER BY save_seq NULLS FIRST, timestamp_ms
    LIMIT $2
)
UNION ALL
(
    SELECT
        2, seq, 0, task_id, parent_checkpoint_id,
        coalesce(octet_length(ngpg_writes), 32 * pg_column_size(writes_json)::bigint)
        + coalesce(octet_length(ngpg_sends), 32 * pg_column_size(sends_json)::bigint)
        + coalesce(octet_length(ngpg_command), 32 * pg_column_size(command_json)::bigint)
        + coalesce(octet_length(ngpg_sealed), 0),
        {saved_at}
    FROM neograph_checkpoint_writes
    WHERE
        thread_id = asked.thread_id
        AND ($3 < 2 OR $3 = 2 AND (parent_checkpoint_id, seq, task_id) > ($7, $4, $6))
    ORDER BY parent_checkpoint_id, seq, task_id
    LIMIT $2
)
UNION ALL
(
    SELECT 3, 0, 0, effect_id, bank_generation, 32 * pg_column_size(effect_json)::bigint, NULL
    FROM neograph_checkpoint_managed_budget_effects
    WHERE
        thread_id = asked.thread_id
        AND ($3 < 3 OR $3 = 3 AND (bank_generation, effect_id) > ($7, $6))
    ORDER BY bank_generation, effect_id
    LIMIT $2
)
UNION ALL
(
    SELECT 4, 0, 0, '', job_id, coalesce(octet_length(content), 0), NULL
    FROM neograph_pg_jobs
    WHERE thread_id = asked.thread_id AND ($3 < 4 OR $3 = 4 AND job_id > $7)
    ORDER BY job_id
    LIMIT $2
)
UNION ALL
(
    SELECT 5, 0, 0, '', '', octet_length(content), NULL
    FROM neograph_pg_labels
    WHERE thread_id = asked.thread_id AND $3 < 5
)
LIMIT $2
