-- Input: $history_path, the file that ingestion/stage_history.sql wrote.
-- Output: the view staged_history, with a row_id for each row.
SET VARIABLE history_path = $history_path;  -- a view cannot contain a bound parameter

CREATE VIEW staged_history AS
SELECT file_row_number AS row_id, *
FROM read_parquet(getvariable('history_path'), hive_partitioning = false);
