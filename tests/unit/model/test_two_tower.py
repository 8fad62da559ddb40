"""What `two_tower` learns from attributes. The contract suite covers it without them."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.model.data.attributes import Attributes
from ncf_pipeline.model.data.dataset import Dataset
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.model.data.pairs import PairSet
from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.recommenders.base import FineTuningStage, Recommender
from ncf_pipeline.model.recommenders.factory import build_spec, copy_recommender, create_recommender
from ncf_pipeline.model.recommenders.two_tower.history import History
from ncf_pipeline.model.recommenders.two_tower.sampler import DropoutEligibility, TowerSampler

CUSTOMER_COUNT = 800
OFFER_COUNT = 24
TRIALS_PER_CUSTOMER = 8
# The customers and offers from these indices on have no events.
FIRST_NEW_CUSTOMER = 760
FIRST_NEW_OFFER = 20
COLD_CUSTOMER = 0
RARE_VALUE = 4
CONFIG = ModelConfig(embedding_dim=4, max_epochs=4, device="cpu")
CUSTOMERS = np.arange(CUSTOMER_COUNT)
OFFERS = np.arange(OFFER_COUNT)


def is_preferred(customers: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """The exclusive or of two customer attributes and one offer attribute, which no sum of embeddings can express."""
    return (customers + customers // 2 + offers) % 2 == 1


def build_attributes(rows: np.ndarray, values: np.ndarray) -> Attributes:
    value_count = values.max() + 1
    matrix = PairSet.from_arrays(rows, values, (rows.max() + 1, value_count))
    return Attributes(matrix, value_keys=100 + np.arange(value_count))


def generate_dataset() -> Dataset:
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(FIRST_NEW_CUSTOMER), TRIALS_PER_CUSTOMER)[TRIALS_PER_CUSTOMER // 2 :]
    offers = rng.integers(FIRST_NEW_OFFER, size=len(customers))
    is_response = rng.random(len(customers)) < np.where(is_preferred(customers, offers), 0.9, 0.1)
    matrix_shape = CUSTOMER_COUNT, OFFER_COUNT
    interactions = Interactions.from_sorted_arrays(customers, offers, np.zeros(len(offers)), matrix_shape, is_response)
    # Six customers share the rare value, but only four of them have events.
    rare_value_customers = FIRST_NEW_CUSTOMER + np.arange(-4, 2)
    customer_attributes = build_attributes(
        np.concatenate([CUSTOMERS, CUSTOMERS, rare_value_customers]),
        np.concatenate([CUSTOMERS % 2, 2 + CUSTOMERS // 2 % 2, np.full(6, RARE_VALUE)]),
    )
    return Dataset(interactions, False, customer_attributes, build_attributes(OFFERS, OFFERS % 2))


DATA = generate_dataset()


def train_model(data: Dataset, config: ModelConfig = CONFIG) -> Recommender:
    model = create_recommender(build_spec("two_tower", data, config), config, data.interactions.matrix_shape)
    list(model.fit(data, HoldoutSplit.from_cutoff(data.interactions, np.inf, True).validation_sample))
    return model


def compute_logits(model: Recommender, data: Dataset = DATA) -> np.ndarray:
    return model.compute_embeddings(data).score_candidates(CUSTOMERS, np.tile(OFFERS, (CUSTOMER_COUNT, 1)))


def compute_new_pair_accuracy(model: Recommender) -> float:
    is_correct = (compute_logits(model) > 0) == is_preferred(CUSTOMERS[:, None], OFFERS)
    return is_correct[FIRST_NEW_CUSTOMER:, FIRST_NEW_OFFER:].mean()


@pytest.fixture(scope="module")
def model() -> Recommender:
    return train_model(DATA)


def test_fit_learns_attribute_interaction_for_new_customers_and_offers(model):
    assert compute_new_pair_accuracy(model) == 1


def test_fine_tune_with_first_attributes_learns_them():
    model = train_model(replace(DATA, customer_attributes=None, offer_attributes=None))
    list(model.fine_tune(DATA, FineTuningStage.INCREMENTAL))
    assert compute_new_pair_accuracy(model) == 1


def test_cold_rows_do_not_depend_on_id_embeddings(model):
    checkpoint = deepcopy(model.to_checkpoint())
    checkpoint.customer_arrays["customer_id_table"][:] += 1
    checkpoint.offer_arrays["offer_id_table"][FIRST_NEW_OFFER:] += 1
    changed_model = copy_recommender(model)
    changed_model.load_checkpoint(checkpoint)

    is_unchanged = (compute_logits(changed_model) == compute_logits(model)).all(1)

    assert np.flatnonzero(is_unchanged).tolist() == [COLD_CUSTOMER, *CUSTOMERS[FIRST_NEW_CUSTOMER:]]


def test_restored_model_matches_values_by_key_after_renumbering(model):
    attributes = DATA.customer_attributes
    reversed_attributes = build_attributes(attributes.entry_rows, RARE_VALUE - attributes.entry_values)
    data = replace(DATA, customer_attributes=replace(reversed_attributes, value_keys=attributes.value_keys[::-1]))
    np.testing.assert_array_equal(compute_logits(copy_recommender(model), data), compute_logits(model))


def test_checkpoint_omits_value_of_fewer_than_five_trained_customers(model):
    stored_keys = model.to_checkpoint().shared_arrays["customer_value_keys"]
    assert stored_keys.tolist() == np.delete(DATA.customer_attributes.value_keys, RARE_VALUE).tolist()


@pytest.mark.parametrize("is_labelled", [True, False])
def test_batch_pools_none_of_its_targets(is_labelled):
    history = History.from_interactions(replace(DATA.interactions, is_labelled=is_labelled), use_recency=False)
    eligibility = DropoutEligibility(CUSTOMERS >= 0, OFFERS >= 0, CUSTOMERS >= 0, OFFERS >= 0)
    sampler = TowerSampler(history, history.labels, eligibility, np.random.default_rng(0))

    batch = sampler.sample_batch(sampler.active_customers)

    pooled_rows = np.repeat(np.arange(len(batch.customers)), np.diff(batch.histories.row_offsets))
    assert len(pooled_rows) > len(batch.customers)
    assert not (batch.target_columns[pooled_rows] == batch.histories.indices[:, None]).any()
    own_pairs = PairSet.from_arrays(history.customers, history.offers, history.matrix_shape)
    assert own_pairs.contains_pairs(batch.customers[:, None], batch.offers[batch.target_columns]).all()
