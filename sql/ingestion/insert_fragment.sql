-- Insert one fragment of any source into a raw table. ingestion/projection.py builds the template parameters.
-- A macro evaluates its argument at every reference, so text and what derives from it each have their own CTE.
-- Input: the view fragment_files; the bound parameters of the fragment query and of the conditions; template
--        parameters table, fragment_query, text_columns, derived_columns, output_columns, and the conditions
--        is_before_cutoff, is_empty_row, is_repeated_header and matches_filters.
-- Output: new rows in the table.
INSERT INTO {table} BY NAME
WITH rows_with_text AS (
    SELECT * {text_columns}
    FROM ({fragment_query}) AS fragment
    LEFT JOIN fragment_files USING (file_path)
    WHERE {is_before_cutoff}
), rows_with_derived_values AS (
    SELECT * {derived_columns} FROM rows_with_text
)
SELECT
    file_name,
    row_number,
    CASE
        WHEN parse_error IS NOT NULL THEN parse_error
        WHEN {is_empty_row} THEN 'empty row'
        WHEN {is_repeated_header} THEN 'repeated header'
    END AS parse_error,
    NOT ({matches_filters}) AS is_filtered_out,
    {output_columns}
FROM rows_with_derived_values;
