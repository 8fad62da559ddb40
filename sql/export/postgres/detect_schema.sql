-- Input: the schema's name. Output: whether the schema exists.
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = {schema_literal})
