-- Parse the unparsed timestamps with a strptime pattern, or else as ISO 8601 or an epoch.
-- Input: $time_format; template parameters table (a raw table), micros_column and text_column.
-- Output: the updated table.
UPDATE {table}
SET {micros_column} = coalesce(
    timestamp_to_micros(try_strptime({text_column}, $time_format)),
    parse_timestamp({text_column})
)
WHERE {micros_column} IS NULL AND {text_column} IS NOT NULL;
