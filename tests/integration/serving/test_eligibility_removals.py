"""A missing or truncated input never makes an ineligible customer, offer or pair eligible."""

import shlex

import polars as pl
import pytest

import ncf_pipeline
from benchmarks.synthetic_data import format_customer_id, format_offer_id
from ncf_pipeline.cli.main import main
from tests.helpers.data import build_events, concat_frames, generate_clicks, select_events_before
from tests.helpers.ingestion import build_csv
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import count_customer_references, count_offer_references, list_failed_checks

EXCLUDED_CUSTOMER_IDS = [format_customer_id(index) for index in range(20)]
OFFER_IDS = [format_offer_id(index) for index in range(60)]
ENDED_OFFER_IDS = OFFER_IDS[:5]
CURRENT_OFFER_IDS = OFFER_IDS[5:]
REFUSING_CUSTOMER_ID = format_customer_id(100)


def write_exclusions(project, customer_ids):
    return project.write_reference_table("exclusions", build_csv(*customer_ids, header="customer_id"))


def write_catalog(project, current_offer_ids, ended_offer_ids=()):
    rows = [f"{offer_id}," for offer_id in current_offer_ids]
    rows += [f"{offer_id},2025-03-01" for offer_id in ended_offer_ids]
    return project.write_reference_table("offers", build_csv(*rows, header="offer_id,ends_at"))


def list_live_customers(project, customer_ids):
    return [customer_id for customer_id in customer_ids if count_customer_references(project, customer_id)]


def list_live_offers(project, offer_ids):
    return [offer_id for offer_id in offer_ids if count_offer_references(project, offer_id)]


def list_recommended_offers(project):
    """Return every offer that is eligible for `REFUSING_CUSTOMER_ID`."""
    recommendations = ncf_pipeline.load(project.store_directory).recommend(REFUSING_CUSTOMER_ID, k=len(OFFER_IDS))
    return recommendations["offer_id"].to_pylist()


@pytest.fixture(scope="module")
def restricted_template(create_project, shared_project):
    """A project whose champion, 2025-03-11.1, has exclusions and a catalogue with ended offers."""
    project = write_catalog(create_project(shared_project), CURRENT_OFFER_IDS, ENDED_OFFER_IDS)
    with use_fast_runs():
        write_exclusions(project, EXCLUDED_CUSTOMER_IDS).run_partition("2025-03-11")
    return project


@pytest.fixture
def restricted_project(create_project, restricted_template):
    return create_project(restricted_template)


def test_truncated_exclusions_stay_in_force_until_accepted(restricted_project):
    newly_excluded_id = format_customer_id(200)
    result = write_exclusions(restricted_project, [newly_excluded_id]).run_partition("2025-03-12", expected_exit_code=1)
    assert list_failed_checks(restricted_project, "2025-03-12.1") == ["exclusions_are_retained"]
    restricted_project.run_command("rollback")
    assert list_live_customers(restricted_project, [*EXCLUDED_CUSTOMER_IDS, newly_excluded_id]) == []

    _, override_command, _ = result.stdout.split("`")
    _, *arguments = shlex.split(override_command)
    assert main(arguments) == 0
    assert "source.exclusions" not in " ".join(restricted_project.read_manifest()["warnings"])
    assert restricted_project.champion == "2025-03-12.2"
    assert list_live_customers(restricted_project, EXCLUDED_CUSTOMER_IDS) == EXCLUDED_CUSTOMER_IDS


@pytest.mark.parametrize(
    ("damage_rules", "expected_check"),
    [
        pytest.param(lambda project: write_exclusions(project, []), "exclusions_are_retained", id="header_only"),
        pytest.param(
            lambda project: project.update_config(source={"exclusions": None}), "exclusions_are_retained", id="unset"
        ),
        pytest.param(lambda project: write_catalog(project, OFFER_IDS[50:]), "offers_are_retained", id="truncated"),
        pytest.param(
            lambda project: project.update_config(source={"offers": None}), "offers_are_retained", id="no_catalog"
        ),
        pytest.param(lambda project: write_catalog(project, OFFER_IDS), "end_dates_are_retained", id="no_end_dates"),
    ],
)
def test_damaged_rules_reject_version_and_leave_lists_unchanged(restricted_project, damage_rules, expected_check):
    expected_scores = restricted_project.get_scores()
    damage_rules(restricted_project).run_partition("2025-03-12", expected_exit_code=1)
    assert list_failed_checks(restricted_project, "2025-03-12.1") == [expected_check]
    assert restricted_project.get_scores() == expected_scores


def test_restored_exclusions_publish_without_override(restricted_project):
    write_exclusions(restricted_project, []).run_partition("2025-03-12", expected_exit_code=1)
    write_exclusions(restricted_project, EXCLUDED_CUSTOMER_IDS).run_partition("2025-03-12")
    assert restricted_project.champion == "2025-03-12.2"


def test_small_removals_publish_and_removed_offers_stay_ineligible(restricted_project):
    write_exclusions(restricted_project, EXCLUDED_CUSTOMER_IDS[2:])
    write_catalog(restricted_project, CURRENT_OFFER_IDS[1:]).run_partition("2025-03-12")
    assert list_live_customers(restricted_project, EXCLUDED_CUSTOMER_IDS) == EXCLUDED_CUSTOMER_IDS[:2]
    assert list_live_offers(restricted_project, OFFER_IDS) == CURRENT_OFFER_IDS[1:]


def test_trial_removes_no_exclusion(restricted_project):
    write_exclusions(restricted_project, EXCLUDED_CUSTOMER_IDS[2:]).run_pipeline("--date", "2025-03-12", "--no-publish")
    assert list_live_customers(restricted_project, EXCLUDED_CUSTOMER_IDS) == []


