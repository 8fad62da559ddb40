-- Give each row its outcome type, and a reason if it is not a valid event.
-- Input: the views staged_history and outcome_types; $offers_path, $has_timestamps, $has_outcomes and $max_id_length.
-- Output: the view classified_rows, and the tables customers, offers and valid_events.

-- These values match OutcomeType.
CREATE TYPE outcome_type_enum AS ENUM ('response', 'refusal', 'miss', 'exposure', 'ignore', 'interest');

-- A view cannot contain a bound parameter.
SET VARIABLE has_timestamps = $has_timestamps;
SET VARIABLE has_outcomes = $has_outcomes;
SET VARIABLE max_id_length = $max_id_length;

CREATE VIEW classified_rows AS
WITH labelled_rows AS (
    SELECT
        staged_history.*,
        normalized_outcome,
        is_opt_out,
        is_intent IS TRUE AS is_intent,
        if(getvariable('has_outcomes'), outcome_types.outcome_type, 'response')::outcome_type_enum AS outcome_type,
        if(getvariable('has_outcomes'), outcome_types.hashed_type, 'response')::outcome_type_enum AS hashed_type
    FROM staged_history
    LEFT JOIN outcome_types USING (outcome)
), typed_rows AS (
    -- A low rating turns a response into a refusal. No normalized outcome value has an underscore.
    SELECT * REPLACE (
        (is_low_rating AND outcome_type = 'response') IS TRUE AS is_low_rating,
        if(is_low_rating AND outcome_type = 'response', 'low_rating', normalized_outcome) AS normalized_outcome,
        if(is_low_rating AND outcome_type = 'response', 'refusal', outcome_type)::outcome_type_enum AS outcome_type,
        if(is_low_rating AND outcome_type = 'response', 'refusal', hashed_type)::outcome_type_enum AS hashed_type
    )
    FROM labelled_rows
)
SELECT *, CASE
    WHEN exclusion_reason IS NOT NULL THEN exclusion_reason
    WHEN is_filtered_out THEN 'filtered out'
    WHEN is_opt_out AND customer_id IS NOT NULL AND offer_id IS NULL THEN 'opt-out with no offer'
    WHEN outcome_type = 'ignore' THEN 'ignored outcome'
    WHEN offer_id IS NULL THEN 'empty id'
    WHEN greatest(length(customer_id), length(offer_id)) > getvariable('max_id_length') THEN 'id too long'
    WHEN getvariable('has_timestamps') AND occurred_at IS NULL THEN 'unreadable time'
    WHEN outcome_type IS NULL THEN if(outcome IS NULL, 'empty outcome', 'unknown outcome')
    WHEN customer_id IS NULL THEN 'anonymous customer'
    WHEN is_return AND outcome_type = 'response' THEN 'return'
END AS reason
FROM typed_rows;

-- An index is the id's rank in this run. id_hash is the same in every run.
CREATE TABLE customers AS
SELECT
    customer_id,
    (row_number() OVER (ORDER BY customer_id) - 1)::INTEGER AS customer_index,
    md5_number_lower(customer_id) AS id_hash
FROM (SELECT DISTINCT customer_id FROM classified_rows WHERE reason IS NULL);

CREATE TABLE offers AS
SELECT
    offer_id,
    (row_number() OVER (ORDER BY offer_id) - 1)::INTEGER AS offer_index,
    md5_number_lower(offer_id) AS id_hash
FROM (
    SELECT offer_id FROM classified_rows WHERE reason IS NULL
    UNION
    SELECT offer_id FROM read_parquet($offers_path, hive_partitioning = false)
);

CREATE TABLE valid_events AS
SELECT
    row_id,
    customer_index,
    offer_index,
    occurred_at,
    outcome_type,
    is_low_rating,
    is_intent,
    hash(normalized_outcome) AS outcome_hash,
    CASE WHEN event_id IS NOT NULL THEN hash(event_id) END AS event_id_hash,
    -- Persisted in the event sample and summed into the fingerprint, so its inputs must not change.
    md5_number_lower(concat_ws(chr(31), customer_id, offer_id, occurred_at, hashed_type)) AS event_hash
FROM classified_rows
JOIN customers USING (customer_id)
JOIN offers USING (offer_id)
WHERE reason IS NULL;
