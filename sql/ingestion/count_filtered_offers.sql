-- Input: the table raw_offers. Output: one row, with row_count and filtered_count.
SELECT count(*) AS row_count, count(*) FILTER (is_filtered_out) AS filtered_count FROM raw_offers;
