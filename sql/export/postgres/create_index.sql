-- Inputs: an index's name, slot and columns. Output: the index. A slot that could not be truncated still has it.
CREATE INDEX IF NOT EXISTS {index} ON {slot} ({columns});
