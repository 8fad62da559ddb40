-- Input: none. Output: the table offers, empty, with the columns of clean_offers.sql.
CREATE OR REPLACE TABLE offers (offer_id VARCHAR, name VARCHAR, starts_at BIGINT, ends_at BIGINT, attributes VARCHAR[]);
