"""Measure the training time to a target hit rate on MovieLens-1M. It needs only PyTorch, NumPy, Numba and PyArrow:

python -m benchmarks.speed.training MOVIELENS_DIRECTORY [--tune]
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product, starmap
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from benchmarks.movielens import LeaveOneOutSplit
from ncf_pipeline.model.config import AUTO_ARCHITECTURE, ModelConfig
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.embeddings import Embeddings
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.head_fitting import fit_head
from ncf_pipeline.model.ranking.linear_head import HeadFeatures
from ncf_pipeline.model.recommenders.device import resolve_device
from ncf_pipeline.model.recommenders.ncf.recommender import NCFRecommender
from ncf_pipeline.model.recommenders.registry import BASELINE_ARCHITECTURE

# Returns the scores of the split's candidates under the current weights.
CandidateScorer = Callable[[], np.ndarray]
# Advancing the iterator trains the model to its next checkpoint.
Checkpoints = Iterator[CandidateScorer]


class ReferenceParameters(NamedTuple):
    batch_size: int
    embedding_dim: int
    learning_rate: float


DEVICE = resolve_device(ModelConfig())
NEUMF_TARGET_HIT_RATE = 0.69
REFERENCE_GRID = list(starmap(ReferenceParameters, product((16384, 8192, 32768), (24, 32, 64), (0.006, 0.004, 0.002))))
# The entry of `REFERENCE_GRID` that `--tune` found to reach the target first.
REFERENCE_PARAMETERS = ReferenceParameters(batch_size=16384, embedding_dim=24, learning_rate=0.006)
REFERENCE_HIDDEN_DIM = 32
REFERENCE_NEGATIVES_PER_POSITIVE = 4
REFERENCE_CHECKPOINTS_PER_EPOCH = 4
TUNING_TIMEOUT_SECONDS = 60.0


def measure_time_to_targets(
    split: LeaveOneOutSplit, checkpoints: Checkpoints, target_hit_rates: Sequence[float], timeout_seconds: float = 120
) -> list[float]:
    """Return the training seconds until HR@10 reaches each target, or infinity for a target that is not reached.

    The time to evaluate a checkpoint is excluded.
    """
    seconds_by_target = {}
    training_seconds = 0.0
    start_time = time.perf_counter()
    for score_candidates in checkpoints:
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        training_seconds += time.perf_counter() - start_time
        hit_rate = split.compute_metrics(score_candidates()).hit_rate
        for target in target_hit_rates:
            if hit_rate >= target:
                seconds_by_target.setdefault(target, training_seconds)
        if training_seconds > timeout_seconds or len(seconds_by_target) == len(target_hit_rates):
            break
        start_time = time.perf_counter()
    return [seconds_by_target.get(target, math.inf) for target in target_hit_rates]


def train_pipeline_model(split: LeaveOneOutSplit, config: ModelConfig, use_head: bool = False) -> Checkpoints:
    """Train with the pipeline's trainer. As for the baselines, the events are already in memory and none is held out.

    Without a holdout, the head keeps its prior weights. With `use_head`, the time to compute the head's features at
    every checkpoint counts as training time.
    """
    interactions = split.build_interactions()
    dataset = Dataset(interactions, has_timestamps=True)
    empty_holdout = HoldoutSplit.from_cutoff(interactions, np.inf, exclude_responded=True)
    customer_indices = np.arange(split.customer_count)

    def build_candidate_scorer(embeddings: Embeddings) -> CandidateScorer:
        if not use_head:
            return lambda: embeddings.score_candidates(customer_indices, split.candidates)
        counts = CountFeatures.from_interactions(interactions, empty_holdout, config)
        features = HeadFeatures.from_embeddings(embeddings, counts, attributes=None)
        scorer = fit_head(empty_holdout, features).build_scorer(features)
        return lambda: scorer.score_pairs(*split.list_candidate_pairs()).reshape(split.candidates.shape)

    # Only the work inside this generator is timed.
    def generate_checkpoints() -> Checkpoints:
        architecture = BASELINE_ARCHITECTURE if config.architecture == AUTO_ARCHITECTURE else config.architecture
        spec = NCFRecommender.build_spec(architecture, dataset, config)
        recommender = NCFRecommender(spec, config, interactions.matrix_shape)
        trainer = recommender.start_training(dataset)
        yield build_candidate_scorer(recommender.compute_embeddings(dataset))
        for _ in recommender.train_epochs(trainer, empty_holdout.validation_sample):
            yield build_candidate_scorer(recommender.compute_embeddings(dataset))

    return generate_checkpoints()


class ReferenceNeuMF(nn.Module):
    """NeuMF (He et al., 2017) with one hidden layer, in plain PyTorch."""

    def __init__(self, customer_count: int, offer_count: int, embedding_dim: int) -> None:
        super().__init__()
        self.gmf_customers = nn.Embedding(customer_count, embedding_dim)
        self.gmf_offers = nn.Embedding(offer_count, embedding_dim)
        self.mlp_customers = nn.Embedding(customer_count, embedding_dim)
        self.mlp_offers = nn.Embedding(offer_count, embedding_dim)
        self.hidden_layer = nn.Linear(2 * embedding_dim, REFERENCE_HIDDEN_DIM)
        self.output_layer = nn.Linear(embedding_dim + REFERENCE_HIDDEN_DIM, 1)
        for table in (self.gmf_customers, self.gmf_offers, self.mlp_customers, self.mlp_offers):
            nn.init.normal_(table.weight, std=0.01)

    def forward(self, customer_indices: torch.Tensor, offer_indices: torch.Tensor) -> torch.Tensor:
        """Return the logit of each pair. Both arguments and the result have the same shape."""
        gmf_output = self.gmf_customers(customer_indices) * self.gmf_offers(offer_indices)
        mlp_input = torch.cat([self.mlp_customers(customer_indices), self.mlp_offers(offer_indices)], dim=-1)
        mlp_output = self.hidden_layer(mlp_input).relu()
        return self.output_layer(torch.cat([gmf_output, mlp_output], dim=-1))[..., 0]


def train_reference_model(split: LeaveOneOutSplit, parameters: ReferenceParameters, seed: int = 0) -> Checkpoints:
    """Train `ReferenceNeuMF` with one row per pair, new uniform negatives in each epoch, and dense Adam."""
    torch.manual_seed(seed)
    positive_customers = torch.tensor(split.customer_indices, device=DEVICE).long()
    positive_offers = torch.tensor(split.offer_indices, device=DEVICE).long()
    candidates = torch.tensor(split.candidates, device=DEVICE).long()
    model = ReferenceNeuMF(split.customer_count, split.offer_count, parameters.embedding_dim).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), parameters.learning_rate, fused=True)
    # An epoch's rows are all positives, followed by all negatives.
    positive_count = len(positive_offers)
    negative_count = REFERENCE_NEGATIVES_PER_POSITIVE * positive_count
    customers = positive_customers.repeat(1 + REFERENCE_NEGATIVES_PER_POSITIVE)
    labels = (torch.arange(len(customers), device=DEVICE) < positive_count).float()

    @torch.no_grad()
    def score_candidates() -> np.ndarray:
        candidate_customers = torch.arange(split.customer_count, device=DEVICE)[:, None].expand_as(candidates)
        return model(candidate_customers, candidates).cpu().numpy()

    # Only the work inside this generator is timed.
    def generate_checkpoints() -> Checkpoints:
        while True:
            negative_offers = torch.randint(split.offer_count, (negative_count,), device=DEVICE)
            offers = torch.cat([positive_offers, negative_offers])
            shuffled_rows = torch.randperm(len(offers), device=DEVICE)
            for checkpoint_rows in shuffled_rows.chunk(REFERENCE_CHECKPOINTS_PER_EPOCH):
                for batch_rows in checkpoint_rows.split(parameters.batch_size):
                    optimizer.zero_grad()
                    logits = model(customers[batch_rows], offers[batch_rows])
                    loss = nn.functional.binary_cross_entropy_with_logits(logits, labels[batch_rows])
                    loss.backward()
                    optimizer.step()
                yield score_candidates

    return generate_checkpoints()


def compare_neumf_training(split: LeaveOneOutSplit, repeat_count: int) -> tuple[float, float]:
    """Return the median seconds to `NEUMF_TARGET_HIT_RATE` of the pipeline's `neumf`, and of the reference."""

    def time_pipeline(seed: int) -> float:
        config = ModelConfig(architecture="neumf", recency=False, seed=seed)
        (seconds,) = measure_time_to_targets(split, train_pipeline_model(split, config), [NEUMF_TARGET_HIT_RATE])
        return seconds

    def time_reference(seed: int) -> float:
        checkpoints = train_reference_model(split, REFERENCE_PARAMETERS, seed)
        (seconds,) = measure_time_to_targets(split, checkpoints, [NEUMF_TARGET_HIT_RATE])
        return seconds

    time_pipeline(seed=0)  # A warm-up, which loads the compiled kernels.
    pipeline_seconds = median(map(time_pipeline, range(repeat_count)))
    reference_seconds = median(map(time_reference, range(repeat_count)))
    return pipeline_seconds, reference_seconds


