-- Input: the view selected_rows.
-- Output: one row, with the number of rows that have an offer id, and the number of distinct ones.
SELECT count(offer_id), count(DISTINCT offer_id) FROM selected_rows;
