"""Training, ranking and evaluation on arrays. Customers and offers are indices here: no ids, files or databases."""
