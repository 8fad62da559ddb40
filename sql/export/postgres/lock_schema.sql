-- Wait for any other export to the schema, including the session of one that was killed.
-- Input: the schema's name. Output: an advisory lock, which is held until the connection closes.
SELECT pg_advisory_lock(hashtextextended('ncf_pipeline.export.' || {schema_literal}, 0));
