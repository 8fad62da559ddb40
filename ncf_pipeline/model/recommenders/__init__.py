"""The `Recommender` interface, and the models that implement it."""
