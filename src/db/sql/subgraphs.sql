-- The threads that `search`, a lineage::FamilySearch, finds. One that has only begun has pending
-- writes and no checkpoint.
SELECT DISTINCT thread_id
FROM (
    SELECT thread_id FROM neograph_checkpoints
    UNION ALL
    SELECT thread_id FROM neograph_checkpoint_writes
) AS threads
WHERE
    {has_family_key} AND {family_key} >= search.key || '0' AND {family_key} < search.key || ':'
    AND starts_with(thread_id, search.tenant)
