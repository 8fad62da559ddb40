-- Input: the state table. Output: its rows.
SELECT table_name, slot, store_id, revision, erasure_id, change_id, row_count FROM {state_table}
