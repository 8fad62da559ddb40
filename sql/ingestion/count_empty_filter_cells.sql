-- Input: the table history; template parameter match_column (a filter's column in that table).
-- Output: one row, with the number of parsed rows that the filter rejects for an empty cell.
SELECT count(*) FROM history WHERE parse_error IS NULL AND {match_column} IS NULL;
