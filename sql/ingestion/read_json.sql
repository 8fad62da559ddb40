-- The fragment query of JSON files with one layout.
-- Input: $paths, $layout, $ignore_errors, $max_row_bytes and $pointers (one JSON pointer for each column);
--        template parameter columns (expressions over field_values).
-- Output: file_path, row_number (across all files), parse_error and the columns.
SELECT file_path, row_number, parse_error {columns}
FROM (
    SELECT
        filename AS file_path,
        row_number() OVER () AS row_number,
        -- chr(123) is an opening brace, which a template cannot contain.
        CASE
            WHEN json IS NULL OR NOT starts_with(ltrim(json::VARCHAR), chr(123)) THEN 'not a JSON object'
        END AS parse_error,
        json_extract_string(json, $pointers) AS field_values
    FROM read_json_objects(
        $paths, format = $layout, ignore_errors = $ignore_errors, maximum_object_size = $max_row_bytes,
        filename = true, hive_partitioning = false
    )
)
