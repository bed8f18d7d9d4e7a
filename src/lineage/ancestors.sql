-- The ids in `kept`, and those of the checkpoints that a resume from any of them reads.
--
-- From a node's interrupt the engine walks back to the step's parent, through earlier interrupts
-- and through edits that stand in for one, and replays the pending writes of each.
SELECT kept.checkpoint_id FROM kept
UNION
SELECT step_back.parent_id
FROM needed, LATERAL (
    SELECT c.parent_id FROM neograph_checkpoints AS c
    WHERE
        c.thread_id = asked.thread_id AND c.checkpoint_id = needed.checkpoint_id
        AND CASE
            WHEN c.interrupt_phase LIKE '%updated'
                THEN coalesce(
                    c.metadata #> '{_neograph_provider_checkpoint,metadata}', c.metadata
                ) #>> '{_neograph,admin_resume_phase}' = 'node_interrupt'
            ELSE c.interrupt_phase LIKE '%node_interrupt'
        END
    OFFSET 0
) AS step_back
