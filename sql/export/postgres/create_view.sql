-- Inputs: a table's name, description, columns and slots. Output: the view of its live slot.
-- The filter is outside the union, so that a join can use the slots' indexes. The other slot is not scanned.
CREATE VIEW {view} AS
SELECT {columns}
FROM (
    SELECT 'a'::text AS slot, {columns} FROM {slot_a}
    UNION ALL
    SELECT 'b'::text AS slot, {columns} FROM {slot_b}
) AS slots
WHERE slots.slot = (SELECT state.slot FROM {state_table} AS state WHERE state.table_name = {table_name});
COMMENT ON VIEW {view} IS {description};
