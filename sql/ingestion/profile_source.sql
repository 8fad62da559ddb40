-- Summarize the parsed rows for `ncf init`.
-- Input: the table history.
-- Output: one row. A histogram is NULL if its column has no values.
SELECT
    count(*) AS row_count,
    count(DISTINCT customer_id) AS customer_count,
    count(DISTINCT offer_id) AS offer_count,
    count(*) FILTER (occurred_at IS NULL) AS undated_row_count,
    histogram(outcome) AS row_counts_by_outcome,
    histogram(tenant) AS row_counts_by_tenant
FROM history
WHERE parse_error IS NULL;
