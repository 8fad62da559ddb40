"""The data checks: bounds on DuckDB's profile of the history, and Great Expectations on the partition's rows."""
