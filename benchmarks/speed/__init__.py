"""Training and scoring times, compared with baselines that are timed in the same run."""
