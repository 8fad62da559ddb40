-- Runs in PostgreSQL, and configures the current transaction.
-- Input: none. Output: one row, which is not used.
SELECT
    set_config('transaction_read_only', 'on', true),
    set_config('client_encoding', 'UTF8', true),
    set_config('DateStyle', 'ISO', true),
    -- A query that a row-level security policy would filter fails instead.
    set_config('row_security', 'off', true),
    set_config('lock_timeout', coalesce(nullif(current_setting('lock_timeout'), '0'), '60s'), true)
