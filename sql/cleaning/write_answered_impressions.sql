-- Write the impressions that would be negatives but for a response with a later date. A model that must not see that
-- response is trained on them, since their absence would reveal it.
-- Input: the tables impressions, outcomes, attributed_outcomes, quarantined_quarter_hours, excessive_weeks,
--        active_customers and active_offers; $attribution_window, $cutoff and $answered_impressions_path.
-- Output: a Parquet file at $answered_impressions_path, with customer, offer, day and response_day.
COPY (
    WITH responses AS (
        FROM outcomes JOIN attributed_outcomes USING (row_id) WHERE outcome_type = 'response'
    ), answered_impressions AS (
        SELECT impressions.*, responses.attributed_at
        FROM impressions
        ASOF JOIN responses
          ON impressions.customer_index = responses.customer_index
         AND impressions.offer_index = responses.offer_index
         AND impressions.occurred_at <= responses.occurred_at
    )
    SELECT
        active_customers.output_index AS customer,
        active_offers.output_index AS offer,
        occurred_at / days_to_micros(1)::DOUBLE AS day,
        attributed_at / days_to_micros(1)::DOUBLE AS response_day
    FROM answered_impressions
    JOIN active_customers USING (customer_index)
    JOIN active_offers USING (offer_index)
    ANTI JOIN quarantined_quarter_hours ON get_quarter_hour(occurred_at) = quarter_hour
    WHERE attributed_at > occurred_at
      AND occurred_at + $attribution_window <= $cutoff
      AND customer_index NOT IN (SELECT customer_index FROM excessive_weeks)
) TO $answered_impressions_path (FORMAT parquet);
