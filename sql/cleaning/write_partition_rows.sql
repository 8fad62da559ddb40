-- Write the rows that expectations validate: a period's valid and invalid events, in the source's order.
-- Input: the view classified_rows; $start, $end, $has_timestamps, $invalid_reasons and $path.
-- Output: a Parquet file at $path.
COPY (
    SELECT
        customer_id,
        offer_id,
        -- A dated row has this reason if its recorded_at cannot be parsed.
        CASE WHEN reason IS DISTINCT FROM 'unreadable time' THEN make_timestamptz(occurred_at) END AS occurred_at,
        outcome,
        event_id
    FROM classified_rows
    WHERE (classified_rows.occurred_at >= $start AND classified_rows.occurred_at < $end OR NOT $has_timestamps)
      AND (reason IS NULL OR reason IN ('anonymous customer', 'return') OR list_contains($invalid_reasons, reason))
      AND NOT is_filtered_out
      AND outcome_type IS DISTINCT FROM 'ignore'
    ORDER BY file_name, row_number
) TO $path (FORMAT parquet);
