"""The recommendation tables, against a brute-force ranking under random eligibility rules."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
import pytest

from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import generate_interactions, select_events_before
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import CliProject
from tests.helpers.warehouse import count_offer_references

TOP_K = 6
AUDIENCE_SIZE = 7
# The partition ends on 2025-03-10, so its recommendations are served on this date.
SERVING_DATE = "2025-03-11"
DAY_BEFORE_SERVING = "2025-03-10"
DAY_AFTER_SERVING = "2025-03-12"
# The last three offers are in the catalogue only.
OFFER_IDS = [format_offer_id(offer) for offer in range(28)]
# The `offer_id` of an exclusion that applies to every offer.
ALL_OFFERS = ""


@dataclass(frozen=True)
class RankingCase:
    """A published project, and the `ncf score` output for the pairs that the test determined to be eligible."""

    project: CliProject
    eligible_scores: pl.DataFrame
    inactive_offer_ids: set[str]


def generate_history(generator, seed):
    history = generate_interactions(1500, customer_count=60, offer_count=25, seed=seed)
    outcomes = generator.choice(["click", "dismiss", "opt_out"], history.height, p=[0.95, 0.046, 0.004])
    return select_events_before(history.with_columns(outcome=outcomes), SERVING_DATE)


def generate_catalogue(generator):
    rows = []
    for offer_id in OFFER_IDS:
        starts_at = generator.choice(["", SERVING_DATE, DAY_AFTER_SERVING], p=[0.7, 0.2, 0.1])
        ends_at = generator.choice(["", DAY_BEFORE_SERVING, SERVING_DATE])
        rows.append((offer_id, str(starts_at), str(ends_at)))
    return rows


def generate_exclusions(generator, customer_ids):
    offer_choices = OFFER_IDS + [ALL_OFFERS] * 3
    return {(str(generator.choice(customer_ids)), str(generator.choice(offer_choices))) for _ in range(60)}


def format_csv(header, rows):
    return "\n".join([header, *map(",".join, rows)])


def list_eligible_pairs(history, active_offer_ids, exclusions, exclude_responded):
    excluded_customer_ids = {customer_id for customer_id, offer_id in exclusions if offer_id == ALL_OFFERS}
    opted_out_customer_ids = set(history.filter(outcome="opt_out")["customer_id"])
    active_customer_ids = set(history["customer_id"]) - excluded_customer_ids - opted_out_customer_ids
    excluding_events = history.sort("occurred_at").unique(["customer_id", "offer_id"], keep="last")
    if not exclude_responded:
        excluding_events = excluding_events.filter(pl.col("outcome") != "click")
    excluded_pairs = exclusions | set(excluding_events.select("customer_id", "offer_id").rows())
    return sorted(set(product(active_customer_ids, active_offer_ids)) - excluded_pairs)


@pytest.fixture(
    scope="module", params=[(0, "dot", True), (1, "mlp", False), (2, "neumf", True), (3, "gmf", False)], ids=str
)
def case(request, create_project):
    seed, architecture, exclude_responded = request.param
    generator = np.random.default_rng(seed)
    history = generate_history(generator, seed)
    catalogue = generate_catalogue(generator)
    exclusions = generate_exclusions(generator, sorted(set(history["customer_id"])))

    project = create_project().write_history(history)
    project.write_reference_table("offers", format_csv("offer_id,starts_at,ends_at", catalogue))
    project.write_reference_table("exclusions", format_csv("customer_id,offer_id", exclusions))
    project.update_config(
        model={"architecture": architecture},
        scoring={"top_k": TOP_K, "audience_size": AUDIENCE_SIZE, "exclude_responded": exclude_responded},
    )
    with use_fast_runs():
        project.run_partition(DAY_BEFORE_SERVING)

    inactive_offer_ids = {
        offer_id
        for offer_id, starts_at, ends_at in catalogue
        if starts_at == DAY_AFTER_SERVING or ends_at == DAY_BEFORE_SERVING
    }
    eligible_pairs = list_eligible_pairs(history, set(OFFER_IDS) - inactive_offer_ids, exclusions, exclude_responded)
    return RankingCase(project, project.score_pairs(eligible_pairs), inactive_offer_ids)


@pytest.mark.parametrize(
    ("table", "group_column", "k"),
    [("offer_scores", "customer_id", TOP_K), ("offer_audiences", "offer_id", AUDIENCE_SIZE)],
)
def test_table_matches_brute_force_ranking_of_eligible_pairs(case, table, group_column, k):
    sorted_scores = case.eligible_scores.sort(group_column, "score", descending=[False, True])
    expected_scores = sorted_scores.group_by(group_column, maintain_order=True).head(k)["score"].to_list()
    score_by_pair = {(customer_id, offer_id): score for customer_id, offer_id, score, _ in sorted_scores.rows()}

    rows = case.project.fetch_rows(f"SELECT customer_id, offer_id, score FROM {table} ORDER BY {group_column}, rank")

    # Scores are compared instead of ids, because rounding may reorder pairs whose scores are nearly equal.
    scores_of_published_pairs = [score_by_pair[customer_id, offer_id] for customer_id, offer_id, _ in rows]
    published_scores = [score for _, _, score in rows]
    assert scores_of_published_pairs == pytest.approx(expected_scores, rel=1e-5)
    assert published_scores == pytest.approx(expected_scores, rel=1e-5)


def test_inactive_offers_are_in_no_table(case):
    assert case.inactive_offer_ids
    for offer_id in case.inactive_offer_ids:
        assert count_offer_references(case.project, offer_id) == 0
