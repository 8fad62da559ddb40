-- Input: valid_events and training_events.
-- Output: one row, with offer_count, response_count and interactions_hash.
WITH training_counts AS (
    SELECT count(DISTINCT offer_index) AS offer_count, count(*) FILTER (outcome_type IN ('response', 'interest')) AS response_count
    FROM training_events
), event_digest AS (
    -- Part of a version's fingerprint, so its format must not change. A sum is independent of row order.
    SELECT count(*) || ':' || coalesce(sum(event_hash), 0) AS interactions_hash FROM valid_events
)
FROM training_counts, event_digest;
