-- Write the cleaned tables. Except for the interactions, their column names, types, order and writer options are part
-- of the store format, so each COPY aliases its columns to the stored names.
-- Input: classified_rows, valid_events, training_events, excluded_rows, attributed_outcomes, quarantined_quarter_hours,
--        customers and offers; $offers_path, $customer_attributes_path, $lookback_start (may be NULL),
--        $invalid_reasons, $event_sample_size and the output paths.
-- Output: Parquet files at $customers_path, $offer_ids_path, $interactions_path, $withheld_responses_path,
--         $rejected_rows_path, $opt_outs_path and $event_sample_path.

-- Keep the customers and offers that have an event in the lookback window or are in a reference table, and reindex.
-- A customer without any valid event has no customer_index.
CREATE TABLE active_customers AS
WITH active_ids AS (
    SELECT customer_id
    FROM customers
    SEMI JOIN (
        SELECT DISTINCT customer_index FROM valid_events WHERE $lookback_start IS NULL OR occurred_at >= $lookback_start
    ) USING (customer_index)
    UNION
    SELECT customer_id FROM read_parquet($customer_attributes_path, hive_partitioning = false)
)
SELECT
    customer_id,
    md5_number_lower(customer_id) AS id_hash,
    customer_index,
    (row_number() OVER (ORDER BY customer_id) - 1)::INTEGER AS output_index
FROM active_ids
LEFT JOIN customers USING (customer_id);

CREATE TABLE active_offers AS
SELECT offer_id, id_hash, offer_index, (row_number() OVER (ORDER BY offer_index) - 1)::INTEGER AS output_index
FROM offers
WHERE $lookback_start IS NULL
   OR offer_index IN (SELECT offer_index FROM valid_events WHERE occurred_at >= $lookback_start)
   OR offer_id IN (SELECT offer_id FROM read_parquet($offers_path, hive_partitioning = false));

COPY (
    SELECT customer_id, id_hash AS key FROM active_customers ORDER BY output_index
) TO $customers_path (FORMAT parquet);

COPY (
    SELECT offer_id, id_hash AS key FROM active_offers ORDER BY output_index
) TO $offer_ids_path (FORMAT parquet);

COPY (
    SELECT
        active_customers.output_index AS customer,
        active_offers.output_index AS offer,
        coalesce(attributed_at, occurred_at, 0) / days_to_micros(1)::DOUBLE AS day,
        outcome_type = 'response' AS is_response,
        outcome_type = 'refusal' AS is_refusal,
        coalesce(is_rate_sample, outcome_type <> 'interest') AS is_trial,
        outcome_type = 'interest' AS is_interest,
        is_intent
    FROM training_events
    JOIN active_customers USING (customer_index)
    JOIN active_offers USING (offer_index)
    LEFT JOIN attributed_outcomes USING (row_id)
    ORDER BY customer, day, offer, is_response, is_refusal, is_trial, is_interest, is_intent
) TO $interactions_path (FORMAT parquet, COMPRESSION uncompressed);

COPY (
    SELECT active_customers.output_index AS customer, active_offers.output_index AS offer
    FROM valid_events
    SEMI JOIN (FROM excluded_rows WHERE reason IN ('quarantined day', 'over the customer limit')) USING (row_id)
    JOIN active_customers USING (customer_index)
    JOIN active_offers USING (offer_index)
    WHERE outcome_type = 'response'
) TO $withheld_responses_path (FORMAT parquet);

CREATE MACRO truncate_cell(text) AS left(text, 300);

COPY (
    SELECT
        reason,
        file_name AS file,
        row_number,
        truncate_cell(customer_id) AS customer_id,
        truncate_cell(offer_id) AS offer_id,
        truncate_cell(coalesce(occurred_at_text, make_timestamptz(occurred_at)::VARCHAR)) AS occurred_at,
        truncate_cell(outcome) AS outcome
    FROM classified_rows
    WHERE list_contains($invalid_reasons, reason)
    ORDER BY file_name, row_number
) TO $rejected_rows_path (FORMAT parquet);

-- An opt-out applies even if its row is filtered out, before the lookback window, or otherwise unused.
COPY (
    SELECT customer_id, normalized_outcome AS word, coalesce(min(occurred_at), 0) AS since
    FROM classified_rows
    WHERE is_opt_out AND customer_id IS NOT NULL
    GROUP BY ALL
    ORDER BY ALL
) TO $opt_outs_path (FORMAT parquet);

-- The events with the smallest hashes are a uniform sample, which a later run uses to detect a changed history.
-- It omits the quarantined days, whose correction is expected.
COPY (
    SELECT customer_id, occurred_at AS "at", event_hash AS mark
    FROM (
        FROM valid_events
        ANTI JOIN quarantined_quarter_hours ON get_quarter_hour(occurred_at) = quarter_hour
        ORDER BY event_hash
        LIMIT $event_sample_size
    )
    JOIN customers USING (customer_index)
    ORDER BY event_hash
) TO $event_sample_path (FORMAT parquet);