def tune_reference_model(split: LeaveOneOutSplit) -> None:
    """Print the time to the target of each entry of `REFERENCE_GRID`, stopping any that exceeds the best so far."""
    best_seconds = TUNING_TIMEOUT_SECONDS
    for parameters in REFERENCE_GRID:
        checkpoints = train_reference_model(split, parameters)
        (seconds,) = measure_time_to_targets(split, checkpoints, [NEUMF_TARGET_HIT_RATE], timeout_seconds=best_seconds)
        best_seconds = min(best_seconds, seconds)
        print(f"{parameters}: {seconds:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movielens", type=Path, help="the directory of train.parquet and test.parquet")
    parser.add_argument("--tune", action="store_true", help="search for the reference model's fastest hyperparameters")
    arguments = parser.parse_args()
    split = LeaveOneOutSplit.load_test_split(arguments.movielens)
    if arguments.tune:
        tune_reference_model(split)
        return
    pipeline_seconds, reference_seconds = compare_neumf_training(split, repeat_count=3)
    print(
        f"Time to HR@10 {NEUMF_TARGET_HIT_RATE} on {DEVICE}: "
        f"neumf {pipeline_seconds:.2f} s, reference NeuMF {reference_seconds:.2f} s"
    )


if __name__ == "__main__":
    main()
