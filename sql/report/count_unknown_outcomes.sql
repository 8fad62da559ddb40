-- Inputs: the warehouse; $path, a rejected_rows file; $reason and $limit.
-- Output: the most frequent unknown outcome values with their row counts, without those that are a customer's id.
WITH rejected AS (FROM read_parquet($path, hive_partitioning = false))
SELECT outcome, count(*) AS row_count
FROM rejected
WHERE reason = $reason
  AND outcome NOT IN (SELECT customer_id FROM customer_embeddings)
  AND outcome NOT IN (SELECT customer_id FROM rejected WHERE customer_id IS NOT NULL)
GROUP BY outcome
ORDER BY row_count DESC, outcome
LIMIT $limit;
