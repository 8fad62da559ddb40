-- Runs in PostgreSQL.
-- Input: template parameters columns, table and predicate.
-- Output: the columns of the matching rows.
SELECT {columns} FROM {table} WHERE {predicate}
