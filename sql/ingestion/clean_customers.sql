-- Build the customers, with one row for each.
-- Input: the table raw_customers, from which the skipped rows are deleted; $tenant (may be NULL), $anonymous_ids and
--        $max_id_length.
-- Output: the table customers; the table attribute_dates, empty; and file_name, row_number, error_code and detail of
--         the first invalid row, if there is one. The detail is never a cell's value.
DELETE FROM raw_customers
WHERE parse_error IN ('empty row', 'repeated header')
   OR tenant <> $tenant
   OR list_contains($anonymous_ids::VARCHAR[], customer_id)
   OR is_code_fence(coalesce(customer_id, attributes[1]."value"))
   OR (is_total_label(customer_id) AND row_number = (SELECT max(row_number) FROM raw_customers));

CREATE OR REPLACE TABLE customers AS SELECT DISTINCT ON (customer_id) customer_id, attributes FROM raw_customers;

CREATE OR REPLACE TABLE attribute_dates (attribute_name VARCHAR, value VARCHAR, micros BIGINT);

WITH hashed_rows AS (
    -- Files may differ in the order of their columns.
    SELECT file_name, row_number, parse_error, customer_id, hash(list_sort(attributes)) AS attributes_hash
    FROM raw_customers
), checked_rows AS (
    SELECT
        *,
        first(row_number) OVER same_customer AS first_row_number,
        CASE
            WHEN parse_error IS NOT NULL THEN 'parse_error'
            WHEN customer_id IS NULL THEN 'missing_customer_id'
            WHEN length(customer_id) > $max_id_length THEN 'long_customer_id'
            WHEN attributes_hash <> first(attributes_hash) OVER same_customer THEN 'duplicate_customer_id'
        END AS error_code
    FROM hashed_rows
    WINDOW same_customer AS (PARTITION BY customer_id ORDER BY file_name, row_number)
)
SELECT file_name, row_number, error_code, coalesce(parse_error, first_row_number::VARCHAR) AS detail
FROM checked_rows
WHERE error_code IS NOT NULL
ORDER BY ALL
LIMIT 1;
