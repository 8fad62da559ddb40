"""Interactions as arrays, and their split into training, validation and test sets."""
