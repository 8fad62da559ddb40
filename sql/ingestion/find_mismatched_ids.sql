-- Find an id of a reference table that matches the history only if leading zeros or letter case are ignored.
-- It is a different id, and no error, if the table has an exact match that preserves zeros or case respectively.
-- Input: the table history; template parameters table (a raw table) and id_column.
-- Output: file_name, row_number and has_leading_zeros of the first such row, if there is one.
WITH history_ids AS (
    SELECT DISTINCT {id_column} AS id FROM history WHERE {id_column} IS NOT NULL
), reference_ids AS (
    SELECT file_name, row_number, {id_column} AS id FROM {table} WHERE {id_column} IS NOT NULL
), approximate_matches AS (
    SELECT
        file_name,
        row_number,
        reference_ids.id = history_ids.id AS is_exact,
        history_ids.id LIKE '0_%' OR reference_ids.id LIKE '0_%' AS has_leading_zeros,
        lower(history_ids.id) <> upper(history_ids.id) AS has_letters,
        bool_or(reference_ids.id = history_ids.id) OVER (PARTITION BY reference_ids.id) AS has_exact_match
    FROM reference_ids
    JOIN history_ids ON lower(ltrim(reference_ids.id, '0')) = lower(ltrim(history_ids.id, '0'))
)
SELECT file_name, row_number, has_leading_zeros
FROM approximate_matches AS candidate
WHERE NOT has_exact_match AND NOT EXISTS (
    FROM approximate_matches AS other
    WHERE other.is_exact AND if(candidate.has_leading_zeros, other.has_leading_zeros, other.has_letters)
)
ORDER BY ALL
LIMIT 1;
