-- Input: the table history; $tenant.
-- Output: one row, with whether the history has any non-empty row, and whether it has a row of $tenant.
SELECT
    EXISTS (FROM history WHERE parse_error IS DISTINCT FROM 'empty row') AS has_rows,
    EXISTS (FROM history WHERE tenant = $tenant) AS has_tenant_rows;
