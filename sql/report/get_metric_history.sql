-- Inputs: the warehouse, $version and its $primary_metric.
-- Output: (version, panel, name, value) for the quality and drift series of every version up to its cutoff.
WITH series AS (
    SELECT
        version,
        'quality' AS panel,
        ranker || if(evaluation = 'realised', ', realised', '') || ' ' || metric AS name,
        value
    FROM model_metrics
    WHERE if(
        evaluation = 'holdout',
        metric = $primary_metric AND ranker IN ('model', 'trending'),
        metric = 'ndcg@10' AND ranker = 'model'
    )
    UNION ALL
    SELECT version, 'drift', replace(metric, '_', ' '), value FROM drift WHERE NOT ends_with(metric, 'unaligned')
)
SELECT series.*
FROM series JOIN model_versions USING (version)
WHERE cutoff <= (SELECT cutoff FROM model_versions WHERE version = $version)
ORDER BY cutoff, created_at, name;
