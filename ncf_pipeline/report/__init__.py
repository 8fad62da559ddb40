"""A version's text summary and its HTML report."""
