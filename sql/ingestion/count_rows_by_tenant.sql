-- Input: template parameters table (a raw table) and predicate, with its bound parameters.
-- Output: tenant and row_count of the ten largest tenants.
SELECT tenant, count(*) AS row_count
FROM {table}
WHERE tenant IS NOT NULL AND parse_error IS NULL AND {predicate}
GROUP BY tenant
ORDER BY row_count DESC, tenant
LIMIT 10;
