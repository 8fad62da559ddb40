-- Input: the table history; $tenant (may be NULL).
-- Output: the view selected_rows, with the parsed rows that match source.tenant and source.filter.
SET VARIABLE selected_tenant = $tenant::VARCHAR;  -- a view cannot contain a bound parameter

CREATE OR REPLACE TEMP VIEW selected_rows AS
FROM history
WHERE parse_error IS NULL
  AND NOT is_filtered_out
  AND (getvariable('selected_tenant') IS NULL OR tenant = getvariable('selected_tenant'));
