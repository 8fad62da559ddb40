-- Input: none. Output: macros that convert a duration to microseconds.
CREATE MACRO minutes_to_micros(minute_count) AS minute_count * 60000000::BIGINT;
CREATE MACRO days_to_micros(day_count) AS day_count * 86400000000;
