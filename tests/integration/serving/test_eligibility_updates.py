"""Eligibility rules apply from the run that reads them, even if that run publishes no version."""

import pytest

import ncf_pipeline
from tests.helpers.data import build_events, concat_frames, generate_clicks, generate_interactions, select_events_before
from tests.helpers.project import DIVERGENT_MODEL_CONFIG
from tests.helpers.warehouse import count_customer_references, count_offer_references, get_top_fallback_offer

DEFAULT_TOP_K = 20
EXCLUDED_CUSTOMER_ID = "cust-0000001"
OPTED_OUT_CUSTOMER_ID = "cust-0000002"


@pytest.fixture
def ended_offer_id(published_project):
    """The champion's top fallback offer, which the catalogue ends before the next version would be served."""
    offer_id = get_top_fallback_offer(published_project)
    published_project.write_reference_table("offers", f"offer_id,ends_at\n{offer_id},2025-03-11")
    return offer_id


@pytest.fixture
def restricted_project(published_project, ended_offer_id):
    """A project whose next run reads an ended offer, an exclusion and an opt-out."""
    opt_out = build_events((OPTED_OUT_CUSTOMER_ID, None, "2025-03-11", "opt_out"))
    published_project.write_history(concat_frames(generate_clicks(), opt_out))
    return published_project.write_reference_table("exclusions", f"customer_id\n{EXCLUDED_CUSTOMER_ID}")


def assert_old_champion_obeys_rules(project, ended_offer_id, ineligible_customer_ids):
    """Assert that `main` and the Python API apply the new rules, and that the champion's snapshot is unchanged."""
    assert project.champion == "2025-03-10.1"
    assert count_offer_references(project, ended_offer_id) == 0
    assert project.fetch_value("SELECT count(*) FROM fallback_scores") == DEFAULT_TOP_K
    assert project.fetch_value("SELECT count(*) FROM snapshots.fallback_scores WHERE offer_id = ?", ended_offer_id) == 1
    model = ncf_pipeline.load(project.store_directory)
    for customer_id in ineligible_customer_ids:
        assert count_customer_references(project, customer_id) == 0
        assert len(model.recommend(customer_id)) == 0


def test_new_version_replaces_ended_offer_in_every_table(published_project, ended_offer_id):
    published_project.run_partition("2025-03-11")
    assert count_offer_references(published_project, ended_offer_id) == 0
    assert published_project.fetch_value("SELECT count(*) FROM fallback_scores") == DEFAULT_TOP_K


def test_run_without_new_events_applies_rules_to_champion(restricted_project, ended_offer_id):
    restricted_project.write_history(select_events_before(generate_interactions(), "2025-03-11"))
    restricted_project.run_partition("2025-03-11")
    assert list(restricted_project.statuses) == ["2025-03-10.1"]
    assert_old_champion_obeys_rules(restricted_project, ended_offer_id, [EXCLUDED_CUSTOMER_ID])


def test_rejected_run_applies_rules_to_champion(restricted_project, ended_offer_id):
    restricted_project.update_config(model=DIVERGENT_MODEL_CONFIG)
    restricted_project.run_partition("2025-03-11", expected_exit_code=1)
    assert_old_champion_obeys_rules(restricted_project, ended_offer_id, [EXCLUDED_CUSTOMER_ID, OPTED_OUT_CUSTOMER_ID])


def test_rolled_back_run_applies_rules_to_champion(restricted_project, ended_offer_id):
    restricted_project.run_partition("2025-03-11")
    restricted_project.run_command("rollback")
    assert_old_champion_obeys_rules(restricted_project, ended_offer_id, [EXCLUDED_CUSTOMER_ID, OPTED_OUT_CUSTOMER_ID])


def test_run_that_fails_in_training_applies_rules_to_champion(restricted_project, ended_offer_id, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    restricted_project.update_config(model={"device": "cuda"})
    result = restricted_project.run_partition("2025-03-11", expected_exit_code=2)
    assert "model.device" in result.stderr
    assert_old_champion_obeys_rules(restricted_project, ended_offer_id, [EXCLUDED_CUSTOMER_ID, OPTED_OUT_CUSTOMER_ID])


def test_opt_out_still_applies_after_its_row_leaves_history(published_project):
    opt_out = build_events((OPTED_OUT_CUSTOMER_ID, "offer-0000001", "2025-03-11", "opt_out"))
    published_project.write_history(concat_frames(generate_clicks(), opt_out))
    published_project.run_partition("2025-03-11")
    published_project.write_history(generate_clicks())
    published_project.run_partition("2025-03-12")
    assert published_project.champion == "2025-03-12.1"
    assert count_customer_references(published_project, OPTED_OUT_CUSTOMER_ID) == 0
