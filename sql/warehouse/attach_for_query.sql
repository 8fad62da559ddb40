-- Input: {path}. Output: the warehouse as the default database. The schema snapshots resolves to one in memory.
ATTACH {path} AS warehouse (TYPE duckdb, READ_ONLY);
CREATE SCHEMA memory.snapshots;
SET search_path = 'warehouse.main,memory.snapshots';
