-- A subquery for detect_formula_cells.sql.
-- Input: the warehouse's customer_embeddings and offer_embeddings.
-- Output: every customer id and offer id of the champion, in one column.
SELECT customer_id FROM customer_embeddings UNION ALL SELECT offer_id FROM offer_embeddings
