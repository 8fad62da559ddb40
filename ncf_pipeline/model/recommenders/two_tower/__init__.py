"""The two-tower model, which encodes customers and offers from their ids, attributes and histories."""
