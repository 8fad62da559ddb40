-- Input: template parameters table (a raw table) and id_column.
-- Output: file_name and row_number of the first id in scientific notation, if there is one.
SELECT file_name, row_number
FROM {table}
WHERE contains({id_column}, '+') AND regexp_full_match({id_column}, '-?\d([.,]\d+)?[eE]\+\d+')
ORDER BY ALL
LIMIT 1;
