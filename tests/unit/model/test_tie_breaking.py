"""The order of equal scores, across the blocks into which ranking divides the customers."""

import pytest

from tests.helpers.ranking import rank_tied_scores


@pytest.fixture(scope="module")
def top_indices():
    return rank_tied_scores(customer_count=50_000)


def test_recommendations_with_tied_scores_take_lowest_eligible_offer_indices(top_indices):
    offer_indices, _ = top_indices
    assert offer_indices[0].tolist() == [0, 2, 3]
    assert (offer_indices[1:] == [0, 1, 2]).all()


def test_audiences_with_tied_scores_take_lowest_eligible_customer_indices(top_indices):
    _, customer_indices = top_indices
    assert customer_indices[:2].tolist() == [[0, 1, 2], [1, 2, 3]]
