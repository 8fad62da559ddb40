"""Classify the values of the outcome column."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from ncf_pipeline.config.schema import OutcomeMapping
from ncf_pipeline.errors import UsageError


class OutcomeType(StrEnum):
    """The meaning of an outcome value. The values are hashed into stored event samples, so they must not change."""

    RESPONSE = "response"
    REFUSAL = "refusal"
    # A label of 0. It has no attribution window and, unlike a refusal, does not make the pair ineligible.
    NEGATIVE_LABEL = "miss"
    IMPRESSION = "exposure"
    IGNORED = "ignore"
    # A step towards a response, such as a product view. It informs the model, but is not its target.
    INTEREST = "interest"


DEFAULT_OPT_OUT_VALUES = ("opt_out", "opted_out", "unsubscribe", "unsubscribed")
# Besides everyday words, these are the standard event names of GA4 (view_item) and Segment (Product Viewed).
DEFAULT_OUTCOME_VALUES = {
    OutcomeType.RESPONSE: (
        "1", "true", "t", "yes", "y", "click", "clicked", "conversion", "convert", "converted", "accept", "accepted",
        "share", "save", "purchase", "purchased", "buy", "order", "transaction", "redeem", "redeemed", "like", "liked",
        "bought", "ordered", "ecommerce_purchase", "in_app_purchase", "select_promotion", "order_completed",
        "completed_order", "promotion_clicked", "coupon_applied", "product_shared",
    ),
    OutcomeType.INTEREST: (
        "view", "viewed", "pv", "detail", "product_view", "item_view", "cart", "add_to_cart", "added_to_cart",
        "add_to_basket", "basket", "wishlist", "fav", "favorite", "favourite", "checkout", "view_item", "select_item",
        "add_to_wishlist", "view_cart", "begin_checkout", "add_shipping_info", "add_payment_info", "product_viewed",
        "viewed_product", "product_clicked", "product_added", "added_product", "product_added_to_wishlist",
        "wishlist_product_added_to_cart", "cart_viewed", "checkout_started", "checkout_step_viewed",
        "checkout_step_completed", "payment_info_entered",
    ),
    OutcomeType.NEGATIVE_LABEL: ("0", "false", "f", "no", "n"),
    OutcomeType.REFUSAL: (
        "not_interested", "dismiss", "dismissed", "complaint", "reject", "rejected", "decline", "declined", "dislike",
        "disliked", *DEFAULT_OPT_OUT_VALUES,
    ),
    OutcomeType.IMPRESSION: ("impression", "defer", "shown", "sent", "delivered", "view_promotion", "promotion_viewed"),
    OutcomeType.IGNORED: (
        "remove_from_cart", "refund", "view_item_list", "view_search_results", "search", "page_view", "screen_view",
        "session_start", "first_visit", "first_open", "user_engagement", "scroll", "login", "sign_up", "form_start",
        "form_submit", "product_removed", "removed_product", "product_removed_from_wishlist", "product_list_viewed",
        "product_list_filtered", "products_searched", "product_reviewed", "cart_shared", "order_updated",
        "order_refunded", "order_cancelled", "coupon_entered", "coupon_denied", "coupon_removed",
    ),
}  # fmt: skip
# Store format 1 has no interest type. It hashed these normalized values as responses, and a view as an impression.
INTEREST_HASHED_AS_RESPONSE = ("addtocart", "cart")
# Parts of a normalized interest value that shows an intent to respond, which a view does not.
INTENT_PATTERN = re.compile(r"cart|basket|checkout|added|shipping|payment|wishlist|fav")
OUTCOME_CONFIG_HINT = "under source.outcomes as positive, interest, negative, exposure, suppress (an opt-out) or ignore"
# Outcome values with this many numbers above 1 are a rating scale, on which 0 and 1 are not labels.
MIN_SCALE_VALUE_COUNT = 2
NUMBER_PATTERN = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")


@dataclass(frozen=True)
class ClassifiedOutcome:
    """One distinct value of the outcome column.

    Attributes:
        value: The value as the source has it.
        normalized_value: The result of `normalize_outcome`.
        outcome_type: Its meaning, or None if it is neither a default nor a configured value.
        is_opt_out: Whether it makes the customer ineligible for every offer.
    """

    value: str
    normalized_value: str
    outcome_type: OutcomeType | None
    is_opt_out: bool

    @property
    def is_intent(self) -> bool:
        return self.outcome_type is OutcomeType.INTEREST and bool(INTENT_PATTERN.search(self.normalized_value))

    @property
    def hashed_type(self) -> OutcomeType | None:
        """The type in the event's hash, which is the same in every release."""
        if self.outcome_type is not OutcomeType.INTEREST:
            return self.outcome_type
        return OutcomeType.RESPONSE if self.normalized_value in INTEREST_HASHED_AS_RESPONSE else OutcomeType.IMPRESSION


