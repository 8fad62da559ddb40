"""LightGCN (He et al., 2020), trained on the whole graph in each step."""
