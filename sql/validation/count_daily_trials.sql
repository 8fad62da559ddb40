-- Count the events whose attribution window has closed. A response is dated by its impression, and a late one is omitted.
-- Input: the tables valid_events and local_days; $attribution_window and $cutoff.
-- Output: each local day that has such an event, with event_count and response_count.
WITH dated_events AS (
    SELECT coalesce(impressions.occurred_at, responses.occurred_at) AS window_start, true AS is_response
    FROM (FROM valid_events WHERE outcome_type = 'response') AS responses
    ASOF LEFT JOIN (FROM valid_events WHERE outcome_type = 'exposure') AS impressions
      ON impressions.customer_index = responses.customer_index
     AND impressions.offer_index = responses.offer_index
     AND responses.occurred_at >= impressions.occurred_at
    WHERE responses.occurred_at <= window_start + $attribution_window
    UNION ALL
    SELECT occurred_at, false FROM valid_events WHERE outcome_type <> 'response'
)
SELECT day, count(*) AS event_count, count(*) FILTER (is_response) AS response_count
FROM dated_events
JOIN local_days ON get_quarter_hour(window_start) = quarter_hour
WHERE window_start + $attribution_window <= $cutoff
GROUP BY day;
