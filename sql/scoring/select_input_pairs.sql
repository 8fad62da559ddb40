-- Input: the raw table raw_pairs.
-- Output: customer_id, offer_id and is_valid of each data row, in the order of the input.
SELECT customer_id, offer_id, parse_error IS NULL AND customer_id IS NOT NULL AND offer_id IS NOT NULL AS is_valid
FROM raw_pairs
WHERE parse_error IS NULL OR parse_error NOT IN ('empty row', 'repeated header')
ORDER BY file_name, row_number;
