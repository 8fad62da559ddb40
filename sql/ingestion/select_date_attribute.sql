-- Input: the table date_attribute_values; $attribute_name.
-- Output: the table attribute_column, with that attribute's values in the form of a raw table's timestamp role.
CREATE OR REPLACE TEMP TABLE attribute_column AS
SELECT attribute_name, value AS date_micros_text, NULL::BIGINT AS date_micros
FROM date_attribute_values
WHERE attribute_name = $attribute_name;
