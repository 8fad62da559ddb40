-- The file's checksum is part of a version's fingerprint, so its columns, order and writer options must not change.
-- Input: the table offers; $path.
-- Output: a Parquet file at $path; and its row count.
COPY (FROM offers ORDER BY offer_id, starts_at, ends_at) TO $path (FORMAT parquet);
