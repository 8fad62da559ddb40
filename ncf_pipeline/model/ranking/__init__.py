"""From embeddings to calibrated scores, top-k lists and their explanations."""
