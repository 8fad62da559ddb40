-- Write the latest refusal and the latest response of each pair that was refused, in this history or an earlier one.
-- Input: the view classified_rows; the table stored_refusals; $refusals_path.
-- Output: a Parquet file at $refusals_path, with one row for each pair and normalized refusal outcome.
CREATE TABLE refusals AS
SELECT customer_id, offer_id, normalized_outcome AS outcome, coalesce(max(occurred_at), 0) AS refused_at
FROM classified_rows
WHERE reason IS NULL AND outcome_type = 'refusal'
GROUP BY ALL
UNION
SELECT customer_id, offer_id, outcome, refused_at FROM stored_refusals;

SET VARIABLE has_refusals = (SELECT count(*) > 0 FROM refusals);

COPY (
    WITH responses AS (
        SELECT customer_id, offer_id, coalesce(max(occurred_at), 0) AS responded_at
        FROM classified_rows SEMI JOIN refusals USING (customer_id, offer_id)
        WHERE getvariable('has_refusals') AND reason IS NULL AND outcome_type = 'response'
        GROUP BY ALL
    )
    FROM refusals LEFT JOIN responses USING (customer_id, offer_id)
) TO $refusals_path (FORMAT parquet);
