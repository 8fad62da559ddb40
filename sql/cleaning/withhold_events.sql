-- Withhold from training the events of the quarantined days, and most of a week's events of a customer who has far
-- more than other customers.
-- Input: the tables valid_events, excluded_rows, attributed_outcomes and quarantined_quarter_hours; the fields of
--        CustomerLimit.
-- Output: new rows in excluded_rows, the view training_events, and the table excessive_weeks.
CREATE VIEW training_events AS FROM valid_events ANTI JOIN excluded_rows USING (row_id);

-- A later response to a quarantined impression would be a positive without that day's negatives.
INSERT INTO excluded_rows
SELECT row_id, 'quarantined day'
FROM training_events
LEFT JOIN attributed_outcomes USING (row_id)
WHERE get_quarter_hour(occurred_at) IN (FROM quarantined_quarter_hours)
   OR get_quarter_hour(attributed_at) IN (FROM quarantined_quarter_hours);

CREATE MACRO get_week(micros) AS coalesce(micros, 0) // days_to_micros(7);

CREATE TABLE excessive_weeks AS
WITH customer_weeks AS MATERIALIZED (
    SELECT customer_index, get_week(occurred_at) AS week, count(*) AS event_count FROM training_events GROUP BY ALL
), week_totals AS (
    SELECT week, sum(event_count)::BIGINT AS week_event_count FROM customer_weeks GROUP BY ALL
), limits AS (
    SELECT
        quantile_disc(event_count, $active_quantile) AS active_count,
        greatest($min_weekly_limit, $active_count_multiplier * active_count) AS weekly_limit
    FROM customer_weeks
)
SELECT
    customer_index,
    week,
    event_count,
    week_event_count,
    least(
        weekly_limit, greatest($min_retained_count, active_count, $retained_fraction * (week_event_count - event_count))
    ) AS retained_count
FROM customer_weeks JOIN week_totals USING (week), limits
WHERE event_count > weekly_limit;

INSERT INTO excluded_rows
SELECT row_id, 'over the customer limit'
FROM training_events
JOIN excessive_weeks
  ON training_events.customer_index = excessive_weeks.customer_index AND get_week(occurred_at) = week
LEFT JOIN attributed_outcomes USING (row_id)
QUALIFY row_number() OVER (
    PARTITION BY excessive_weeks.customer_index, week ORDER BY event_hash, is_rate_sample DESC
) > retained_count;
