-- Inputs: the warehouse, and $version. Output: that version's embedding statistics, by epoch.
FROM embedding_health WHERE version = $version ORDER BY epoch;
