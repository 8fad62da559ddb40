-- Input: the state table's name. Output: that table, which has one row for each exported table.
CREATE TABLE {state_table} (
    table_name text PRIMARY KEY,
    slot text NOT NULL CHECK (slot IN ('a', 'b')),
    store_id text NOT NULL,
    revision bigint NOT NULL,
    erasure_id text NOT NULL,
    change_id text NOT NULL,
    row_count bigint NOT NULL
);
COMMENT ON TABLE {state_table} IS {ownership_comment};
