-- Inputs: the table's name, its column definitions and a query for its rows. Output: the table in the schema main.
CREATE TABLE main.{table} ({columns});
INSERT INTO main.{table} BY NAME {select_query};
