-- Build the distinct exclusions. A NULL offer_id excludes the customer from every offer, and a NULL customer_id
-- excludes the offer for every customer.
-- Input: the table raw_exclusions, from which the skipped rows are deleted; $tenant (may be NULL).
-- Output: the table exclusions; and file_name, row_number, error_code and detail of the first invalid row, if there
--         is one.
DELETE FROM raw_exclusions
WHERE parse_error IN ('empty row', 'repeated header')
   OR tenant <> $tenant
   OR is_code_fence(concat(customer_id, offer_id));

CREATE OR REPLACE TABLE exclusions AS SELECT DISTINCT customer_id, offer_id FROM raw_exclusions;

SELECT
    file_name,
    row_number,
    if(parse_error IS NOT NULL, 'parse_error', 'missing_ids') AS error_code,
    parse_error AS detail
FROM raw_exclusions
WHERE parse_error IS NOT NULL OR (customer_id IS NULL AND offer_id IS NULL)
ORDER BY ALL
LIMIT 1;
