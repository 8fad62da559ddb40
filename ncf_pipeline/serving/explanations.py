"""The explanation of one pair's score: its SHAP values, and reasons that a person can read."""

from dataclasses import dataclass

import numpy as np

from ncf_pipeline.model.embeddings import MIN_WARM_INTERACTIONS
from ncf_pipeline.model.ranking.explainer import HeadTerm, ShapExplainer, ShapValues
from ncf_pipeline.model.ranking.scorer import SCORE_SOURCES, ScoreSource
from ncf_pipeline.model.statistics import sigmoid
from ncf_pipeline.serving.id_maps import lookup_indices, to_string_array
from ncf_pipeline.serving.loaded_version import LoadedVersion

MAX_SIMILAR_RESPONSE_COUNT = 3
MIN_SIMILARITY = 0.2
# Fractions of the total absolute contribution: the least at which similar responses, and a term, are mentioned.
MIN_PERSONALIZED_FRACTION = 0.01
MIN_TERM_FRACTION = 0.05
# All embedding dimensions are reported as one term.
EMBEDDING_TERM = "embeddings"
TERM_DESCRIPTIONS: dict[str, str] = {
    EMBEDDING_TERM: "The match between the customer's and the offer's embeddings",
    HeadTerm.TREND: "The trend (the offer's current demand)",
    HeadTerm.OFFER_BIAS: "The offer's overall popularity",
    HeadTerm.CUSTOMER_BIAS: "The customer's bias (their overall response rate, or the fallback's default)",
    HeadTerm.SIMILARITY: "Similarity to the customer's recent responses",
    HeadTerm.REPEAT: "The customer's earlier responses to, or interest in, this offer",
}
BASELINE_TERM_DESCRIPTIONS = TERM_DESCRIPTIONS | {
    HeadTerm.REPEAT: "The customer's earlier responses to this offer or to similar ones"
}
BASELINE_REASON = "This score is a baseline's, because the version's model was significantly worse."
NO_EMBEDDING_REASONS = {
    ScoreSource.HISTORY: "This score is from the customer's own events with the offer, and no embedding",
    ScoreSource.FALLBACK: "This score is the fallback, which is not personalized",
}
COLD_EMBEDDING_REASONS = {
    ("customer", ScoreSource.HISTORY): "The customer's embedding was computed from their events",
    ("customer", ScoreSource.ATTRIBUTES): "The customer's embedding was computed from their attributes",
    ("offer", ScoreSource.HISTORY): "The offer's embedding was computed from its events",
    ("offer", ScoreSource.ATTRIBUTES): "The offer's embedding was imputed from its attributes",
}


@dataclass(frozen=True)
class Explanation:
    """Why a pair has its score.

    Attributes:
        version: The version that scored the pair.
        score: The probability of a response.
        source: "model", "fallback", "attributes", "history" or "baseline".
        logit: The score before the sigmoid.
        base_value: The logit of the mean warm customer with the mean warm offer.
        shap_values: The contribution of each embedding dimension and head term. They sum to `logit - base_value`.
        reasons: Sentences that summarize the contributions, and say why an ineligible pair is in no list.
    """

    version: str
    score: float
    source: str
    logit: float
    base_value: float
    shap_values: dict[str, float]
    reasons: list[str]


def explain_pair(version: LoadedVersion, customer_id: str, offer_id: str) -> Explanation:
    customers = lookup_indices([customer_id], version.id_maps.customers)
    offers = lookup_indices([offer_id], version.id_maps.offers)
    (customer,) = customers
    (offer,) = offers
    explainer = ShapExplainer.from_scorer(
        version.scorer, version.config.scoring.shap_samples, version.config.model.seed
    )
    values = explainer.explain_pairs(customers, offers)
    source = SCORE_SOURCES[version.scorer.get_score_sources(customers, offers).item()]
    responded_offers = version.pairs.responded.get_offers(customer)

    contributions = _sum_contributions(values)
    reasons = _describe_source(version, source, customer, offer)
    if source is not ScoreSource.FALLBACK and _is_personalized(contributions):
        reasons += _describe_similar_responses(version, responded_offers, offer)
    reasons += _describe_contributions(contributions, source)
    reasons += _describe_exclusion(version, customer_id, offer_id, has_responded=offer in responded_offers)
    return Explanation(
        version=version.artifacts.name,
        score=sigmoid(values.logits).item(),
        source=source.value,
        logit=values.logits.item(),
        base_value=values.base_values.item(),
        shap_values=_name_shap_values(values),
        reasons=reasons,
    )


def _name_shap_values(values: ShapValues) -> dict[str, float]:
    customer_values = {f"customer_{index}": float(value) for index, value in enumerate(values.customer_dimensions[0])}
    offer_values = {f"offer_{index}": float(value) for index, value in enumerate(values.offer_dimensions[0])}
    return customer_values | offer_values | {term.value: value.item() for term, value in values.head_terms.items()}


