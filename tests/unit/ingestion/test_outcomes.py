import pytest

from ncf_pipeline.config.schema import OutcomeMapping
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.outcomes import OutcomeType, classify_outcomes, get_opt_out_values, normalize_outcome


@pytest.mark.parametrize(("value", "expected"), [("Add-To Cart", "addtocart"), ("1.0", "1"), ("0,50", "0.5")])
def test_normalize_outcome_with_text_or_number_returns_canonical_form(value, expected):
    assert normalize_outcome(value) == expected


@pytest.mark.parametrize(
    ("value", "mapping", "expected_type"),
    [
        ("Purchase", OutcomeMapping(), OutcomeType.RESPONSE),
        ("dismiss", OutcomeMapping(), OutcomeType.REFUSAL),
        ("0", OutcomeMapping(), OutcomeType.NEGATIVE_LABEL),
        ("view", OutcomeMapping(), OutcomeType.INTEREST),
        ("Order Completed", OutcomeMapping(), OutcomeType.RESPONSE),
        ("view_item", OutcomeMapping(), OutcomeType.INTEREST),
        ("remove_from_cart", OutcomeMapping(), OutcomeType.IGNORED),
        ("view", OutcomeMapping(exposure=("view",)), OutcomeType.IMPRESSION),
        ("click", OutcomeMapping(interest=("click",)), OutcomeType.INTEREST),
        ("wink", OutcomeMapping(), None),
        ("view", OutcomeMapping(positive=("view",)), OutcomeType.RESPONSE),
        ("0", OutcomeMapping(negative=("0",)), OutcomeType.NEGATIVE_LABEL),
        ("stop", OutcomeMapping(suppress=("stop",)), OutcomeType.REFUSAL),
        ("opt_out", OutcomeMapping(suppress=()), OutcomeType.REFUSAL),
        ("click", OutcomeMapping(ignore=("click",)), OutcomeType.IGNORED),
    ],
)
def test_classify_outcomes_under_mapping_returns_type(value, mapping, expected_type):
    (outcome,) = classify_outcomes([value], mapping)
    assert outcome.outcome_type == expected_type


def test_classify_outcomes_with_value_listed_twice_raises_error():
    with pytest.raises(UsageError, match=r"source\.outcomes"):
        classify_outcomes([], OutcomeMapping(positive=("view",), ignore=("View",)))


def test_opt_out_values_with_suppress_list_extend_defaults():
    default_values = get_opt_out_values(OutcomeMapping())
    assert get_opt_out_values(OutcomeMapping(suppress=("STOP",))) == default_values | {"stop"}


def test_opt_out_values_with_empty_suppress_list_are_empty():
    assert get_opt_out_values(OutcomeMapping(suppress=())) == set()


def test_opt_out_values_with_ignored_default_omit_it():
    assert get_opt_out_values(OutcomeMapping(ignore=("unsubscribe",))) == {"optout", "optedout", "unsubscribed"}


def test_interest_values_are_hashed_as_in_store_format_1():
    outcomes = classify_outcomes(["view", "Add to cart", "cart", "click"], OutcomeMapping())
    assert [outcome.hashed_type for outcome in outcomes] == ["exposure", "response", "response", "response"]
