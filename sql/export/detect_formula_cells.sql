-- Input: the table result; template parameters column and known_ids_query.
-- Output: one row, with whether the column contains a formula, and whether any of its formulas is a known id.
WITH formula_cells AS (
    SELECT DISTINCT {column}::VARCHAR AS cell FROM result WHERE is_formula({column}::VARCHAR)
)
SELECT count(*) > 0 AS has_formulas, count(*) FILTER (cell IN ({known_ids_query})) > 0 AS has_known_ids
FROM formula_cells;
