-- Select the value profile's sample. It depends on the rows' ids, and not on their order.
-- Input: the view selected_rows and the table history; $cutoff (may be NULL) and $sample_row_count.
-- Output: the table sampled_cells, with one row for each sampled row and column; and the variable history_row_count.
SET VARIABLE history_row_count = (SELECT count(*) FROM history WHERE (occurred_at >= $cutoff) IS NOT TRUE);

-- A constant bound is applied during the scan, so that the other rows' cells are not read.
CREATE OR REPLACE TEMP TABLE sampled_cells AS
SELECT customer_id, offer_id, occurred_at, unnest(attributes, recursive := true)
FROM selected_rows
WHERE sample_key <= $sample_row_count / getvariable('history_row_count')
  AND (occurred_at >= $cutoff) IS NOT TRUE
  AND customer_id IS NOT NULL AND offer_id IS NOT NULL;  -- a totals row lacks one, and its sums are on no scale
