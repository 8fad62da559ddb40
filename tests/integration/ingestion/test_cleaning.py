"""Row accounting, deduplication and the attribution of responses to impressions."""

import gzip
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncf_pipeline.ingestion.cleaning import PARTITION_ROW_COLUMNS
from ncf_pipeline.ingestion.row_reasons import RowReason
from tests.helpers.ingestion import CSV_HEADER, build_csv, ingest_file, ingest_source
from tests.helpers.project import CliProject

ROW_STRATEGY = st.tuples(
    st.sampled_from(["a", "b", "", "x" * 300]),
    st.sampled_from(["1", "2", ""]),
    st.sampled_from(["2025-01-01 10:00:01", "2025-12-01 10:00:01", "2025-12-02 10:00:01", "2025-12-30", "never", ""]),
    st.sampled_from(["click", "impression", "dismiss", "opt_out", "0", "wink", "", "click,extra"]),
)


def build_event(event_id, customer_id, interaction_type, outcome, day):
    """Return one line of a decisioning platform's export, dated `day` of December 2025."""
    event = {
        "id": event_id,
        "tenantId": "t",
        "customerId": customer_id,
        "offerId": "o",
        "channelId": "web",
        "interactionType": interaction_type,
        "outcomeTypeKey": outcome,
        "timestamp": f"2025-12-{day}T10:00:00Z",
    }
    return json.dumps(event)


@pytest.fixture(scope="module")
def platform_export(tmp_path_factory):
    """The result of ingesting a Hive-partitioned export without any column mapping."""
    lines_by_day = {
        "01": [
            build_event(1, "prompt", "impression", None, "01"),
            build_event(2, "late", "impression", "impression", "01"),
        ],
        "02": [
            build_event(3, "prompt", "outcome", "click", "02"),
            build_event(4, "prompt", "outcome", "convert", "02"),
        ],
        "03": [
            build_event(3, "prompt", "outcome", "click", "03"),
            "{malformed",
            build_event(5, "unknown", "outcome", "wink", "03"),
        ],
        "20": [
            build_event(6, "late", "outcome", "click", "20"),
            build_event(7, "opted_out", "outcome", "opt_out", "20"),
        ],
        "30": [build_event(8, "pending", "impression", None, "30")],
    }
    project = CliProject(tmp_path_factory.mktemp("platform_export"))
    for day, lines in lines_by_day.items():
        directory = project.directory / f"interaction_history/year=2025/month=12/day={day}"
        directory.mkdir(parents=True)
        (directory / "batch-1.json.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
        (directory / "_SUCCESS").touch()
    return ingest_source(project, uri="interaction_history")


@pytest.fixture(scope="module")
def restricted_history(tmp_path_factory):
    """The result of ingesting with a filter, a tenant and a lookback, each of which excludes one row."""
    content = build_csv(
        "selected,1,2025-12-30,web,t,click",
        "other_channel,1,2025-12-30,mail,t,opt_out",
        "other_tenant,1,2025-12-30,web,u,opt_out",
        "expired,1,2025-01-01,web,t,click",
        header=f"{CSV_HEADER},Channel,tenant_id,outcome",
    )
    project = CliProject(tmp_path_factory.mktemp("restricted_history"))
    return ingest_file(project, content, filter={"channel": "web"}, tenant="t", lookback_days=30)


def test_row_counts_of_platform_export_cover_every_row(platform_export):
    assert platform_export.profile.row_counts == {
        RowReason.USED: 4,
        RowReason.DUPLICATE: 1,
        RowReason.NOT_JSON_OBJECT: 1,
        RowReason.UNKNOWN_OUTCOME: 1,
        RowReason.ATTRIBUTED_IMPRESSION: 2,
        RowReason.PENDING_IMPRESSION: 1,
    }


def test_rejected_rows_of_platform_export_list_unknown_outcomes(platform_export):
    assert platform_export.tables["rejected_rows"].filter(reason="unknown outcome")["outcome"].to_list() == ["wink"]


def test_attribution_of_platform_export_takes_one_rate_sample_per_window(platform_export):
    rows = platform_export.tables["interactions"].select("customer", "is_response", "is_trial").rows()
    interactions = [
        (platform_export.customer_ids[customer_index], is_response, is_rate_sample)
        for customer_index, is_response, is_rate_sample in rows
    ]
    assert interactions == [
        ("late", True, True),
        ("opted_out", False, True),
        ("prompt", True, False),
        ("prompt", True, True),
    ]


def test_rejected_rows_of_platform_export_are_numbered_within_their_file(platform_export):
    file_name = "year=2025/month=12/day=03/batch-1.json.gz"
    locations = platform_export.tables["rejected_rows"].select("file", "row_number").rows()
    assert locations == [(file_name, 2), (file_name, 3)]


def test_row_counts_with_filter_tenant_and_lookback_include_excluded_rows(restricted_history):
    assert restricted_history.profile.row_counts == {
        RowReason.USED: 1,
        RowReason.FILTERED_OUT: 1,
        RowReason.OTHER_TENANT: 1,
        RowReason.BEFORE_LOOKBACK: 1,
    }


def test_customers_with_filter_tenant_and_lookback_omit_excluded_rows(restricted_history):
    assert restricted_history.customer_ids == ["selected"]


def test_opt_outs_with_filter_and_tenant_ignore_only_the_filter(restricted_history):
    assert restricted_history.tables["opt_outs"]["customer_id"].to_list() == ["other_channel"]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(ROW_STRATEGY, min_size=5, max_size=40), lookback_days=st.sampled_from([None, 60]))
def test_row_counts_of_any_history_count_each_row_once(rows, lookback_days):
    content = build_csv(*map(",".join, rows), header=f"{CSV_HEADER},outcome")
    with TemporaryDirectory() as directory:
        result = ingest_file(CliProject(Path(directory)), content, lookback_days=lookback_days)
    assert sum(result.profile.row_counts.values()) == len(rows)
    assert result.profile.row_counts[RowReason.USED] == len(result.tables["interactions"])


def test_cleaned_files_of_any_history_have_persisted_columns(platform_export):
    columns_by_file = {name: table.columns for name, table in platform_export.tables.items() if name != "history"}
    assert columns_by_file == {
        "offers": ["offer_id", "name", "starts_at", "ends_at", "attributes"],
        "exclusions": ["customer_id", "offer_id"],
        "customers": ["customer_id", "key"],
        "customer_attributes": ["customer_id", "label"],
        "offer_ids": ["offer_id", "key"],
        "interactions": [
            "customer",
            "offer",
            "day",
            "is_response",
            "is_refusal",
            "is_trial",
            "is_interest",
            "is_intent",
        ],
        "withheld_responses": ["customer", "offer"],
        "answered_impressions": ["customer", "offer", "day", "response_day"],
        "partition_rows": list(PARTITION_ROW_COLUMNS),
        "rejected_rows": ["reason", "file", "row_number", "customer_id", "offer_id", "occurred_at", "outcome"],
        "opt_outs": ["customer_id", "word", "since"],
        "refusals": ["customer_id", "offer_id", "outcome", "refused_at", "responded_at"],
        "witnesses": ["customer_id", "at", "mark"],
    }


def test_interactions_hash_of_every_outcome_type_matches_released_value(project):
    # Stored fingerprints and event samples depend on this hash.
    rows = [f"a,{outcome},2025-01-01,{outcome}" for outcome in ("click", "dismiss", "0", "impression")]
    result = ingest_file(project, build_csv(*rows, header=f"{CSV_HEADER},outcome"))
    assert result.profile.interactions_hash == "4:20859229542435679197"