def _sum_contributions(values: ShapValues) -> dict[str, float]:
    contributions: dict[str, float] = {term: value.item() for term, value in values.head_terms.items()}
    contributions[EMBEDDING_TERM] = float(values.customer_dimensions.sum() + values.offer_dimensions.sum())
    return contributions


def _is_personalized(contributions: dict[str, float]) -> bool:
    personalized_total = abs(contributions[EMBEDDING_TERM]) + abs(contributions[HeadTerm.SIMILARITY])
    return personalized_total > MIN_PERSONALIZED_FRACTION * sum(map(abs, contributions.values()))


def _describe_source(version: LoadedVersion, source: ScoreSource, customer: int, offer: int) -> list[str]:
    if source is ScoreSource.MODEL:
        return []
    if source is ScoreSource.BASELINE:
        return [BASELINE_REASON]
    scorer = version.scorer
    sources_by_entity = {
        "customer": SCORE_SOURCES[scorer.get_customer_sources(np.array([customer])).item()],
        "offer": SCORE_SOURCES[scorer.get_offer_sources(np.array([offer])).item()],
    }
    causes_by_entity = {
        "customer": _describe_cold_entity("customer", customer, scorer.embeddings.customer_counts),
        "offer": _describe_cold_entity("offer", offer, scorer.embeddings.offer_counts),
    }
    for entity, entity_source in sources_by_entity.items():
        if entity_source is ScoreSource.FALLBACK:
            return [f"{NO_EMBEDDING_REASONS[source]}: {causes_by_entity[entity]}."]
    return [
        f"{COLD_EMBEDDING_REASONS[entity, entity_source]}: {causes_by_entity[entity]}."
        for entity, entity_source in sources_by_entity.items()
        if entity_source is not ScoreSource.MODEL
    ]


def _describe_cold_entity(entity: str, index: int, interaction_counts: np.ndarray) -> str:
    if index < 0:
        return f"the {entity} is unknown to this version"
    return f"the {entity} has {interaction_counts[index]} interaction(s), and the minimum is {MIN_WARM_INTERACTIONS}"


def _describe_similar_responses(version: LoadedVersion, responded_offers: np.ndarray, offer: int) -> list[str]:
    embeddings = version.scorer.embeddings
    candidates = responded_offers[(responded_offers != offer) & embeddings.warm_offer_mask[responded_offers]]
    (offer_vector,) = embeddings.normalize_offer_vectors(np.array([offer]))
    cosines = (embeddings.normalize_offer_vectors(candidates) @ offer_vector).numpy()
    reasons = []
    for position in np.argsort(-cosines, kind="stable")[:MAX_SIMILAR_RESPONSE_COUNT]:
        if cosines[position] >= MIN_SIMILARITY:
            similar_id = version.id_maps.offers[candidates[position]].as_py()
            name = version.offer_names[candidates[position]].as_py()
            label = f"{name} ({similar_id})" if name else similar_id
            reasons.append(f"The customer responded to {label}, a similar offer (cosine {cosines[position]:.2f}).")
    return reasons


def _describe_contributions(contributions: dict[str, float], source: ScoreSource) -> list[str]:
    descriptions = BASELINE_TERM_DESCRIPTIONS if source is ScoreSource.BASELINE else TERM_DESCRIPTIONS
    total = sum(map(abs, contributions.values()))
    reasons = []
    for term in sorted(contributions, key=lambda term: -abs(contributions[term])):
        size = abs(contributions[term])
        min_size = 0 if term == HeadTerm.TREND else MIN_TERM_FRACTION * total
        if size > min_size:
            direction = "raises" if contributions[term] > 0 else "lowers"
            fraction = f"{size / total:.0%} of all contributions"
            reasons.append(f"{descriptions[term]} {direction} the logit by {size:.2f} ({fraction}).")
    return reasons


def _describe_exclusion(version: LoadedVersion, customer_id: str, offer_id: str, has_responded: bool) -> list[str]:
    eligibility = version.build_customer_eligibility(customer_id, to_string_array([offer_id]))
    causes = []
    if not eligibility.customer_mask.item():
        causes.append("the customer has opted out, or is excluded or erased")
    if not eligibility.offer_mask.item():
        causes.append("the offer is inactive, withdrawn or excluded")
    if len(eligibility.excluded_pairs):
        causes.append("the pair was refused or excluded")
    if has_responded and version.config.scoring.exclude_responded:
        causes.append("the customer has already responded to the offer")
    return [f"This pair is ineligible, and is in no list: {' and '.join(causes)}."] if causes else []
