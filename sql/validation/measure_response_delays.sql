-- Measure the delay from an impression to the first response that follows it, before the pair's next impression.
-- Input: valid_events, with customer_index, offer_index, occurred_at and outcome_type; $lookback_start (may be NULL),
--        $attribution_window, $delay_quantile and $span_quantile. Times and durations are in microseconds.
-- Output: one row, with response_count, late_response_count, quantile_delay and history_span, or none without responses.
WITH dated_events AS NOT MATERIALIZED (
    SELECT customer_index, offer_index, occurred_at, outcome_type
    FROM valid_events
    WHERE occurred_at >= coalesce($lookback_start, occurred_at)
), delays AS (
    SELECT min(responses.occurred_at) - impression_events.occurred_at AS delay
    FROM (FROM dated_events WHERE outcome_type = 'response') AS responses
    ASOF JOIN (FROM dated_events WHERE outcome_type = 'exposure') AS impression_events
      ON responses.customer_index = impression_events.customer_index
     AND responses.offer_index = impression_events.offer_index
     AND responses.occurred_at >= impression_events.occurred_at
    GROUP BY impression_events.customer_index, impression_events.offer_index, impression_events.occurred_at
)
SELECT
    count(*) AS response_count,
    count(*) FILTER (delay > $attribution_window) AS late_response_count,
    quantile_disc(delay, $delay_quantile) AS quantile_delay,
    (SELECT quantile_disc(occurred_at, 1 - $span_quantile) - quantile_disc(occurred_at, $span_quantile) FROM dated_events)
        AS history_span
FROM delays
HAVING count(*) > 0;
