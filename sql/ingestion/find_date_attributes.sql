-- Find the customers' attributes whose values have the shape of dates.
-- Input: the table customers; $min_date_fraction.
-- Output: the table date_attribute_values, with their distinct values; and attribute_name of each such attribute.
CREATE OR REPLACE TEMP TABLE date_attribute_values AS
WITH distinct_values AS (
    SELECT attribute."column" AS attribute_name, attribute."value" AS value, count(*) AS customer_count
    FROM (SELECT unnest(attributes) AS attribute FROM customers)
    WHERE attribute."value" IS NOT NULL
    GROUP BY ALL
), classified_values AS (
    SELECT *, regexp_full_match(
        lower(value),
        '((19|20)\d\d(0[1-9]|1[0-2])[0-3]\d'                                                  -- 20170212
        || '|\d{1,4}[-/]\d\d?[-/]\d{1,4}'                                                     -- 2017-02-12, 2/12/17
        || '|\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d'                        -- 1.2.2017, not 3.2.10
        || '|([a-z]+,? )?(\d\d?[-/. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)'    -- 12 Feb 2017
        || '[a-z]*[-/. ]+(\d\d?[a-z]*,? )?\d{2,4}'                                            -- February 12, 2017
        || ')([t ,].*)?'                                                                      -- a time of day
    ) AS is_date
    FROM distinct_values
)
SELECT attribute_name, value
FROM classified_values
WINDOW same_attribute AS (PARTITION BY attribute_name)
QUALIFY sum(customer_count * is_date::INTEGER) OVER same_attribute
     >= $min_date_fraction * sum(customer_count) OVER same_attribute;

SELECT DISTINCT attribute_name FROM date_attribute_values ORDER BY ALL;
