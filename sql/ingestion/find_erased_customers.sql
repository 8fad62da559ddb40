-- Input: the tables history, customers and exclusions; the view erased_customer_hashes; $salt; and
--        $has_erased_customers, which skips the scans when it is false.
-- Output: the table erased_customers, with the ids whose salted hash is listed.
CREATE OR REPLACE TEMP TABLE erased_customers AS
SELECT customer_id
FROM (
    SELECT customer_id FROM history WHERE $has_erased_customers
    UNION
    SELECT customer_id FROM customers WHERE $has_erased_customers
    UNION
    SELECT customer_id FROM exclusions WHERE $has_erased_customers
)
WHERE sha256($salt || customer_id) IN (FROM erased_customer_hashes);
