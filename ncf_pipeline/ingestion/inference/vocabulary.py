"""The words that hint at a meaning. A hint selects a question or its proposed answer, and never classifies a row."""

import re
from enum import Enum, auto
from itertools import pairwise

from ncf_pipeline.ingestion.column_mapping import get_last_segment, split_words
from ncf_pipeline.ingestion.outcomes import DEFAULT_OUTCOME_VALUES, OutcomeType, normalize_outcome


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The normalized values of a flag. A column's other value, or its empty cell, is the opposite.
TRUE_VALUES = _parse_words("1 true t yes y x on ja j oui si sí sim wahr vrai")
FALSE_VALUES = _parse_words("0 -1 false f no n off nein nee non não falsch faux")
NEGATIONS = _parse_words("not no non never nicht")
NEGATING_PREFIXES = ("un", "dis", "non", "not", "no", "in")

# The words for a sale that was undone, in the languages that order systems commonly use.
REVERSAL_WORDS = _parse_words(
    "cancel cancelled canceled cancellation refund refunded return returned failed failure void voided rma chargeback "
    "reversed reversal creditnote creditmemo storno storniert retoure retourniert rückgabe erstattet gutschrift annulé "
    "annulée retour retourné retournée remboursé remboursée avoir cancelado cancelada devuelto devolución reembolsado "
    "devolvido annullato reso rimborsato geannuleerd geretourneerd"
)

# Outcome values beyond the default ones, by their likely type.
OUTCOME_WORDS = {
    OutcomeType.RESPONSE: _parse_words(
        "paid complete completed won win success successful succeeded positive up upvote upvoted love loved good used "
        "claimed responded response booked subscribed approved interested watched played redemption sale sold kept"
    ),
    OutcomeType.REFUSAL: _parse_words("negative down downvote downvoted hate hated bad refused blocked hide spam"),
    OutcomeType.IMPRESSION: _parse_words("skip skipped ignored expired lost received seen issued displayed"),
    OutcomeType.INTEREST: _parse_words("open opened browse browsed"),
    OutcomeType.IGNORED: REVERSAL_WORDS | _parse_words("bounced abandoned remove removed delete deleted undo"),
}

# Parts of a normalized outcome value that withdraws the customer's consent.
OPT_OUT_PATTERN = re.compile(r"unsub|opt(ed)?out|donot(contact|mail|email|call)|consent(withdrawn|revoked)")

# Words in a column's name.
RESPONSE_EVENT_WORDS = _parse_words("paid bought redemption conversion")
STATUS_NAME_WORDS = _parse_words("status statut estado stato")
FLAG_NAME_WORDS = _parse_words("is was has did flag ind")
OUTCOME_NAME_WORDS = _parse_words(
    "outcome result response feedback reaction verdict decision behavior behaviour action event interaction target"
)
# Categories whose values can resemble outcomes, such as "paid search" or "used".
CATEGORY_NAME_WORDS = _parse_words(
    "channel source medium referrer campaign country device platform category department condition page placement"
)
RATING_NAME_WORDS = _parse_words("rating ratings rated star stars score grade vote review satisfaction nps csat")
QUANTITY_NAME_WORDS = _parse_words("quantity qty units unit pieces pcs items count cnt amount menge anzahl")
# Numbers that are neither a rating nor a quantity, although their values can look like either.
OTHER_NUMBER_NAME_WORDS = _parse_words(
    "id key code no nr number store shop branch region zone channel category type segment tier level version position "
    "rank slot page line size age day weekday dow week month quarter year hour minute duration lat latitude lon lng "
    "longitude temp temperature offset tz profit margin balance discount tax"
)
PRICE_NAME_WORDS = _parse_words("price cost fee")

