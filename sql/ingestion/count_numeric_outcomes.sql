-- Input: the view selected_rows; $cutoff (may be NULL).
-- Output: each outcome value that starts with a digit, with its fraction of the rows.
SELECT outcome, count(*) / sum(count(*)) OVER () AS row_fraction
FROM selected_rows
WHERE outcome IS NOT NULL AND (occurred_at >= $cutoff) IS NOT TRUE
GROUP BY outcome
QUALIFY regexp_matches(outcome, '^[0-9]');
