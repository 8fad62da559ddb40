-- Replace the infinite values in one bound of the catalogue's date ranges.
-- Input: $open_text, $empty_text and $empty_micros; template parameters table (a raw table), micros_column and
--        text_column.
-- Output: the updated table, in which $open_text is NULL and $empty_text is $empty_micros.
UPDATE {table}
SET {micros_column} = CASE WHEN lower({text_column}) = $empty_text THEN $empty_micros END, {text_column} = NULL
WHERE lower({text_column}) IN ($open_text, $empty_text);
