-- Count the stored rules that the newly read ones no longer have.
-- Input: the tables stored_exclusions, new_exclusions, stored_catalog and new_catalog; $serving_start.
-- Output: the tables removed_exclusions and catalog_changes; and one row for each kind of removal, with its
--         removed_count and the stored_count that it is a part of.
CREATE TEMP TABLE removed_exclusions AS
FROM (FROM stored_exclusions EXCEPT FROM new_exclusions) AS removed
-- A pair is still excluded if its customer or its offer now is.
WHERE NOT EXISTS (FROM new_exclusions WHERE offer_id IS NULL AND customer_id = removed.customer_id)
  AND NOT EXISTS (FROM new_exclusions WHERE customer_id IS NULL AND offer_id = removed.offer_id);

CREATE TEMP TABLE catalog_changes AS
WITH stored_offers AS (
    SELECT
        offer_id,
        bool_and(coalesce(ends_at, 0) <> 0) AS has_end,  -- 0 is not a date, but a row that source.offers.filter rejected
        bool_or(coalesce(starts_at > $serving_start, false)) AS has_future_start,
        bool_and(coalesce(ends_at <= $serving_start, false)) AS has_ended
    FROM stored_catalog
    GROUP BY offer_id
), new_offers AS (
    SELECT
        offer_id,
        bool_and(starts_at IS NOT NULL) AS has_start,
        bool_and(ends_at IS NOT NULL) AS has_end,
        bool_and(coalesce(ends_at <= $serving_start, false)) AS has_ended
    FROM new_catalog
    GROUP BY offer_id
)
SELECT
    stored_offers.*,
    new_offers.offer_id IS NULL AS is_removed,
    new_offers.has_ended IS FALSE AS is_still_offered,
    stored_offers.has_future_start AND new_offers.has_start IS FALSE AS has_lost_start,
    stored_offers.has_end AND new_offers.has_end IS FALSE AS has_lost_end
FROM stored_offers LEFT JOIN new_offers USING (offer_id);

SELECT 'exclusions_are_retained', (SELECT count(*) FROM removed_exclusions), (SELECT count(*) FROM stored_exclusions)
UNION ALL
-- Deleting an offer that has ended is routine, and changes no list.
SELECT 'offers_are_retained', count(*) FILTER (is_removed), count(*) FROM catalog_changes WHERE NOT has_ended
UNION ALL
SELECT 'start_dates_are_retained', count(*) FILTER (has_lost_start), count(*)
FROM catalog_changes
WHERE has_future_start AND NOT is_removed
UNION ALL
SELECT 'end_dates_are_retained', count(*) FILTER (has_lost_end), count(*)
FROM catalog_changes
WHERE has_end AND NOT is_removed;
