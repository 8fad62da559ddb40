-- Input: classified_rows, excluded_rows and training_events, which together account for every staged row.
-- Output: reason and row_count of each RowReason that occurs, largest first. The count of used rows is always present.
SELECT reason, count(*) AS row_count FROM classified_rows WHERE reason IS NOT NULL GROUP BY reason
UNION ALL
SELECT reason, count(*) FROM excluded_rows GROUP BY reason
UNION ALL
SELECT 'used', count(*) FROM training_events
ORDER BY row_count DESC, reason;
