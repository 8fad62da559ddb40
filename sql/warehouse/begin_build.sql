-- Create a warehouse file in DuckDB 1.0's storage format, and start its one transaction.
-- Input: {path}. Output: the attached database, with the schema snapshots.
ATTACH {path} AS warehouse (TYPE duckdb, STORAGE_VERSION 'v1.0.0');
USE warehouse;
CREATE SCHEMA snapshots;
BEGIN;
