-- Inputs: a slot, and the start of a statement that removes all rows. Output: the slot, without rows or sampled values.
{removal} {slot};
-- The planner's statistics contain customer ids, and ANALYZE does not update those of an empty table. So it is given
-- one row of nulls. The highest target samples three million pages, so that it finds that row among the dead ones.
SET LOCAL default_statistics_target = 10000;
INSERT INTO {slot} DEFAULT VALUES;
ANALYZE {slot};
{removal} {slot};
