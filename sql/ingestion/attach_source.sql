-- Attach a DuckDB file read-only, as the database `source`.
-- Input: template parameter path (a quoted literal).
-- Output: one row for each of its tables and views, with the schema name and the table name.
ATTACH {path} AS source (READ_ONLY, TYPE duckdb);

SELECT table_schema, table_name
FROM information_schema.tables
WHERE table_catalog = 'source'
ORDER BY ALL;
