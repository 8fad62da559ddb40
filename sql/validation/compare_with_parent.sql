-- Compare the history with the parent version's uniform sample of its own events.
-- Input: the tables valid_events and customers; $parent_path and $event_sample_path, the two versions' samples;
--        $settled_before, the time before which no late event is expected; $elapsed, the time between the two cutoffs;
--        and $start_quantile.
-- Output: one row, with changed_fraction, expired_fraction and absent_customer_fraction. Each is NULL if the sample
--         has no event to measure it on.
WITH parent_sample AS (
    -- "at" and mark are the stored column names.
    SELECT customer_id, "at" AS occurred_at, mark AS event_hash
    FROM read_parquet($parent_path, hive_partitioning = false)
), unchanged_events AS (
    SELECT DISTINCT event_hash FROM valid_events SEMI JOIN parent_sample USING (event_hash)
), history_starts AS (
    -- A low quantile, because a few misdated rows must not determine where a history starts.
    SELECT
        (SELECT quantile_disc(occurred_at, $start_quantile) FROM parent_sample) AS parent_start,
        (
            SELECT quantile_disc("at", $start_quantile) FROM read_parquet($event_sample_path, hive_partitioning = false)
        ) AS current_start
), compared_events AS (
    SELECT
        coalesce(occurred_at < $settled_before, true) AS is_settled,
        unchanged_events.event_hash IS NULL AS is_missing,
        is_missing AND coalesce(occurred_at < current_start, false) AS is_expired,
        -- A source with a fixed retention period drops as much time as has elapsed.
        is_expired AND occurred_at < parent_start + $elapsed AS is_routine_expiry,
        customer_id NOT IN (SELECT customer_id FROM customers) AS is_customer_absent
    FROM parent_sample LEFT JOIN unchanged_events USING (event_hash), history_starts
)
SELECT
    avg(is_missing::INTEGER) FILTER (is_settled AND NOT is_expired) AS changed_fraction,
    avg(is_expired::INTEGER) AS expired_fraction,
    avg(is_customer_absent::INTEGER) AS absent_customer_fraction
FROM compared_events
WHERE NOT is_routine_expiry;
