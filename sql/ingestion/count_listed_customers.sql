-- Input: the table customers; the view selected_rows; $anonymous_ids.
-- Output: one row, with the numbers of customers in the table, in the history, and in both.
WITH history_customers AS (
    SELECT DISTINCT customer_id FROM selected_rows WHERE NOT list_contains($anonymous_ids::VARCHAR[], customer_id)
)
SELECT
    (SELECT count(*) FROM customers),
    (SELECT count(*) FROM history_customers),
    (SELECT count(*) FROM history_customers SEMI JOIN customers USING (customer_id));
