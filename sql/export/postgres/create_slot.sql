-- Inputs: a slot's name and its column definitions. Output: the empty slot.
CREATE TABLE {slot} ({columns});
COMMENT ON TABLE {slot} IS {ownership_comment};
