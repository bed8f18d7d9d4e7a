SET LOCAL lock_timeout = '1ms';
SELECT {head} FROM neograph_checkpoints AS c
WHERE c.thread_id = '' AND c.checkpoint_id = '';
SELECT {value}
FROM jsonb_each_text('{"":-1}'::jsonb || '{}') AS wanted, neograph_checkpoint_blobs AS b
WHERE
    b.thread_id = '' AND b.channel = wanted.key AND b.version >= wanted.value::bigint
    AND b.version < wanted.value::bigint AND wanted.value IS DISTINCT FROM '{}'::jsonb ->> '';
EXPLAIN INSERT INTO neograph_checkpoint_blobs (thread_id, channel, version, blob_data)
VALUES ('', '', 0, neograph_pg_mirror_v2('0'));
EXPLAIN INSERT INTO neograph_checkpoints (thread_id, checkpoint_id) VALUES ('', '')
ON CONFLICT (thread_id, checkpoint_id) DO NOTHING
