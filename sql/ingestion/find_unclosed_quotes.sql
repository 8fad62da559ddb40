-- Input: template parameter table (a raw table).
-- Output: file_name and row_number of the first row with an unclosed quote, if there is one.
SELECT file_name, row_number FROM {table} WHERE parse_error = 'unclosed quote' ORDER BY ALL LIMIT 1;
