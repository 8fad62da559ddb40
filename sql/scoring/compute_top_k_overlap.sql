-- Inputs: two offer_scores files, $current_path and $parent_path.
-- Output: the fraction of the current top-10 pairs that are in the parent's top 10, over the customers in both.
WITH current_lists AS (
    SELECT customer_id, offer_id FROM read_parquet($current_path, hive_partitioning = false) WHERE rank <= 10
),
parent_lists AS (
    SELECT customer_id, offer_id, rank FROM read_parquet($parent_path, hive_partitioning = false) WHERE rank <= 10
)
SELECT count(parent_lists.rank) / nullif(count(*), 0)
FROM current_lists LEFT JOIN parent_lists USING (customer_id, offer_id)
WHERE customer_id IN (SELECT customer_id FROM parent_lists WHERE rank = 1);
