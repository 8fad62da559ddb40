-- Input: the table history; template parameters table (a raw table) and id_column.
-- Output: file_name and row_number of the first id that has a control character and is not in the history, if any.
SELECT file_name, row_number
FROM (FROM {table} WHERE has_control_character({id_column}))
ANTI JOIN history USING ({id_column})
ORDER BY ALL
LIMIT 1;
