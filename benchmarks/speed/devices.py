"""Compare training on a GPU and on the same machine's CPUs. It needs only PyTorch, NumPy, Numba and PyArrow:

python -m benchmarks.speed.devices [--events N]
"""

import argparse
import time

import numpy as np

from benchmarks.markdown import print_table_header, print_table_row
from benchmarks.synthetic_data import SyntheticDataset, to_model_inputs
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.fitting import ModelFitter
from ncf_pipeline.model.recommenders.factory import build_spec

ARCHITECTURES = ("dot", "neumf")
DEVICES = ("cpu", "cuda")
EVENTS_PER_CUSTOMER = 20
OFFER_COUNT = 2000
# Accuracy is measured on one in this many warm customers.
CUSTOMER_SAMPLE_STRIDE = 100


def compare_devices(event_count: int) -> None:
    """Print each training time, and the fraction of customers whose top offer is in their own cluster."""
    dataset = SyntheticDataset(event_count // EVENTS_PER_CUSTOMER, OFFER_COUNT)
    interactions, holdout = to_model_inputs(dataset.generate_responses(event_count))
    warm_up_history = SyntheticDataset(customer_count=500, offer_count=100).generate_responses(10_000)
    warm_customers = np.flatnonzero(interactions.counts_by_customer >= MIN_WARM_INTERACTIONS)
    sampled_customers = warm_customers[::CUSTOMER_SAMPLE_STRIDE]
    candidates = np.tile(np.arange(OFFER_COUNT), (len(sampled_customers), 1))

    print_table_header("architecture", "device", "training time", "epochs", "top offer in own cluster")
    for architecture in ARCHITECTURES:
        for device in DEVICES:
            config = ModelConfig(device=device)
            fitter = ModelFitter(interactions, holdout, config)
            spec = build_spec(architecture, fitter.dataset, config)
            # A warm-up, which loads the compiled kernels.
            ModelFitter(*to_model_inputs(warm_up_history), config).fit_full(spec)

            start_time = time.perf_counter()
            result = fitter.fit_full(spec)
            seconds = time.perf_counter() - start_time

            embeddings = result.serving_model.compute_embeddings(fitter.dataset)
            top_offers = embeddings.score_candidates(sampled_customers, candidates).argmax(axis=1)
            is_own_cluster = top_offers % dataset.cluster_count == sampled_customers % dataset.cluster_count
            epoch_count = len(result.epochs)
            print_table_row(
                f"`{architecture}`", device, f"{seconds:.1f} s", str(epoch_count), f"{is_own_cluster.mean():.1%}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000, help="the number of events to generate")
    compare_devices(parser.parse_args().events)


if __name__ == "__main__":
    main()
