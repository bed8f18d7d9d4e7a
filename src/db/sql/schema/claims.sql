-- Takes the claim on the family whose root is `thread`, and returns whether it did. `ours` are the
-- numbers of earlier tries whose answers were lost.
CREATE OR REPLACE FUNCTION neograph_pg_claim_v2(
    thread text, claim bigint, ttl_ms bigint, ours bigint[]
) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    ignored text := neograph_pg_begin_v2(true);
    moment timestamptz := clock_timestamp();
BEGIN
    -- Without the lock, so that those who wait never hold up the holder's writes.
    PERFORM FROM neograph_pg_claims AS c
    WHERE c.thread_id = thread AND c.expires_at > moment AND c.holder <> ALL (ours);
    IF FOUND THEN
        RETURN false;
    END IF;
    -- Writes that were let in before the claim commit before it, so its holder reads them.
    ignored := neograph_pg_lock_v2(thread, false);
    moment := clock_timestamp();
    DELETE FROM neograph_pg_claims AS c
    WHERE c.thread_id = thread AND (c.expires_at <= moment OR c.holder = ANY (ours));
    INSERT INTO neograph_pg_claims (thread_id, holder, expires_at)
    VALUES (thread, claim, moment + ttl_ms * interval '1 millisecond')
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
END
$$;
