-- Input: the table local_days; $quarantined_days.
-- Output: the table quarantined_quarter_hours.
CREATE TABLE quarantined_quarter_hours AS
SELECT quarter_hour FROM local_days WHERE list_contains($quarantined_days::DATE[], day);
