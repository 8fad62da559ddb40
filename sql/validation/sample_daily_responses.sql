-- Input: the tables valid_events, customers, offers and local_days; $days, $max_daily_count, $parent_cutoff and
--        $min_offer_age_days.
-- Output: day, customer_id and offer_id of a uniform sample of the responses on each of $days, with one at most for
--         each customer and day.
WITH established_offers AS (
    SELECT offer_index
    FROM valid_events
    GROUP BY ALL
    HAVING min(occurred_at) + days_to_micros($min_offer_age_days) <= $parent_cutoff
), customer_responses AS (
    SELECT day, customer_index, arg_min(offer_index, event_hash) AS offer_index
    FROM valid_events
    JOIN (FROM local_days WHERE list_contains($days::DATE[], day)) ON get_quarter_hour(occurred_at) = quarter_hour
    SEMI JOIN established_offers USING (offer_index)
    WHERE outcome_type = 'response'
    GROUP BY ALL
)
SELECT day, customer_id, offer_id
FROM customer_responses
JOIN customers USING (customer_index)
JOIN offers USING (offer_index)
QUALIFY row_number() OVER (PARTITION BY day ORDER BY customers.id_hash) <= $max_daily_count
ORDER BY day, customer_id;
