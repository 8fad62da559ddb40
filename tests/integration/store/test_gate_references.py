"""What the gate compares a challenger with, after a change of config, objective or champion."""

import polars as pl
import pytest

from benchmarks.gate.histories import generate_impressions_and_clicks, generate_purchases
from ncf_pipeline.partitions import to_epoch_days
from tests.helpers.data import build_events, concat_frames, parse_utc
from tests.helpers.patches import corrupt_fine_tuning, shuffle_embeddings, use_fast_runs
from tests.helpers.project import WEAK_MODEL_CONFIG

CHAMPION = "2025-03-10.1"
OVERRIDE = "--accept-check no_worse_than_parent"


@pytest.fixture(scope="module")
def champion_template(create_project):
    project = create_project().write_history(generate_impressions_and_clicks())
    project.update_config(model={"max_epochs": None})
    with use_fast_runs():
        project.run_partition("2025-03-10")
    assert project.read_manifest()["served_baseline"] is None
    return project


@pytest.fixture
def champion_project(create_project, champion_template):
    return create_project(champion_template)


@pytest.mark.parametrize(
    "sections",
    [
        pytest.param({}, id="model"),
        pytest.param({"model": {"labelled": False}}, id="objective"),
        pytest.param({"source": {"outcomes": {"attribution_days": 3}}}, id="interpretation"),
    ],
)
def test_weak_model_after_config_change_is_rejected_with_override(champion_project, sections):
    champion_project.update_config(model=WEAK_MODEL_CONFIG).update_config(**sections)
    result = champion_project.run_partition("2025-03-11", expected_exit_code=1)
    assert OVERRIDE in result.stdout
    assert "significantly worse than" in result.stdout
    assert champion_project.champion == CHAMPION


def test_weak_model_after_accepted_one_and_promotion_is_compared_with_champion(champion_project):
    champion_project.update_config(model=WEAK_MODEL_CONFIG)
    champion_project.run_pipeline("--date", "2025-03-11", *OVERRIDE.split())
    accepted_gate = champion_project.read_manifest()["gate"]
    assert not accepted_gate["passed"]
    assert accepted_gate["value"] < 0
    champion_project.run_command("promote", CHAMPION)
    champion_project.run_partition("2025-03-12", expected_exit_code=1)
    record = champion_project.read_version_record("2025-03-12.1")
    assert record["parent_version"] == "2025-03-11.1"
    assert CHAMPION in record["reason"]


def test_corrupt_serving_model_with_intact_checkpoint_is_rejected(champion_project, monkeypatch):
    corrupt_fine_tuning(monkeypatch, shuffle_embeddings, serving_checkpoint_only=True)
    champion_project.run_partition("2025-03-11", expected_exit_code=1)
    assert champion_project.read_version_record("2025-03-11.1")["rejected_by"] == "gate"


def test_short_lookback_replaces_champion_whose_lists_are_stale(project):
    """Every offer is replaced on 11 March, so the champion knows none of those that are then bought."""
    is_new = pl.col("occurred_at") >= parse_utc("2025-03-11")
    new_offer_id = pl.when(is_new).then("new-" + pl.col("offer_id")).otherwise("offer_id")
    project.write_history(generate_purchases().with_columns(offer_id=new_offer_id)).run_partition("2025-03-10")
    project.update_config(source={"lookback_days": 15}).run_partition("2025-03-31")
    assert project.champion == "2025-03-31.1"


def test_weak_model_with_holdout_after_champion_is_rejected_by_served_lists(champion_project):
    champion_project.update_config(source={"lookback_days": 30}, model=WEAK_MODEL_CONFIG)
    assert "significantly worse than" in champion_project.run_partition("2025-03-31", expected_exit_code=1).stdout
    holdout_start = champion_project.read_manifest("2025-03-31.1")["holdout_start"]
    assert holdout_start > to_epoch_days(parse_utc("2025-03-11"))


def test_comparison_without_test_response_passes_only_on_first_run(project):
    """Each later event repeats a pair, which no list may hold."""
    pairs = [(customer, offer) for customer in "abc" for offer in "xy"]
    days = [build_events(*((*pair, f"2025-03-{day:02}") for pair in pairs)) for day in range(1, 12)]
    project.write_history(concat_frames(*days)).run_partition("2025-03-10")
    assert OVERRIDE in project.run_partition("2025-03-11", expected_exit_code=1).stdout
