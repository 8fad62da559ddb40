-- Remove duplicates, and exclude the events before the lookback window. Duplicates have the same customer, offer and
-- outcome, and the same event id or, without one, the same timestamp.
-- Input: the table valid_events; $has_timestamps and $lookback_start (may be NULL).
-- Output: valid_events without duplicates, and the table excluded_rows.

-- Identical rows can be distinct events if they have no timestamps, or if they include labels or impressions and are
-- dated by whole days. Local midnights fall on quarter hours, at two UTC times of day at most (daylight saving time).
SET VARIABLE allow_repeated_rows = (
    SELECT NOT $has_timestamps OR (
        bool_or(outcome_type IN ('miss', 'exposure'))
        AND bool_and(occurred_at % minutes_to_micros(15) = 0)
        AND count(DISTINCT occurred_at % days_to_micros(1)) FILTER (occurred_at % minutes_to_micros(15) = 0) <= 2
    )
    FROM valid_events
);

CREATE MACRO hash_duplicate_key(customer_index, offer_index, outcome_hash, event_id_hash, occurred_at) AS
    hash(customer_index, offer_index, outcome_hash, coalesce(event_id_hash, hash(occurred_at)));

CREATE TABLE excluded_rows AS
SELECT row_id, 'duplicate' AS reason
FROM valid_events
WHERE (event_id_hash IS NOT NULL OR NOT getvariable('allow_repeated_rows'))
  -- This prefilter limits the window function to the keys that repeat.
  AND hash_duplicate_key(customer_index, offer_index, outcome_hash, event_id_hash, occurred_at) IN (
      SELECT hash_duplicate_key(customer_index, offer_index, outcome_hash, event_id_hash, occurred_at)
      FROM valid_events
      GROUP BY ALL
      HAVING count(*) > 1
  )
QUALIFY row_number() OVER (
    PARTITION BY customer_index, offer_index, outcome_hash, coalesce(event_id_hash, hash(occurred_at))
    ORDER BY occurred_at, row_id
) > 1;

DELETE FROM valid_events WHERE row_id IN (SELECT row_id FROM excluded_rows);

INSERT INTO excluded_rows SELECT row_id, 'before the lookback' FROM valid_events WHERE occurred_at < $lookback_start;
