-- Every row is scanned, because a key may first appear in the last one. Only the distinct structures are traversed.
-- Input: $paths, $layout, $ignore_errors, $max_row_bytes and $max_depth.
-- Output: one row for each distinct path of keys, and whether any row has an object or an array there. The top-level
--         keys come first and are sorted. The nested paths follow, the most frequent first.
WITH RECURSIVE members AS (
    SELECT []::VARCHAR[] AS key_path, json_structure(json) AS structure, count(*) AS row_count
    FROM read_json_objects(
        $paths, format = $layout, ignore_errors = $ignore_errors, maximum_object_size = $max_row_bytes,
        hive_partitioning = false
    )
    GROUP BY structure
    UNION ALL
    SELECT list_append(key_path, member.key), member.value, row_count
    FROM members, json_each(structure) AS member
    WHERE json_type(structure) = 'OBJECT' AND len(key_path) < $max_depth
)
-- The structure of a scalar is the name of its type, and that of an empty object is "JSON".
SELECT key_path, bool_or(json_type(structure) <> 'VARCHAR' OR structure::VARCHAR = '"JSON"') AS is_container
FROM members
WHERE len(key_path) > 0
GROUP BY key_path
ORDER BY len(key_path) > 1, if(len(key_path) > 1, sum(row_count), 0) DESC, key_path;
