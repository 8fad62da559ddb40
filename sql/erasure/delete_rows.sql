-- Copy a Parquet file without the rows that hold an erased id, in its original order.
-- Inputs: $source, its {id_columns}, and the table erased_ids. Output: the file $target.
SET VARIABLE erased_id_list = (SELECT list(id) FROM erased_ids);

COPY (
    FROM read_parquet($source, hive_partitioning = false)
    WHERE NOT list_has_any([{id_columns}], getvariable('erased_id_list'))
) TO $target (FORMAT parquet);
