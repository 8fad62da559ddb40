-- Inputs: the warehouse, and $version. Output: the ten offers that are in the most lists.
SELECT offer_id, offer_name, count(*) AS list_count
FROM snapshots.offer_scores
WHERE version = $version
GROUP BY ALL
ORDER BY list_count DESC, offer_id
LIMIT 10;
