-- Make results independent of the host's time zone and calendar.
-- Input: $timezone. Output: none.
SET TimeZone = $timezone;
SET Calendar = 'gregorian';
SET enable_progress_bar = false;
