-- Input: the view staged_history. Output: each distinct outcome value.
SELECT DISTINCT outcome FROM staged_history WHERE outcome IS NOT NULL AND NOT is_redacted;
