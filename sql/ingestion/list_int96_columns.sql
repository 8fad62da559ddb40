-- Input: $path of one Parquet file.
-- Output: the name of each column or struct member that is stored as INT96.
SELECT name FROM parquet_schema($path) WHERE type = 'INT96';
