-- Build the catalogue, with one row for each offer and date range.
-- Input: the table raw_offers, from which the skipped rows are deleted; $tenant (may be NULL).
-- Output: the table offers; and file_name, row_number, error_code and detail of the first invalid row, if there is one.
DELETE FROM raw_offers
WHERE parse_error IN ('empty row', 'repeated header')
   OR tenant <> $tenant
   OR is_code_fence(coalesce(offer_id, name, attributes[1]."value"))
   OR (is_total_label(offer_id) AND row_number = (SELECT max(row_number) FROM raw_offers));

CREATE OR REPLACE TABLE offers AS
WITH offer_attributes AS (
    SELECT offer_id AS id, attributes FROM raw_offers
), labels AS (
    -- A number yields two labels: its value and its decile.
    SELECT id AS offer_id, attribute_name || '=' || unnest(if(
        is_numeric,
        list_append(
            items, 'decile ' || ceil(10 * cume_dist() OVER (PARTITION BY attribute_name ORDER BY number))::INTEGER
        ),
        items
    )) AS label
    FROM parse_attributes('offer_attributes', 1)
), label_lists AS (
    SELECT offer_id, list_sort(list(DISTINCT label)) AS attributes FROM labels WHERE label IS NOT NULL GROUP BY ALL
)
SELECT
    offer_id,
    min(min(name)) OVER (PARTITION BY offer_id) AS name,
    starts_at,
    min(CASE
        -- A row that source.offers.filter rejects ends at the Unix epoch, so it is listed but never eligible.
        WHEN is_filtered_out THEN 0
        -- An end at local midnight without an offset is a date, as a spreadsheet saves it, and includes that day.
        WHEN make_timestamptz(ends_at)::TIMESTAMP::TIME = TIME '00:00'
         AND NOT regexp_matches(ends_at_text, ':\d\d(\.\d+)? *(Z|UTC|[+-]\d\d(:?\d\d)?)')
        THEN epoch_us(make_timestamptz(ends_at) + INTERVAL 1 DAY)
        ELSE ends_at
    END) AS ends_at,
    coalesce(any_value(label_lists.attributes), []) AS attributes
FROM raw_offers
LEFT JOIN label_lists USING (offer_id)
GROUP BY offer_id, starts_at, raw_offers.ends_at;

WITH checked_rows AS (
    SELECT *, CASE
        WHEN parse_error IS NOT NULL THEN 'parse_error'
        WHEN offer_id IS NULL THEN 'missing_offer_id'
        WHEN starts_at IS NULL AND starts_at_text IS NOT NULL THEN 'invalid_starts_at'
        WHEN ends_at IS NULL AND ends_at_text NOT IN ('infinity') THEN 'invalid_ends_at'
        -- A row without dates would override the offer's ranges, and is more likely an incomplete duplicate.
        WHEN starts_at IS NULL AND ends_at IS NULL
         AND count(coalesce(starts_at, ends_at)) OVER (PARTITION BY offer_id) > 0 THEN 'conflicting_dates'
    END AS error_code
    FROM raw_offers
)
SELECT
    file_name,
    row_number,
    error_code,
    CASE error_code
        WHEN 'parse_error' THEN parse_error
        WHEN 'invalid_starts_at' THEN left(starts_at_text, 40)
        WHEN 'invalid_ends_at' THEN left(ends_at_text, 40)
    END AS detail
FROM checked_rows
WHERE error_code IS NOT NULL
ORDER BY ALL
LIMIT 1;
