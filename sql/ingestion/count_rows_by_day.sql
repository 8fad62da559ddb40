-- An event is available once it has both occurred and been recorded.
-- Input: the view selected_rows; $cutoff.
-- Output: the fields of ActiveDay for each UTC day on which an event became available, in order.
SELECT
    floor(available_at / 86400000000)::BIGINT AS day_number,
    count(*) AS row_count,
    min(available_at) AS earliest,
    max(available_at) FILTER (available_at < $cutoff) AS latest
FROM (SELECT greatest(occurred_at, recorded_at) AS available_at FROM selected_rows WHERE occurred_at IS NOT NULL)
GROUP BY day_number
ORDER BY day_number;
