"""Neural collaborative filtering (He et al., 2017): the architectures `dot`, `gmf`, `mlp` and `neumf`."""
