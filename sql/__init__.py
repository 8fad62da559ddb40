"""The SQL files, in a subdirectory for each purpose. `ncf_pipeline.database.execute_sql_file` runs them."""
