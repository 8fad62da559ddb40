-- Input: the table excessive_weeks; $since (may be NULL).
-- Output: the fields of DominantCustomer for the largest share of a week's events since then, or no row.
SELECT event_count, week_event_count, floor(retained_count)::BIGINT AS retained_count
FROM excessive_weeks
WHERE $since IS NULL OR week >= get_week($since)
ORDER BY event_count / week_event_count DESC, event_count DESC
LIMIT 1;
