-- Measure how far a key determines a column's value. Only a key's distinct members are evidence: a customer's offers,
-- an offer's customers, or the weeks in which an hour of the week occurs.
-- Input: the table sampled_cells; $column.
-- Output: one row for each kind of key, with the fields of Dependence.
WITH cells AS (
    SELECT customer_id, offer_id, occurred_at // 3600000000 AS hour, coalesce("value", '') AS value
    FROM sampled_cells
    WHERE "column" = $column
), members AS (
    SELECT 'customer' AS key_kind, customer_id AS key, offer_id AS member, value FROM cells
    UNION
    SELECT 'offer', offer_id, customer_id, value FROM cells
    UNION
    SELECT 'hour', (hour % 168)::VARCHAR, hour::VARCHAR, value FROM cells
), key_values AS (
    SELECT
        key_kind,
        key,
        value = (SELECT value FROM cells GROUP BY value ORDER BY count(*) DESC, value LIMIT 1) AS is_mode,
        count(*) AS member_count,
        row_number() OVER (PARTITION BY key_kind, key ORDER BY count(*) DESC, value) > 1 AS is_conflict
    FROM members
    WHERE key IS NOT NULL
    GROUP BY key_kind, key, value
)
SELECT
    key_kind,
    least(sum(if(is_mode, member_count - 1, 0)), sum(if(is_mode, 0, member_count - 1))) AS repetition_count,
    sum(if(is_conflict, member_count, 0)) AS conflict_count,
    count(DISTINCT key) AS key_count,
    count(DISTINCT key) FILTER (NOT is_mode) AS minority_key_count
FROM key_values
GROUP BY key_kind;
