-- Parse each tokenized timestamp as a date and time, a fractional epoch or a spreadsheet serial number.
-- Input: the table timestamp_tokens; $is_day_first; template parameters table (a raw table), micros_column and
--        text_column.
-- Output: the updated table. A timestamp that cannot be parsed stays NULL.
CREATE OR REPLACE TEMP MACRO parse_month(text) AS coalesce(
    try_cast(text AS INTEGER),
    list_position(['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'], left(text, 3))
);

-- A two-digit year is between 1970 and 2069.
CREATE OR REPLACE TEMP MACRO expand_year(text) AS
    CASE WHEN length(text) <> 2 THEN '' WHEN text < '70' THEN '20' ELSE '19' END || text;

WITH ordered_fields AS (
    SELECT *, CASE
        WHEN regexp_full_match(first_field, '\d\d\d\d')
            THEN struct_pack(year := first_field, month := second_field, day := third_field)
        WHEN regexp_matches(first_field, '[a-z]')
            THEN struct_pack(year := third_field, month := first_field, day := second_field)
        WHEN regexp_matches(second_field, '[a-z]') OR $is_day_first
            THEN struct_pack(year := third_field, month := second_field, day := first_field)
        ELSE struct_pack(year := third_field, month := first_field, day := second_field)
    END AS date_fields
    FROM timestamp_tokens
), iso_fields AS (
    SELECT
        text,
        number,
        expand_year(date_fields.year) || '-' || parse_month(date_fields.month) || '-' || date_fields.day AS iso_date,
        CASE
            WHEN hour = '' THEN '0:00'
            WHEN meridiem = '' THEN hour || ':' || minute
            ELSE (try_cast(hour AS INTEGER) % 12 + if(meridiem = 'p', 12, 0)) || ':' || minute
        END || if(second = '', ':00', replace(second, ',', '.')) AS iso_time,
        CASE WHEN utc_offset <> '' THEN utc_offset WHEN utc_marker <> '' THEN 'Z' ELSE '' END AS iso_offset
    FROM ordered_fields
), parsed AS (
    SELECT text, coalesce(
        timestamp_to_micros(try_cast(iso_date || ' ' || iso_time || iso_offset AS TIMESTAMPTZ)),
        CASE
            -- Epoch seconds, with their fraction.
            WHEN number BETWEEN 1e8 AND 1e10 THEN round(number * 1e6)::BIGINT
            -- A spreadsheet serial number counts days from 1899-12-30. This range is 1970 to 2099.
            WHEN number BETWEEN 25569 AND 73050
                THEN timestamp_to_micros(TIMESTAMP '1899-12-30' + to_seconds(round(number * 86400)))
            ELSE epoch_to_micros(number)
        END
    ) AS micros
    FROM iso_fields
)
UPDATE {table}
SET {micros_column} = parsed.micros
FROM parsed
WHERE {micros_column} IS NULL AND {text_column} = parsed.text;
