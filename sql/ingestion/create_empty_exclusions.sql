-- Input: none. Output: the table exclusions, empty, with the columns of clean_exclusions.sql.
CREATE OR REPLACE TABLE exclusions (customer_id VARCHAR, offer_id VARCHAR);
