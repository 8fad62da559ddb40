-- Merge the newly read rules into the stored ones.
-- Input: the inputs and tables of count_removals.sql; the tables stored_withdrawn_offers, stored_opt_outs,
--        new_opt_outs, stored_refusals and new_refusals; $keep_exclusions, $keep_offers, $keep_start_dates and
--        $keep_end_dates, each of which defers that kind of removal; $keep_known_offers, which defers every change to
--        a listed or withdrawn offer, apart from its end or its removal; and $has_catalog.
-- Output: the tables merged_catalog, merged_withdrawn_offers, merged_exclusions, merged_opt_outs and merged_refusals.
CREATE OR REPLACE TEMP TABLE deferred_offers AS
SELECT offer_id
FROM catalog_changes
WHERE (is_still_offered AND $keep_known_offers)
   OR (is_removed AND $keep_offers)
   OR (has_lost_start AND $keep_start_dates)
   OR (has_lost_end AND $keep_end_dates)
UNION ALL
SELECT offer_id FROM stored_withdrawn_offers WHERE $keep_known_offers;

CREATE OR REPLACE TEMP TABLE merged_catalog AS
FROM new_catalog ANTI JOIN deferred_offers USING (offer_id)
UNION ALL
FROM stored_catalog SEMI JOIN deferred_offers USING (offer_id)
ORDER BY offer_id, starts_at, ends_at;

-- An offer stays withdrawn until a catalogue lists it again, or until the removal of the whole catalogue is accepted.
CREATE OR REPLACE TEMP TABLE merged_withdrawn_offers AS
SELECT offer_id
FROM (SELECT offer_id FROM stored_withdrawn_offers UNION SELECT offer_id FROM stored_catalog)
ANTI JOIN merged_catalog USING (offer_id)
WHERE $has_catalog OR $keep_offers
ORDER BY offer_id;

CREATE OR REPLACE TEMP TABLE merged_exclusions AS
FROM new_exclusions UNION FROM removed_exclusions WHERE $keep_exclusions
ORDER BY ALL;

CREATE OR REPLACE TEMP TABLE merged_opt_outs AS
SELECT customer_id, word, min(since) AS since
FROM (FROM stored_opt_outs UNION ALL BY NAME FROM new_opt_outs)
GROUP BY ALL
ORDER BY ALL;

-- Both times only ever increase, so the order in which partitions are run does not matter.
CREATE OR REPLACE TEMP TABLE merged_refusals AS
SELECT customer_id, offer_id, outcome, max(refused_at) AS refused_at, max(responded_at) AS responded_at
FROM (FROM stored_refusals UNION ALL BY NAME FROM new_refusals)
GROUP BY customer_id, offer_id, outcome
-- A format-1 refusal has no outcome and an assumed time. The pair's real refusal replaces it.
QUALIFY outcome IS NOT NULL OR count(outcome) OVER (PARTITION BY customer_id, offer_id) = 0
ORDER BY ALL;
