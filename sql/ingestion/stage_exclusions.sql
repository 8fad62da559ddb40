-- The file's checksum is part of a version's fingerprint, so its columns, order and writer options must not change.
-- Input: the tables exclusions and erased_customers; $path.
-- Output: a Parquet file at $path; and its row count.
COPY (FROM exclusions ANTI JOIN erased_customers USING (customer_id) ORDER BY ALL) TO $path (FORMAT parquet);
