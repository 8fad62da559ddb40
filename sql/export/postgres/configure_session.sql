-- Input: none. Output: the settings of an export's session, from its next transaction on.
SET client_encoding = 'UTF8';
SET client_min_messages = error;
SET standard_conforming_strings = on;
SET default_transaction_isolation = 'read committed';
SET search_path = pg_catalog;
-- The server must notice a client whose machine has failed, and release its locks.
SET tcp_keepalives_idle = 60;
SELECT set_config('lock_timeout', coalesce(nullif(current_setting('lock_timeout'), '0'), '60s'), false);
