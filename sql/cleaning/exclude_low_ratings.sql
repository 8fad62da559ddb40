-- Keep the low ratings out of training. They still make their pairs ineligible, through write_refusals.sql.
-- Input: the tables valid_events and excluded_rows. Output: new rows in excluded_rows.
INSERT INTO excluded_rows
SELECT row_id, 'low rating' FROM valid_events ANTI JOIN excluded_rows USING (row_id) WHERE is_low_rating;
