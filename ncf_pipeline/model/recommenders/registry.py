"""The values of `model.architecture`, and the `Recommender` class of each.

A class is registered by its import path, so that validating a config does not import PyTorch. The contract tests
import and test every entry.
"""

RECOMMENDERS = {
    "dot": "ncf_pipeline.model.recommenders.ncf.recommender:NCFRecommender",
    "gmf": "ncf_pipeline.model.recommenders.ncf.recommender:NCFRecommender",
    "mlp": "ncf_pipeline.model.recommenders.ncf.recommender:NCFRecommender",
    "neumf": "ncf_pipeline.model.recommenders.ncf.recommender:NCFRecommender",
    "two_tower": "ncf_pipeline.model.recommenders.two_tower.recommender:TwoTowerRecommender",
    "lightgcn": "ncf_pipeline.model.recommenders.lightgcn.recommender:LightGCNRecommender",
    "sasrec": "ncf_pipeline.model.recommenders.sequential.recommender:SequentialRecommender",
    "bert4rec": "ncf_pipeline.model.recommenders.sequential.recommender:SequentialRecommender",
}

# The candidates of `architecture = "auto"`, cheapest first. Variants are tried only if their key is the best.
SEARCH_VARIANTS_BY_ARCHITECTURE: dict[str, tuple[str, ...]] = {
    "dot": (),
    "two_tower": (),
    "neumf": ("gmf", "mlp"),
    "lightgcn": (),
    "sasrec": ("bert4rec",),
}
# The search's first choice if the customers have attributes.
ATTRIBUTE_ARCHITECTURE = "two_tower"
# Trained beside every other architecture, and reported in `model_metrics`.
BASELINE_ARCHITECTURE = "dot"
