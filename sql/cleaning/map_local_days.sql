-- Every local day starts on a quarter hour, so few values need a time zone conversion.
-- Input: the table valid_events; the session's time zone.
-- Output: the macro get_quarter_hour, and the table local_days, for the events since the Unix epoch.
CREATE MACRO get_quarter_hour(micros) AS micros // minutes_to_micros(15);

CREATE TABLE local_days AS
SELECT quarter_hour, make_timestamptz(quarter_hour * minutes_to_micros(15))::DATE AS day
FROM (SELECT DISTINCT get_quarter_hour(occurred_at) AS quarter_hour FROM valid_events WHERE occurred_at >= 0);
