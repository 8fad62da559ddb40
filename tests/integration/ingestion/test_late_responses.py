"""Responses and refusals that come after the attribution window."""

from datetime import timedelta

import pytest

from ncf_pipeline.ingestion.response_delays import ResponseDelays
from tests.helpers.data import build_events, parse_utc
from tests.helpers.ingestion import ingest_source

START = parse_utc("2025-01-01")
START_EPOCH_DAY = START.timestamp() / timedelta(days=1).total_seconds()


def ingest_events(project, events, **source_settings):
    """Ingest `events` of (customer id, days since `START`, outcome), all on one offer."""
    rows = [
        (customer_id, "offer", (START + timedelta(days=day)).isoformat(), outcome)
        for customer_id, day, outcome in events
    ]
    return ingest_source(project.write_history(build_events(*rows)), **source_settings)


@pytest.mark.parametrize(
    ("events", "expected_interactions"),
    [
        pytest.param([(0, "impression"), (10, "impression"), (30, "click")], [(30, True)], id="late response"),
        pytest.param(
            [(0, "impression"), (10, "impression"), (12, "click")], [(10, True)], id="response to later impression"
        ),
        pytest.param([(0, "impression"), (20, "dismiss")], [(0, False), (20, False)], id="late refusal"),
        pytest.param(
            [(0, "impression"), (20, "dismiss"), (30, "click")], [(20, False), (30, True)], id="refusal first"
        ),
        pytest.param([(0, "click"), (10, "impression")], [(0, True), (10, False)], id="earlier response"),
    ],
)
def test_impression_is_negative_only_without_later_response(project, events, expected_interactions):
    result = ingest_events(project, [("customer", day, outcome) for day, outcome in events])
    rows = result.tables["interactions"].select("day", "is_response").rows()
    assert [(day - START_EPOCH_DAY, is_response) for day, is_response in rows] == expected_interactions


def test_delays_count_only_first_response_after_each_impression(project):
    events = [("unprompted", 50, "click"), ("customer-1", 100, "click")]
    for delay_days in range(1, 11):
        events += [(f"customer-{delay_days}", 0, "impression"), (f"customer-{delay_days}", delay_days, "click")]
    assert ingest_events(project, events).profile.response_delays == ResponseDelays(
        response_count=10, late_response_count=3, quantile_days=9, history_span_days=100
    )


def test_delays_ignore_impressions_before_lookback(project):
    events = [("customer", 0, "impression"), ("customer", 360, "click")]
    assert ingest_events(project, events, lookback_days=30).profile.response_delays is None
