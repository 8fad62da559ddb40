-- The fragment query of a DuckDB table or a registered Arrow stream.
-- Input: template parameters table and columns.
-- Output: file_path (empty), row_number, parse_error and the columns.
SELECT '' AS file_path, row_number() OVER () AS row_number, NULL::VARCHAR AS parse_error {columns}
FROM {table}
