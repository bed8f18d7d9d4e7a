-- When the thread `asked` was last active, in Unix milliseconds. Until it has a checkpoint or a
-- pending write, its labels and jobs stand in, so that it does not count as idle since the epoch.
SELECT coalesce(
    greatest((
        SELECT coalesce({saved_at}, r.timestamp_ms) FROM neograph_checkpoints AS r
        WHERE r.thread_id = asked.thread_id
        ORDER BY {newest_first} LIMIT 1  -- noqa: RF02
    ), (
        SELECT max(coalesce({saved_at}, r.timestamp_ms)) FROM neograph_checkpoint_writes AS r
        WHERE r.thread_id = asked.thread_id
    )),
    greatest((
        SELECT r.saved_us FROM neograph_pg_labels AS r
        WHERE r.thread_id = asked.thread_id
    ), (
        SELECT max(coalesce(r.ended_us, r.submitted_us)) FROM neograph_pg_jobs AS r
        WHERE r.thread_id = asked.thread_id
    )) / 1000,
    0
) AS last_activity
