-- Count the rows of the most frequent customer ids, in a hash sample.
-- Input: the view selected_rows and the variable history_row_count; $cutoff (may be NULL), $sample_row_count and $limit.
-- Output: the fields of CustomerActivity for each of those ids, most frequent first.
WITH sampled_rows AS MATERIALIZED (
    SELECT customer_id, occurred_at // 86400000000 AS day_number
    FROM selected_rows
    WHERE hash(customer_id, offer_id, occurred_at)::DOUBLE
          <= 2 ** 64 * $sample_row_count / getvariable('history_row_count')
      AND (occurred_at >= $cutoff) IS NOT TRUE
      AND customer_id IS NOT NULL
)
SELECT
    customer_id,
    count(*) AS row_count,
    count(*) / (SELECT count(*) FROM sampled_rows) AS row_fraction,
    count(DISTINCT day_number) AS day_count,
    count(DISTINCT day_number) / (SELECT greatest(count(DISTINCT day_number), 1) FROM sampled_rows) AS day_fraction
FROM sampled_rows
GROUP BY customer_id
ORDER BY row_count DESC, customer_id
LIMIT $limit;
