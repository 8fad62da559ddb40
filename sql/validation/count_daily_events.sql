-- Input: the tables valid_events, offers and local_days; $offers_path, $returning_after_days, and the parent version's
--        $parent_cutoff (may be NULL) and $parent_quarantined_days.
-- Output: each local day that has an event, with the fields of DailyCounts.
WITH first_events AS (
    -- Only events that the parent version trusted make a customer known, so faulty ids never become returning ones.
    SELECT customer_index, min(occurred_at) AS first_occurred_at
    FROM valid_events
    ANTI JOIN (FROM local_days WHERE list_contains($parent_quarantined_days::DATE[], day))
        ON get_quarter_hour(occurred_at) = quarter_hour
    WHERE $parent_cutoff IS NULL OR occurred_at < $parent_cutoff
    GROUP BY ALL
), listed_offers AS (
    SELECT offer_index FROM offers SEMI JOIN read_parquet($offers_path, hive_partitioning = false) USING (offer_id)
)
SELECT
    day,
    count(*) AS event_count,
    count(*) FILTER (outcome_type = 'response') AS response_count,
    count(*) FILTER (occurred_at >= first_occurred_at + days_to_micros($returning_after_days)) AS returning_count,
    count(*) FILTER (offer_index IN (FROM listed_offers)) AS listed_count
FROM valid_events
JOIN local_days ON get_quarter_hour(occurred_at) = quarter_hour
LEFT JOIN first_events USING (customer_index)
GROUP BY day;