def normalize_outcome(value: str) -> str:
    """Return a number in its shortest form, and any other `value` without case and separators.

    The result is stored with each opt-out, so the normalization must not change.
    """
    if NUMBER_PATTERN.fullmatch(value):
        return f"{float(value.replace(',', '.')):g}"
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", value).casefold())


def get_opt_out_values(mapping: OutcomeMapping) -> set[str]:
    """Return the normalized outcome values that are opt-outs under `mapping`."""
    if mapping.suppress == ():
        return set()
    reassigned_values = _normalize_outcomes(mapping.positive + mapping.interest + mapping.exposure + mapping.ignore)
    default_values = _normalize_outcomes(DEFAULT_OPT_OUT_VALUES) - reassigned_values
    return default_values | _normalize_outcomes(mapping.suppress or ())


def classify_outcomes(values: Iterable[str], mapping: OutcomeMapping) -> list[ClassifiedOutcome]:
    """Classify each of `values` by `mapping`, or else by the default values.

    Raises:
        UsageError: `mapping` lists a value twice.
    """
    opt_out_values = get_opt_out_values(mapping)
    default_types = _get_default_types()
    opt_out_types = dict.fromkeys(opt_out_values, OutcomeType.REFUSAL)
    types_by_value = default_types | opt_out_types | _get_configured_types(mapping, default_types)
    classified_outcomes = []
    for value in values:
        normalized_value = normalize_outcome(value)
        classified_outcomes.append(
            ClassifiedOutcome(
                value=value,
                normalized_value=normalized_value,
                outcome_type=types_by_value.get(normalized_value),
                is_opt_out=normalized_value in opt_out_values,
            )
        )
    return classified_outcomes


def get_listed_values(mapping: OutcomeMapping) -> set[str]:
    """Return the normalized values that `mapping` lists under any key."""
    listed_values = mapping.positive + mapping.interest + mapping.negative + mapping.exposure + mapping.ignore
    return _normalize_outcomes(listed_values + (mapping.suppress or ()))


def is_above_one(normalized_value: str) -> bool:
    """Return whether `normalized_value` is a number that a rating scale has, but a binary label does not."""
    return bool(NUMBER_PATTERN.fullmatch(normalized_value)) and float(normalized_value) > 1


def _normalize_outcomes(values: Iterable[str]) -> set[str]:
    return set(map(normalize_outcome, values))


def _get_default_types() -> dict[str, OutcomeType]:
    return {
        normalize_outcome(value): outcome_type
        for outcome_type, values in DEFAULT_OUTCOME_VALUES.items()
        for value in values
    }


def _get_configured_types(mapping: OutcomeMapping, default_types: dict[str, OutcomeType]) -> dict[str, OutcomeType]:
    values_by_type = {
        OutcomeType.RESPONSE: mapping.positive,
        OutcomeType.INTEREST: mapping.interest,
        OutcomeType.REFUSAL: mapping.negative,
        OutcomeType.IMPRESSION: mapping.exposure,
        OutcomeType.IGNORED: mapping.ignore,
    }
    is_rating_scale = sum(map(is_above_one, get_listed_values(mapping))) >= MIN_SCALE_VALUE_COUNT
    label_values = {
        value for value, default_type in default_types.items() if default_type is OutcomeType.NEGATIVE_LABEL
    }
    if is_rating_scale:
        label_values.remove("0")
    configured_types: dict[str, OutcomeType] = {}
    for outcome_type, values in values_by_type.items():
        for value in map(normalize_outcome, values):
            if value in configured_types:
                raise UsageError(f"source.outcomes lists {value!r} twice; list it once, under one key.")
            # Listing a label such as 0 under `negative` does not turn it into a refusal.
            is_label = outcome_type == OutcomeType.REFUSAL and value in label_values
            configured_types[value] = OutcomeType.NEGATIVE_LABEL if is_label else outcome_type
    return configured_types
