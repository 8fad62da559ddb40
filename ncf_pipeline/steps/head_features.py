"""The head's features for a model's embeddings, with what the run's catalogue says about the offers."""

from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.steps.dataset import StagedDataset


def build_head_features(dataset: StagedDataset, embeddings: Embeddings, counts: CountFeatures) -> HeadFeatures:
    return HeadFeatures.from_embeddings(embeddings, counts, dataset.offer_attributes, dataset.offer_start_days)