# The names and values that say whether an offer may be recommended.
AVAILABLE_WORDS = _parse_words(
    "active available availability enabled visible live published listed stock instock stocked sellable orderable "
    "purchasable eligible valid public online"
)
UNAVAILABLE_WORDS = _parse_words(
    "hidden hide discontinued disabled deleted archived retired removed expired delisted blocked suspended withdrawn "
    "paused draft sold soldout oos outofstock obsolete ended offline"
)
# Words that add no meaning to one of those, as in `is_in_stock` and `available_for_sale`.
STOP_WORDS = _parse_words("is has in on out of for sale flag status product item offer currently")
# The names of catalogue flags that only describe an offer.
DESCRIPTIVE_NAME_WORDS = _parse_words(
    "organic bio vegan vegetarian gluten halal kosher alcohol alcoholic frozen perishable fragile digital premium "
    "featured new bestseller sale promo discounted taxable brand branded label eco gift bundle free waterproof "
    "wireless handmade imported exclusive"
)


class Availability(Enum):
    AVAILABLE = auto()
    UNAVAILABLE = auto()


TYPES_BY_WORD = {
    normalize_outcome(word): outcome_type
    for words_by_type in (DEFAULT_OUTCOME_VALUES, OUTCOME_WORDS)
    for outcome_type, words in words_by_type.items()
    for word in words
    # On its own, such a value is as likely a country or a gender.
    if word not in TRUE_VALUES | FALSE_VALUES
}


def has_name_word(column_name: str, words: frozenset[str]) -> bool:
    """Return whether the last path segment of `column_name` contains one of `words`."""
    return not words.isdisjoint(split_words(get_last_segment(column_name)))


def is_reversal(text: str) -> bool:
    """Return whether a value or column name such as `Credit note` or `returned_at` is about an undone sale."""
    words = split_words(text)
    return not REVERSAL_WORDS.isdisjoint([*words, "".join(words)]) and NEGATIONS.isdisjoint(words)


def has_response_participle(name: str) -> bool:
    """Return whether `name` has a word such as `redeemed`, which describes an event and not an attribute."""
    words = [word for word in split_words(name) if word.endswith("ed") or word in RESPONSE_EVENT_WORDS]
    return bool(words) and infer_outcome_type(" ".join(words)) is OutcomeType.RESPONSE


def is_likely_opt_out(text: str) -> bool:
    return bool(OPT_OUT_PATTERN.search(normalize_outcome(text)))


def infer_outcome_type(text: str) -> OutcomeType | None:
    """Return the likely type of a value or column name such as `thumbs_down`, `offer viewed` or `not redeemed`."""
    if outcome_type := TYPES_BY_WORD.get(normalize_outcome(text)):
        return outcome_type
    if is_likely_opt_out(text):
        return OutcomeType.REFUSAL
    words = split_words(text)
    outcome_types = [TYPES_BY_WORD[word] for word in words if word in TYPES_BY_WORD]
    if not outcome_types:
        is_negated_response = any(
            TYPES_BY_WORD.get(stem) is OutcomeType.RESPONSE for stem in _list_negated_stems(words)
        )
        return OutcomeType.IMPRESSION if is_negated_response else None
    if OutcomeType.IGNORED in outcome_types:
        return OutcomeType.IGNORED
    if outcome_types[-1] is OutcomeType.RESPONSE and not NEGATIONS.isdisjoint(words):
        return OutcomeType.IMPRESSION
    return outcome_types[-1]


def infer_availability(text: str) -> Availability | None:
    """Return what a value or column name such as `IsHidden`, `inactive` or `out of stock` says about an offer."""
    words = split_words(text)
    is_negated = not NEGATIONS.isdisjoint(words) or "out" in words
    if not UNAVAILABLE_WORDS.isdisjoint(words):
        return Availability.AVAILABLE if "not" in words else Availability.UNAVAILABLE
    if not AVAILABLE_WORDS.isdisjoint(words) or ("for", "sale") in pairwise(words):
        return Availability.UNAVAILABLE if is_negated else Availability.AVAILABLE
    if not AVAILABLE_WORDS.isdisjoint(_list_negated_stems(words)):
        return Availability.UNAVAILABLE
    return None


def _list_negated_stems(words: list[str]) -> list[str]:
    return [word.removeprefix(prefix) for word in words for prefix in NEGATING_PREFIXES if word.startswith(prefix)]
