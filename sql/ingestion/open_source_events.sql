-- Present the parsed rows as validation/measure_response_delays.sql reads them, for `ncf init`.
-- Input: the table history and the view outcome_types.
-- Output: the view valid_events. Hashes stand in for the indices, and keep each tenant's customers apart.
CREATE TEMPORARY VIEW valid_events AS
SELECT hash(tenant, customer_id) AS customer_index, hash(offer_id) AS offer_index, occurred_at, outcome_type
FROM history
JOIN outcome_types USING (outcome)
WHERE parse_error IS NULL AND customer_id IS NOT NULL AND offer_id IS NOT NULL AND outcome_type IS NOT NULL;
