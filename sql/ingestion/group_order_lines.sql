-- Group the rows into orders: the lines with one tenant, customer and time.
-- Input: the table history; template parameter match_column (a filter's column in that table).
-- Output: the table orders, with those of several lines; and one row with the fraction of them that have exactly one
--         filled cell, and the number of empty cells whose order has a filled one.
CREATE OR REPLACE TEMP TABLE orders AS
SELECT
    tenant,
    customer_id,
    occurred_at,
    count(*) AS line_count,
    count({match_column}) AS filled_count,
    bool_and({match_column}) AS is_match
FROM history
WHERE parse_error IS NULL AND occurred_at IS NOT NULL
GROUP BY ALL
HAVING count(*) > 1;

SELECT coalesce(avg((filled_count = 1)::INTEGER), 0), coalesce(sum(line_count - filled_count) FILTER (filled_count > 0), 0)
FROM orders;
