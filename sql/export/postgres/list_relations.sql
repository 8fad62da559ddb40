-- Inputs: the schema's name, the state table's name, and the comment that marks an export's tables.
-- Output: name, is_owned and has_pages of each relation in the schema.
WITH relations AS (
    SELECT pg_class.oid, relname, relkind
    FROM pg_class
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = {schema_literal}
),
owned_tables AS MATERIALIZED (
    SELECT oid, relname
    FROM relations
    WHERE relkind = 'r' AND obj_description(oid, 'pg_class') = {ownership_comment}
),
owned_relations AS (
    SELECT oid FROM owned_tables
    UNION
    SELECT indexrelid FROM pg_index JOIN owned_tables ON owned_tables.oid = indrelid
    UNION
    -- A view is recognized by its dependency on the state table, so users may edit its comments.
    SELECT ev_class
    FROM pg_rewrite
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
    JOIN owned_tables ON refclassid = 'pg_class'::regclass AND refobjid = owned_tables.oid
    WHERE owned_tables.relname = {state_table_literal}
)
SELECT
    relations.relname::text AS name,
    relations.oid IN (SELECT oid FROM owned_relations) AS is_owned,
    coalesce(pg_relation_size(owned_tables.oid) > 0, false) AS has_pages
FROM relations
LEFT JOIN owned_tables USING (oid)
