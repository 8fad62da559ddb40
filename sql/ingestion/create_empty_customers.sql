-- Input: none. Output: the tables customers and attribute_dates, empty, with the columns of clean_customers.sql.
CREATE OR REPLACE TABLE customers (customer_id VARCHAR, attributes STRUCT("column" VARCHAR, "value" VARCHAR)[]);

CREATE OR REPLACE TABLE attribute_dates (attribute_name VARCHAR, value VARCHAR, micros BIGINT);
