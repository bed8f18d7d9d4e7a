-- Citus takes several changes in one transaction only over one connection to each worker. It calls
-- triggers unsafe because they fire on each shard, which ours allow for.
DO $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        SET LOCAL citus.propagate_set_commands = 'local';
        SET LOCAL citus.multi_shard_modify_mode = 'sequential';
        SET LOCAL citus.enable_unsafe_triggers = on;
    END IF;
END
$$;
