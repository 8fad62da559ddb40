"""Metrics, baselines, the quality gate, embedding health, and alignment between versions."""
