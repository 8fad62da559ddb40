-- Find the erased customers in one Parquet file.
-- Inputs: $source, its {id_columns}, $salt, and the table erased_hashes.
-- Outputs: the table erased_ids, new rows in found_ids, and one row with the number of ids in this file.
CREATE OR REPLACE TEMP TABLE erased_ids AS
SELECT id FROM (SELECT DISTINCT unnest([{id_columns}]) AS id FROM read_parquet($source, hive_partitioning = false))
WHERE sha256($salt || id) IN (FROM erased_hashes);

INSERT OR IGNORE INTO found_ids FROM erased_ids;

SELECT count(*) FROM erased_ids;
