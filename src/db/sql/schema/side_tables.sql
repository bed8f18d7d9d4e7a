-- The tables beside the three that hold checkpoints. One that is listed in `SIDE_TABLES`, in
-- sql.rs, gets its rights from grants.sql and policies.sql.

-- A connection's last write statement; see receipts.rs. `thread_id` is empty except on Citus, where
-- it keeps the row on the worker that the statement ran on.
CREATE TABLE IF NOT EXISTS neograph_pg_receipts (
    thread_id text NOT NULL,
    receipt bigint NOT NULL,
    turn integer NOT NULL,
    refused integer[],
    closed boolean NOT NULL,
    keep_until timestamptz NOT NULL,
    PRIMARY KEY (thread_id, receipt)
);

-- Who holds each claimed family, by its root.
CREATE TABLE IF NOT EXISTS neograph_pg_claims (
    thread_id text PRIMARY KEY,
    holder bigint NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Managed budgets, as NeoGraph 0.13 and later keep them.
CREATE TABLE IF NOT EXISTS neograph_checkpoint_managed_budget_obligations (
    thread_id text PRIMARY KEY
);

CREATE TABLE IF NOT EXISTS neograph_checkpoint_managed_budget_migrations (
    migration_id text PRIMARY KEY
);

CREATE TABLE IF NOT EXISTS neograph_checkpoint_managed_budget_heads (
    thread_id text PRIMARY KEY,
    head_json jsonb NOT NULL
);

CREATE TABLE IF NOT EXISTS neograph_checkpoint_managed_budget_effects (
    thread_id text NOT NULL,
    bank_generation text NOT NULL,
    effect_id text NOT NULL,
    effect_json jsonb NOT NULL,
    PRIMARY KEY (thread_id, bank_generation, effect_id)
);

-- Format 1's pruning takes what a paused run needs. Its other functions stay where they exist, for
-- the programs that are still running during an upgrade.
DROP FUNCTION IF EXISTS neograph_pg_trim_v1;
DROP FUNCTION IF EXISTS neograph_pg_sweep_v1;
