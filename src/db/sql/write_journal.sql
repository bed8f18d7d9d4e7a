-- Obliges the thread $1. Unless they are NULL, stores its head $4, and the effect $5 as $3 of the
-- generation $2.
WITH head AS (
    INSERT INTO neograph_checkpoint_managed_budget_heads (thread_id, head_json)
    SELECT
        $1 AS thread_id,
        $4::jsonb AS head_json
    WHERE $4 IS NOT NULL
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
