-- Write a row for each customer and attribute label, or one with a NULL label for a customer who has none.
-- An erased customer counts towards no quantile and no value's frequency.
-- The file's checksum is part of a version's fingerprint, so its columns, order and writer options must not change.
-- Input: the tables customers, attribute_dates and erased_customers; $bin_counts, $min_customer_count, $path,
--        $escaped_path, which is $path as a glob, and $min_numeric_fraction.
-- Output: a Parquet file at $path; and one row, with the numbers of its customers and labels.
COPY (
    WITH retained_customers AS (
        SELECT customer_id AS id, attributes FROM customers ANTI JOIN erased_customers USING (customer_id)
    ), cells AS (
        -- A date keeps only its order.
        SELECT
            id,
            attribute_name,
            if(attribute_dates.value IS NULL, items, []) AS items,
            CASE WHEN attribute_dates.value IS NOT NULL THEN micros WHEN is_numeric THEN number END AS sort_key
        FROM parse_attributes('retained_customers', $min_numeric_fraction)
        LEFT JOIN attribute_dates USING (attribute_name, value)
    ), ranked_cells AS (
        SELECT *, cume_dist() OVER (PARTITION BY attribute_name, sort_key IS NULL ORDER BY sort_key) AS quantile
        FROM cells
    ), all_labels AS (
        -- The bins are nested, so two values share more labels the closer they are.
        SELECT id, lower(attribute_name) || '=' || unnest(list_concat(
            list_distinct([lower(item) FOR item IN items]),
            [
                'bin ' || ceil(bin_count * quantile)::INTEGER || ' of ' || bin_count
                FOR bin_count IN $bin_counts::INTEGER[] IF sort_key IS NOT NULL
            ]
        )) AS label
        FROM ranked_cells
    ), shared_labels AS (
        SELECT label FROM all_labels GROUP BY ALL HAVING count(*) >= $min_customer_count
    )
    SELECT id AS customer_id, label
    FROM retained_customers
    LEFT JOIN (FROM all_labels SEMI JOIN shared_labels USING (label)) USING (id)
    ORDER BY ALL
) TO $path (FORMAT parquet);

SELECT count(DISTINCT customer_id), count(label) FROM read_parquet($escaped_path, hive_partitioning = false);
