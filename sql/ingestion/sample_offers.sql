-- Input: the table raw_offers. Output: the table sampled_cells, with one row for each row and attribute.
CREATE OR REPLACE TEMP TABLE sampled_cells AS SELECT unnest(attributes, recursive := true) FROM raw_offers;
