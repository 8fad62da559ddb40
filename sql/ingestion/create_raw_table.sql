-- Create the table that the fragments of one source are inserted into.
-- Input: template parameters table and role_columns (the column definitions of the roles and the filters).
-- Output: the empty table.
CREATE OR REPLACE TABLE {table} (
    file_name VARCHAR,
    row_number BIGINT,        -- within the file, from 1
    parse_error VARCHAR,      -- a RowReason, or NULL if the row was parsed
    is_filtered_out BOOLEAN,  -- by source.filter
    attributes STRUCT("column" VARCHAR, "value" VARCHAR)[],
    sample_key DOUBLE,        -- from 0 to 1, in the rows whose attributes were kept for the value profile
    {role_columns}
);
