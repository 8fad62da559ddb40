-- The fragment query of Parquet files with one schema.
-- Input: $paths; template parameter columns.
-- Output: file_path, row_number, parse_error and the columns.
SELECT
    "ncf:file_path" AS file_path,  -- a name that does not collide with a source column
    file_row_number + 1 AS row_number,
    NULL::VARCHAR AS parse_error
    {columns}
FROM read_parquet($paths, filename = 'ncf:file_path', hive_partitioning = false)