def test_promoted_trial_omits_offer_that_left_its_catalog(restricted_project):
    write_catalog(restricted_project, CURRENT_OFFER_IDS[1:]).run_pipeline("--date", "2025-03-12", "--no-publish")
    restricted_project.run_command("promote", "2025-03-12.1")
    assert list_live_offers(restricted_project, OFFER_IDS) == CURRENT_OFFER_IDS[1:]


def test_refusal_outlives_its_row_until_response(published_project):
    published_project.update_config(scoring={"exclude_responded": False})
    offer_id, *_ = list_recommended_offers(published_project)
    refusal = build_events((REFUSING_CUSTOMER_ID, offer_id, "2025-03-11", "complaint"))
    published_project.write_history(concat_frames(generate_clicks(), refusal)).run_partition("2025-03-11")
    published_project.write_history(generate_clicks()).run_partition("2025-03-12")
    assert published_project.champion == "2025-03-12.1"
    assert offer_id not in list_recommended_offers(published_project)

    response = build_events((REFUSING_CUSTOMER_ID, offer_id, "2025-03-13", "click"))
    published_project.write_history(concat_frames(generate_clicks(), response)).run_partition("2025-03-13")
    assert offer_id in list_recommended_offers(published_project)


def test_exclusion_without_customer_excludes_offer_for_everyone(published_project):
    published_project.write_reference_table("exclusions", f"customer_id,offer_id\n,{OFFER_IDS[0]}")
    published_project.run_partition("2025-03-11")
    assert list_live_offers(published_project, OFFER_IDS[:2]) == [OFFER_IDS[1]]


def test_offer_with_two_date_ranges_is_eligible_only_within_them(published_project):
    offer_id = OFFER_IDS[0]
    rows = [f"{offer_id},2025-03-01,2025-03-12", f"{offer_id},2025-03-14,2025-03-20"]
    published_project.write_reference_table("offers", build_csv(*rows, header="offer_id,starts_at,ends_at"))
    is_live_by_partition = {}
    for partition in ("2025-03-11", "2025-03-12", "2025-03-13"):
        published_project.run_partition(partition)
        is_live_by_partition[partition] = count_offer_references(published_project, offer_id) > 0
    assert is_live_by_partition == {"2025-03-11": True, "2025-03-12": False, "2025-03-13": True}


def test_run_without_date_on_stalled_feed_follows_current_date(published_project):
    published_project.write_history(select_events_before(generate_clicks(), "2025-03-12"))
    published_project.write_reference_table("offers", f"offer_id,ends_at\n{OFFER_IDS[0]},2025-03-20")
    result = published_project.run_pipeline()
    assert published_project.champion == "2025-03-11.1"
    assert count_offer_references(published_project, OFFER_IDS[0]) == 0
    assert "behind" in result.stdout


def test_rollback_of_wrong_future_date_restores_serving_period(published_project):
    published_project.write_reference_table("offers", f"offer_id,ends_at\n{OFFER_IDS[0]},2025-03-20")
    published_project.run_partition("2025-03-30")
    assert count_offer_references(published_project, OFFER_IDS[0]) == 0
    published_project.run_command("rollback")
    assert count_offer_references(published_project, OFFER_IDS[0]) > 0


def test_erased_excluded_customer_gets_no_recommendations(restricted_project):
    restricted_project.run_command("forget", EXCLUDED_CUSTOMER_IDS[0])
    assert len(ncf_pipeline.load(restricted_project.store_directory).recommend(EXCLUDED_CUSTOMER_IDS[0])) == 0


def test_rejected_history_still_adds_refusal(published_project):
    offer_id, *_ = list_recommended_offers(published_project)
    refusal = build_events((REFUSING_CUSTOMER_ID, offer_id, "2025-03-11", "complaint"))
    invalid_events = generate_clicks().head(1000).with_columns(outcome=pl.lit("unknown"))
    published_project.write_history(concat_frames(generate_clicks(), invalid_events, refusal))
    published_project.run_partition("2025-03-11", expected_exit_code=1)
    assert offer_id not in list_recommended_offers(published_project)


def test_opt_out_outlives_its_config_value_until_reassigned(published_project):
    opt_out = build_events((REFUSING_CUSTOMER_ID, None, "2025-03-11", "stop"))
    published_project.write_history(concat_frames(generate_clicks(), opt_out))
    published_project.update_config(source={"outcomes": {"suppress": ["stop"]}}).run_partition("2025-03-11")
    published_project.update_config(source={"outcomes": {"suppress": ["stpo"]}}).run_partition("2025-03-12")
    assert count_customer_references(published_project, REFUSING_CUSTOMER_ID) == 0
    published_project.update_config(source={"outcomes": {"ignore": ["stop"]}}).run_partition("2025-03-13")
    assert count_customer_references(published_project, REFUSING_CUSTOMER_ID) > 0


@pytest.mark.parametrize(("history_bytes", "expected_exit_code"), [(b"damaged", 1), (None, 2)])
def test_failed_read_removes_offers_that_have_ended(published_project, history_bytes, expected_exit_code):
    published_project.write_reference_table("offers", f"offer_id,ends_at\n{OFFER_IDS[0]},2025-04-05")
    published_project.update_config(schedule={"end_date": "2025-03-31"}).run_pipeline()
    assert count_offer_references(published_project, OFFER_IDS[0]) > 0

    published_project.update_config(schedule={"end_date": "2025-04-30"})
    published_project.write_history(generate_clicks().drop("offer_id"))
    if history_bytes:
        (published_project.directory / "history.parquet").write_bytes(history_bytes)
    published_project.run_pipeline(expected_exit_code=expected_exit_code)
    assert count_offer_references(published_project, OFFER_IDS[0]) == 0
