"""Accuracy and speed benchmarks. `docs/accuracy.md` and `docs/speed.md` hold their results."""
