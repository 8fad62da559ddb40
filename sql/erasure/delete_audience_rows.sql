-- Copy offer_audiences without the erased customers, and renumber the ranks so that they have no gap.
-- Inputs: $source, and the table erased_ids. Output: the file $target.
COPY (
    SELECT * REPLACE ((row_number() OVER (PARTITION BY offer_id ORDER BY rank))::INTEGER AS rank)
    FROM read_parquet($source, hive_partitioning = false)
    WHERE customer_id NOT IN (FROM erased_ids)
    ORDER BY offer_id, rank
) TO $target (FORMAT parquet);
