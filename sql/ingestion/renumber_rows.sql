-- Restart row_number at 1 in each file of a fragment whose rows were numbered across its files.
-- Input: the view fragment_files; template parameter table (a raw table).
-- Output: the updated table.
UPDATE {table} AS raw_rows
SET row_number = row_number - first_row_number + 1
FROM (
    SELECT file_name, min(row_number) AS first_row_number
    FROM {table}
    WHERE file_name IN (SELECT file_name FROM fragment_files)
    GROUP BY file_name
) AS file_starts
WHERE raw_rows.file_name = file_starts.file_name AND first_row_number > 1;
