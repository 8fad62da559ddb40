"""The accuracy of `ncf run` and `ncf score`, compared with tuned baselines."""
