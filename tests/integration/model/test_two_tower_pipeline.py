"""`two_tower` with customer and offer attributes, through `ncf run`."""

import numpy as np
import pytest

from benchmarks.synthetic_data import format_customer_id, format_offer_id
from tests.helpers.data import CLUSTER_COUNT, build_events, concat_frames, generate_clicks
from tests.helpers.ingestion import build_csv
from tests.helpers.patches import use_fast_runs

CUSTOMER_COUNT = 300
OFFER_COUNT = 60
# The cluster of the customers and of the offer that have no events.
NEW_CLUSTER = 1
NEW_CUSTOMER_IDS = ["listed", "excluded", "opted-out", "guest", "to-erase"]
NAME_PREFIX = "ann.lee"


def write_customers(project, active_customer_count: int = CUSTOMER_COUNT):
    clusters = {format_customer_id(index): index % CLUSTER_COUNT for index in range(active_customer_count)}
    clusters |= dict.fromkeys(NEW_CUSTOMER_IDS, NEW_CLUSTER)
    rows = [f"{id_},segment-{cluster},{NAME_PREFIX}.{id_}" for id_, cluster in clusters.items()]
    return project.write_reference_table("customers", build_csv(*rows, header="customer_id,segment,name"))


@pytest.fixture(scope="module")
def tower_project(create_project):
    opt_out = build_events(("opted-out", None, "2025-02-01", "opt_out"))
    offer_rows = [f"{format_offer_id(index)},aisle-{index % CLUSTER_COUNT}" for index in range(OFFER_COUNT)]
    catalogue = build_csv(*offer_rows, f"new,aisle-{NEW_CLUSTER}", header="offer_id,aisle")
    project = create_project().write_history(concat_frames(generate_clicks(), opt_out))
    project.write_reference_table("offers", catalogue).write_reference_table("exclusions", "customer_id\nexcluded")
    write_customers(project).update_config(source={"anonymous_ids": ["guest"]}, model={"architecture": "two_tower"})
    with use_fast_runs():
        project.run_partition("2025-03-10")
    return project


def get_listed_cluster_fraction(project) -> float:
    """Return the fraction of the top offers of a customer without events that is in the cluster of their attribute."""
    query = "SELECT offer_id FROM offer_scores WHERE customer_id = 'listed' AND rank <= 10 AND source = 'attributes'"
    cluster_offer_ids = {"new", *map(format_offer_id, range(NEW_CLUSTER, OFFER_COUNT, CLUSTER_COUNT))}
    return len(cluster_offer_ids.intersection(project.fetch_column(query))) / 10


def test_customer_without_events_has_list_unless_ineligible(tower_project):
    query = "SELECT DISTINCT customer_id FROM offer_scores WHERE customer_id NOT LIKE 'cust-%' ORDER BY ALL"
    assert tower_project.fetch_column(query) == ["listed", "to-erase"]


def test_customer_without_events_gets_offers_of_their_attribute(tower_project):
    assert get_listed_cluster_fraction(tower_project) >= 0.8


def test_new_offer_scores_near_offers_with_same_attributes(tower_project):
    customer_ids = list(map(format_customer_id, range(NEW_CLUSTER, CUSTOMER_COUNT, CLUSTER_COUNT)))
    offer_ids = [*map(format_offer_id, range(OFFER_COUNT)), "new"]
    pairs = [(customer_id, offer_id) for customer_id in customer_ids for offer_id in offer_ids]

    scores = tower_project.score_pairs(pairs)["score"].to_numpy().reshape(len(customer_ids), -1).mean(0)

    twin_scores = scores[NEW_CLUSTER:OFFER_COUNT:CLUSTER_COUNT]
    lower_bound, upper_bound = np.quantile(twin_scores, [0.1, 0.9])
    assert lower_bound < scores[-1] < upper_bound


def test_store_has_no_customer_attribute_value(tower_project):
    assert tower_project.find_files_containing(NAME_PREFIX) == set()
    assert tower_project.find_files_containing("segment-") == set()


def test_rerun_builds_version_only_for_changed_customers_and_warns_of_truncation(tower_project, create_project):
    project = create_project(tower_project)
    project.run_partition("2025-03-10")
    assert len(project.statuses) == 1

    write_customers(project, active_customer_count=200).run_partition("2025-03-10")
    assert any("source.customers" in warning for warning in project.read_manifest("2025-03-10.2")["warnings"])


def test_incremental_run_after_erasure_omits_customer_who_is_still_listed(tower_project, create_project):
    project = create_project(tower_project)
    assert project.find_files_containing("to-erase")

    project.run_command("forget", "to-erase")
    project.run_partition("2025-03-11")

    assert project.fetch_column("SELECT mode FROM model_versions WHERE status = 'champion'") == ["incremental"]
    assert project.find_files_containing("to-erase") == set()
    assert get_listed_cluster_fraction(project) >= 0.8
