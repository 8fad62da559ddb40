-- Input: the state table. Output: whether another session may have a snapshot from before its last change.
-- Every user may read these columns of pg_stat_activity.
SELECT EXISTS (
    SELECT
    FROM pg_stat_activity
    WHERE pid <> pg_backend_pid()
        -- Autovacuum has no user. The WAL sender of a standby has no database, and reports the standby's snapshots.
        AND usesysid IS NOT NULL
        AND (datname = current_database() OR datname IS NULL)
        AND age(backend_xmin) >= (SELECT min(age(xmin)) FROM {state_table})
)
