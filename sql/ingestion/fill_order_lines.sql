-- Give the lines with an empty cell their order's result for one filter.
-- Input: the tables history and orders; template parameters match_column (that filter's column in history) and
--        matches_filters (the conjunction of every filter's column).
-- Output: the updated table history.
UPDATE history
SET {match_column} = orders.is_match
FROM orders
WHERE history.{match_column} IS NULL
  AND history.occurred_at = orders.occurred_at
  AND history.customer_id IS NOT DISTINCT FROM orders.customer_id
  AND history.tenant IS NOT DISTINCT FROM orders.tenant;

UPDATE history SET is_filtered_out = false WHERE is_filtered_out AND {matches_filters};
