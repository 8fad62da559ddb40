-- Remove the suffix .0 in each file where every id with a digit has it: those integers were exported as floats.
-- Input: template parameters table (a raw table) and id_column.
-- Output: the updated table.
UPDATE {table}
SET {id_column} = split_part({id_column}, '.', 1)
WHERE file_name IN (
    SELECT file_name
    FROM {table}
    WHERE parse_error IS NULL
    GROUP BY file_name
    HAVING count(*) FILTER (regexp_full_match({id_column}, '-?\d+\.0+')) > 0
       AND count(*) FILTER (regexp_matches({id_column}, '\d') AND NOT regexp_full_match({id_column}, '-?\d+\.0+')) = 0
);
