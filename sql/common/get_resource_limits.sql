-- Input: none. Output: one row, with the default thread count and memory limit in bytes.
SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'));
