"""Write query results and copies of the live tables outside the store."""
