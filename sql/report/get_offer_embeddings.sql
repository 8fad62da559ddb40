-- Inputs: the warehouse, and $version. Output: the embeddings and attributes of the most popular warm offers.
SELECT embedding, attributes
FROM snapshots.offer_embeddings JOIN snapshots.offers USING (version, offer_id)
WHERE version = $version AND NOT is_cold
ORDER BY interactions DESC, offer_id
LIMIT 2000;
