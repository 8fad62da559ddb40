-- Write the rows that are dated before the cutoff, or undated. A row that this partition must not see is redacted:
-- it is still counted, but its ids are removed.
-- Input: the tables history and erased_customers; $cutoff, $tenant (may be NULL), $anonymous_ids,
--        $min_positive_rating (may be NULL) and $path.
-- Output: a Parquet file at $path; and its row count.
COPY (
    WITH partition_rows AS (
        SELECT
            history.*,
            CASE
                WHEN erased_customers.customer_id IS NOT NULL THEN 'erased customer'
                WHEN parse_error IS NOT NULL THEN parse_error
                WHEN $tenant IS NOT NULL AND tenant IS DISTINCT FROM $tenant THEN 'another tenant'
                WHEN recorded_at >= $cutoff THEN 'not yet recorded'
                WHEN recorded_at IS NULL AND recorded_at_text IS NOT NULL THEN 'unreadable time'
            END AS exclusion_reason,
            (exclusion_reason IN ('erased customer', 'another tenant', 'not yet recorded')) IS TRUE AS is_redacted
        FROM history
        LEFT JOIN erased_customers ON erased_customers.customer_id = history.customer_id
        WHERE occurred_at IS NULL OR occurred_at < $cutoff
    )
    SELECT
        file_name,
        row_number,
        is_filtered_out,
        occurred_at,
        occurred_at_text,
        outcome,
        exclusion_reason,
        is_redacted,
        CASE WHEN rating IS NULL THEN false ELSE (parse_number(rating) < $min_positive_rating::DOUBLE) IS TRUE END
            AS is_low_rating,
        CASE WHEN quantity IS NULL THEN false ELSE (parse_number(quantity) < 0) IS TRUE END AS is_return,
        CASE
            WHEN NOT is_redacted AND NOT list_contains($anonymous_ids::VARCHAR[], customer_id) THEN customer_id
        END AS customer_id,
        CASE WHEN NOT is_redacted THEN offer_id END AS offer_id,
        CASE WHEN NOT is_redacted THEN event_id END AS event_id
    FROM partition_rows
) TO $path (FORMAT parquet);
