-- Input: the table timestamp_tokens.
-- Output: one row, with an example of each class of numeric date, or NULL if the class does not occur.
SELECT
    min(text) FILTER (first_number BETWEEN 13 AND 31 AND second_number <= 12) AS day_first,
    min(text) FILTER (second_number BETWEEN 13 AND 31 AND first_number <= 12) AS month_first,
    min(text) FILTER (first_number <= 12 AND second_number <= 12 AND first_number <> second_number) AS either_order,
    min(text) FILTER (date_separator = '-' AND length(third_field) <= 2) AS possibly_year_first
FROM (
    SELECT *, try_cast(first_field AS INTEGER) AS first_number, try_cast(second_field AS INTEGER) AS second_number
    FROM timestamp_tokens
)
WHERE length(first_field) <= 2 AND first_number > 0 AND second_number > 0;
