-- Input: the table sampled_cells; $max_value_count.
-- Output: one row for each column, with the fields of ColumnProfile. The values are listed only if there are few.
WITH value_counts AS (
    SELECT "column" AS name, value_to_text("value") AS value, sum(row_count)::BIGINT AS row_count
    FROM (SELECT "column", "value", count(*) AS row_count FROM sampled_cells GROUP BY ALL)
    GROUP BY ALL
), parsed_values AS (
    SELECT
        *,
        -- A date, an address or a code also starts with a number.
        CASE WHEN regexp_full_match(value, '[-−+(\p{Sc} ]*[\d.,]+([Ee][-+]\d+)?[-)\p{Sc} ]*((/|out of|of|von|sur|de|su) ?\d+( \pL+)?|[Ss]tars?)?')
            THEN parse_number(value)
        END AS number,
        count(value) OVER (PARTITION BY name) <= $max_value_count AS has_few_values
    FROM value_counts
)
SELECT
    name,
    coalesce(list((value, number, row_count) ORDER BY value) FILTER (has_few_values AND value IS NOT NULL), []),
    coalesce(sum(row_count) FILTER (value IS NULL), 0) AS empty_count,
    coalesce(sum(row_count) FILTER (value IS NOT NULL), 0) AS filled_count,
    coalesce(sum(row_count) FILTER (number IS NOT NULL), 0) AS number_count,
    coalesce(sum(row_count) FILTER (number < 0), 0) AS negative_count,
    coalesce(sum(row_count) FILTER (number > 0), 0) AS positive_count,
    coalesce(bool_and(number = trunc(number)), false) AS has_only_integers
FROM parsed_values
GROUP BY name
ORDER BY name;
