-- Input: the state table's new rows. Output: every view shows its new slot, once the transaction commits.
DELETE FROM {state_table};
INSERT INTO {state_table} VALUES {rows};
