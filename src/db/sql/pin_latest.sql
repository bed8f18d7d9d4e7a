-- Numbers the latest checkpoint of each thread in $1, if it is from before the migration. Such rows
-- can tie on time and step, and then their order in the table decides, which rewriting changes.
UPDATE neograph_checkpoints AS c
SET save_seq = nextval('neograph_checkpoints_save_seq')
FROM
    unnest($1) AS asked (thread_id),
    LATERAL (
        SELECT
            r.checkpoint_id,
            r.save_seq
        FROM neograph_checkpoints AS r
        WHERE r.thread_id = asked.thread_id -- noqa: RF01
        ORDER BY r.save_seq DESC NULLS LAST, r.timestamp_ms DESC, r.step DESC
        LIMIT 1
    ) AS latest
WHERE
    latest.save_seq IS NULL
    AND c.thread_id = asked.thread_id AND c.checkpoint_id = latest.checkpoint_id
