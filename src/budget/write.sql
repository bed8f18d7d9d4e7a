-- Stores a thread's head $4 and, unless it is NULL, the effect $5. A head obliges its thread.
WITH head AS (
    INSERT INTO neograph_checkpoint_managed_budget_heads (thread_id, head_json)
    VALUES ($1, $4::jsonb)
    ON CONFLICT (thread_id) DO UPDATE SET head_json = excluded.head_json
),

effect AS (
    INSERT INTO neograph_checkpoint_managed_budget_effects (
        thread_id, bank_generation, effect_id, effect_json
    )
    SELECT
        $1 AS thread_id,
        $2 AS bank_generation,
        $3 AS effect_id,
        neograph_pg_mirror_v2($5) AS effect_json
    WHERE $5 IS NOT NULL
    ON CONFLICT (thread_id, bank_generation, effect_id)
    DO UPDATE SET effect_json = excluded.effect_json
)

INSERT INTO neograph_checkpoint_managed_budget_obligations (thread_id)
VALUES ($1)
ON CONFLICT (thread_id) DO NOTHING
