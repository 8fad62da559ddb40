"""The choice of positives and negatives for a training batch."""

import numpy as np

from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.recommenders.ncf.sampler import BatchSampler
from ncf_pipeline.model.recommenders.negative_sampling import PeriodicSampler


def test_sampler_with_one_unresponded_offer_uses_it_as_only_negative():
    unresponded_offer = 5
    customers = np.array([0, 0, 0, 0, 0, 1, 1])
    offers = np.array([0, 1, 2, 3, 4, unresponded_offer, 0])
    days = np.arange(len(offers), dtype=float)
    sampler = BatchSampler(Interactions.from_sorted_arrays(customers, offers, days, (2, 6)), use_recency=True)
    generator = np.random.default_rng(0)
    for _ in range(50):
        batch = sampler.sample_batch(np.array([0]), generator)
        negative_offers = batch.offers[np.flatnonzero(batch.negative_weights[0])]
        positive_offers = batch.offers[batch.event_columns[0]]
        assert negative_offers.tolist() == [unresponded_offer]
        assert unresponded_offer not in positive_offers


def test_periodic_sampler_includes_each_index_within_one_of_its_expected_count():
    rng = np.random.default_rng(0)
    probabilities = np.append(rng.random(50), [0, 1])
    sampler = PeriodicSampler(probabilities, rng)

    samples = np.concatenate([sampler.draw_sample() for _ in range(200)])

    assert (np.abs(np.bincount(samples, minlength=52) - 200 * probabilities) < 1).all()
