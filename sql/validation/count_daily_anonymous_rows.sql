-- Input: the view classified_rows; the session's time zone.
-- Output: each local day that has a valid or an anonymous row, with the fields of AnonymousCounts.
WITH quarter_hours AS (
    SELECT get_quarter_hour(occurred_at) AS quarter_hour, count(*) AS row_count, count(reason) AS anonymous_count
    FROM classified_rows
    WHERE occurred_at >= 0 AND (reason IS NULL OR reason = 'anonymous customer')
    GROUP BY ALL
)
SELECT make_timestamptz(quarter_hour * minutes_to_micros(15))::DATE AS day, sum(row_count), sum(anonymous_count)
FROM quarter_hours
GROUP BY day;
