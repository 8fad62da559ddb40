-- An impression and a response or refusal that follows it within the attribution window are one interaction.
-- A later response also replaces the impression, but keeps its own date. A later refusal does not replace it.
-- Any other impression is a negative once its window has closed.
-- An outcome on a quarantined day answers no impression.
-- Input: valid_events and quarantined_quarter_hours; $attribution_window, $cutoff and $lookback_start (may be NULL).
-- Output: new rows in excluded_rows, and the tables impressions, outcomes and attributed_outcomes.
CREATE TABLE impressions AS
SELECT row_id, customer_index, offer_index, coalesce(occurred_at, 0) AS occurred_at
FROM valid_events
WHERE outcome_type = 'exposure' AND (valid_events.occurred_at < $lookback_start) IS NOT TRUE;

SET VARIABLE has_impressions = (SELECT count(*) > 0 FROM impressions);

CREATE TABLE outcomes AS
SELECT row_id, customer_index, offer_index, coalesce(occurred_at, 0) AS occurred_at, outcome_type
FROM valid_events
ANTI JOIN quarantined_quarter_hours ON get_quarter_hour(valid_events.occurred_at) = quarter_hour
WHERE getvariable('has_impressions') AND outcome_type IN ('response', 'refusal');

INSERT INTO excluded_rows
WITH latest_responses AS (
    SELECT customer_index, offer_index, max(occurred_at) AS responded_at
    FROM outcomes
    WHERE outcome_type = 'response'
    GROUP BY ALL
), impression_windows AS (
    SELECT
        impressions.row_id,
        responded_at >= impressions.occurred_at
            OR outcomes.occurred_at <= impressions.occurred_at + $attribution_window AS has_outcome,
        impressions.occurred_at + $attribution_window > $cutoff AS is_window_open
    FROM impressions
    LEFT JOIN latest_responses USING (customer_index, offer_index)
    ASOF LEFT JOIN outcomes
      ON impressions.customer_index = outcomes.customer_index
     AND impressions.offer_index = outcomes.offer_index
     AND impressions.occurred_at <= outcomes.occurred_at
)
SELECT row_id, if(has_outcome, 'impression that was answered', 'impression still waiting')
FROM impression_windows
WHERE has_outcome OR is_window_open;

-- A response within the window is dated by its impression. An unbiased response rate takes one sample from each
-- closed window.
CREATE TABLE attributed_outcomes AS
WITH outcome_windows AS (
    SELECT
        outcomes.*,
        if(
            outcomes.occurred_at <= impressions.occurred_at + $attribution_window,
            impressions.occurred_at,
            outcomes.occurred_at
        ) AS window_start
    FROM outcomes
    ASOF LEFT JOIN impressions
      ON impressions.customer_index = outcomes.customer_index
     AND impressions.offer_index = outcomes.offer_index
     AND outcomes.occurred_at >= impressions.occurred_at
)
SELECT
    row_id,
    if(outcome_type = 'response', window_start, occurred_at) AS attributed_at,
    window_start + $attribution_window <= $cutoff
        AND row_number() OVER (
            PARTITION BY customer_index, offer_index, window_start ORDER BY outcome_type, occurred_at
        ) = 1 AS is_rate_sample
FROM outcome_windows;
