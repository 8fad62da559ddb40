-- Runs in PostgreSQL.
-- Input: none.
-- Output: one row for each column of every table, view, materialized view, foreign table and partitioned table.
--         duckdb_type is NULL for an array, a composite type or JSON.
SELECT
    namespace.nspname::text AS schema_name,
    relation.relname::text AS table_name,
    attribute.attname::text AS column_name,
    CASE
        WHEN attribute.atttypid = 'timestamptz'::regtype THEN 'TIMESTAMP WITH TIME ZONE'
        WHEN attribute.atttypid = 'timestamp'::regtype THEN 'TIMESTAMP'
        WHEN attribute.atttypid = 'date'::regtype THEN 'DATE'
        WHEN column_type.typcategory NOT IN ('A', 'C') AND column_type.typname NOT IN ('json', 'jsonb') THEN 'VARCHAR'
    END AS duckdb_type,
    has_column_privilege(relation.oid, attribute.attnum, 'SELECT') AS is_granted
FROM pg_class AS relation
JOIN pg_namespace AS namespace ON namespace.oid = relation.relnamespace
JOIN pg_attribute AS attribute
  ON attribute.attrelid = relation.oid AND attribute.attnum > 0 AND NOT attribute.attisdropped
JOIN pg_type AS column_type ON column_type.oid = attribute.atttypid
WHERE relation.relkind IN ('r', 'v', 'm', 'f', 'p') AND namespace.nspname NOT IN ('pg_catalog', 'information_schema')
ORDER BY schema_name, table_name, attribute.attnum
