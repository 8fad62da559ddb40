-- Split each distinct unparsed timestamp into three date fields, a time of day and an offset.
-- Input: template parameters table (a raw table), micros_column and text_column.
-- Output: the table timestamp_tokens. A token that the text lacks is empty.
CREATE OR REPLACE TEMP TABLE timestamp_tokens AS
WITH unparsed AS (
    SELECT DISTINCT {text_column} AS text FROM {table} WHERE {micros_column} IS NULL AND {text_column} IS NOT NULL
), without_weekday AS (
    -- chr(8239) is the narrow no-break space that some locales put before AM and PM.
    SELECT
        text,
        regexp_replace(
            lower(replace(text, chr(8239), ' ')), '^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +', ''
        ) AS date_text
    FROM unparsed
), normalized AS (
    -- Insert separators into the compact forms 20250314 and 20250314T150900Z.
    SELECT
        text,
        regexp_replace(
            date_text, '^(\d\d\d\d)(\d\d)(\d\d)(t?(\d\d)(\d\d)(\d\d))?(z?)$', '\1-\2-\3 \5:\6:\7\8'
        ).replace(' ::', '') AS normalized_text
    FROM without_weekday
)
SELECT
    text,
    try_cast(replace(text, ',', '.') AS DOUBLE) AS number,
    unnest(regexp_extract(
        normalized_text,
        '^(\d+|[a-z]+)(?:st|nd|rd|th)?([-/. ]+)(\d+|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(\d+)'  -- date
        || '(?:(?:[t ,_]+|,? at )(\d+):(\d\d)(:\d\d(?:[.,]\d+)?)? *([ap])?(?:\.?m\.?)?)?'  -- time of day
        || ' *(z|utc|gmt)? *(?:([+-]\d\d(?::?\d\d)?)(?: +(?:[a-z]+|[+-]\d+))?)?'           -- offset, zone name
        || '(?: m=[+-][\d.]+)?$',                                                          -- Go's monotonic clock
        [
            'first_field', 'date_separator', 'second_field', 'third_field',
            'hour', 'minute', 'second', 'meridiem', 'utc_marker', 'utc_offset'
        ]
    ))
FROM normalized;
