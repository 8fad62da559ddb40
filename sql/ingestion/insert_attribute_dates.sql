-- Input: the table attribute_column, parsed.
-- Output: new rows in attribute_dates, unless no value is a date.
INSERT INTO attribute_dates
SELECT attribute_name, date_micros_text, date_micros FROM attribute_column QUALIFY count(date_micros) OVER () > 0;
