-- Input: the macros of create_cast_macros.sql. Output: the temporary macro below.

-- For a table of id and attributes (as in a raw table), return one row for each cell that has a value. Its items are
-- its number as normalized text, or else the parts of its text, as in Drama|Crime. A cell is numeric only if
-- min_numeric_fraction of its column's values are numbers.
CREATE OR REPLACE TEMP MACRO parse_attributes(table_name, min_numeric_fraction) AS TABLE
WITH attribute_values AS (
    SELECT
        id,
        attribute."column" AS attribute_name,
        attribute."value" AS value,
        regexp_replace(attribute."value", '[\p{Sc}\p{Zs}]', '', 'g') AS digits  -- without currency symbols and spaces
    FROM (SELECT id, unnest(attributes) AS attribute FROM query_table(table_name))
    -- Placeholders and a spreadsheet's errors, such as #DIV/0!, are missing values.
    WHERE NOT regexp_full_match(lower(attribute."value"), 'n/a|-|#[a-z/0]+[!?]')
), parsed_values AS (
    SELECT
        *,
        try_cast(
            if(regexp_full_match(digits, '-?\d{1,3}(,\d{3})+(\.\d+)?'), replace(digits, ',', ''), digits) AS DOUBLE
        ) AS decimal_point_number,
        CASE
            WHEN regexp_full_match(digits, '-?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?') THEN translate(digits, ',.', '.')::DOUBLE
        END AS decimal_comma_number
    FROM attribute_values
), column_formats AS (
    SELECT
        *,
        avg((decimal_point_number IS NOT NULL)::INTEGER) OVER same_attribute AS decimal_point_fraction,
        avg((decimal_comma_number IS NOT NULL)::INTEGER) OVER same_attribute AS decimal_comma_fraction
    FROM parsed_values
    WINDOW same_attribute AS (PARTITION BY attribute_name)
), typed_values AS (
    -- A column is parsed with decimal commas only if that parses more values than decimal points do.
    SELECT
        *,
        if(decimal_point_fraction >= decimal_comma_fraction, decimal_point_number, decimal_comma_number) AS number,
        number IS NOT NULL
            AND greatest(decimal_point_fraction, decimal_comma_fraction) >= min_numeric_fraction AS is_numeric
    FROM column_formats
)
SELECT
    id,
    attribute_name,
    value,
    is_numeric,
    number,
    if(is_numeric, [double_to_text(number)], [trim(item) FOR item IN split(value, '|')]) AS items
FROM typed_values;
