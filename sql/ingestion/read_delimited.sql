-- The fragment query of delimited files with one dialect.
-- Input: $paths, $field_types, $field_count, $separator, $quote, $skipped_line_count and $max_row_bytes;
--        template parameters fields (every field of the header) and columns.
-- Output: file_path, row_number (across all files), parse_error and the columns.
SELECT
    filename AS file_path,
    row_number() OVER () AS row_number,
    CASE
        -- A multi-line field with a continuation line that is as wide as a row has absorbed the rows after it.
        WHEN contains(concat({fields}), chr(10)) AND list_bool_or([
            list_bool_or([
                len(split(continuation_line, $separator)) >= greatest($field_count, 2)
                FOR continuation_line IN split(field, chr(10))[2:]
            ])
            FOR field IN [{fields}]
        ]) THEN 'unclosed quote'
        WHEN trim(concat(overflow_1, overflow_2)) <> '' THEN 'wrong number of cells'
    END AS parse_error
    {columns}
FROM read_csv(
    $paths, columns = $field_types, delim = $separator, quote = $quote, escape = $quote, skip = $skipped_line_count,
    new_line = '\n', header = false, auto_detect = false, null_padding = true, strict_mode = false, parallel = false,
    max_line_size = $max_row_bytes, filename = true, hive_partitioning = false, compression = 'none'
)
