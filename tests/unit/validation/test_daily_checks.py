"""The detection of anomalous days, in counts and in the record of pairing AUCs."""

from datetime import date, timedelta

import numpy as np
import pytest

from ncf_pipeline.ingestion.profile import DailyCounts
from ncf_pipeline.store.manifest import DailyPairing
from ncf_pipeline.validation.anomalous_days import DetectionScope
from ncf_pipeline.validation.daily_checks import COUNT_CHECKS, detect_pairing_anomalies
from ncf_pipeline.validation.pairing_history import SAMPLING_VARIANCE, describe_decay

FIRST_DAY = date(2025, 1, 1)
ALL_DAYS = DetectionScope(FIRST_DAY)
NORMAL_WEEKS = [(100, 1000)] * 28


def list_days(start, end):
    return tuple(FIRST_DAY + timedelta(days=offset) for offset in range(start, end))


def detect_count_anomalies(check_name, responses_and_impressions, scope=ALL_DAYS):
    counts = [
        DailyCounts(response_count + impression_count, response_count)
        for response_count, impression_count in responses_and_impressions
    ]
    counts_by_day = dict(zip(list_days(0, len(counts)), counts, strict=True))
    return COUNT_CHECKS[check_name].detect_anomalies(counts_by_day, scope).anomalies


def build_record(aucs, response_count=300):
    return [DailyPairing(day, auc, response_count) for day, auc in zip(list_days(0, len(aucs)), aucs, strict=True)]


def detect_auc_anomalies(aucs, response_count=300, scope=ALL_DAYS):
    return detect_pairing_anomalies({entry.day: entry for entry in build_record(aucs, response_count)}, scope).anomalies


@pytest.mark.parametrize(
    "days",
    [
        pytest.param([*NORMAL_WEEKS, (5, 50)], id="holiday"),
        pytest.param([*NORMAL_WEEKS, *[(500, 1000)] * 7, (100, 1000)], id="fivefold_response_rate"),
        pytest.param([*NORMAL_WEEKS, (100, 20_000)], id="large_send"),
        pytest.param(([(100, 1000)] * 5 + [(20, 0)] * 2) * 5, id="no_sends_at_weekends"),
        pytest.param([(100, 1000)] * 2 + [(0, 1000)], id="history_of_three_days"),
    ],
)
@pytest.mark.parametrize("check_name", ["response_rate_within_range", "outcome_mix_within_range"])
def test_count_check_with_real_change_finds_no_anomaly(check_name, days):
    anomalies = detect_count_anomalies(check_name, days)
    assert anomalies.ongoing_days == anomalies.resolved_days == ()


def test_outcome_mix_with_stopped_impressions_finds_ongoing_anomaly():
    assert detect_count_anomalies("outcome_mix_within_range", [*NORMAL_WEEKS, (100, 0)]).ongoing_days == list_days(
        28, 29
    )


def test_response_rate_with_outage_longer_than_reference_stays_anomalous():
    anomalies = detect_count_anomalies("response_rate_within_range", [*NORMAL_WEEKS, *[(0, 1000)] * 60])
    assert anomalies.ongoing_days == list_days(28, 88)


def test_response_rate_with_two_outages_keeps_day_between_them():
    anomalies = detect_count_anomalies("response_rate_within_range", [*NORMAL_WEEKS, (0, 1000), (100, 1000), (0, 1000)])
    assert (anomalies.resolved_days, anomalies.ongoing_days) == (list_days(28, 29), list_days(30, 31))


@pytest.mark.parametrize(("outage_day_count", "expected_days"), [(2, ()), (4, list_days(28, 32))])
def test_response_rate_of_small_feed_needs_several_days(outage_day_count, expected_days):
    days = [(3, 100)] * 28 + [(0, 100)] * outage_day_count
    assert detect_count_anomalies("response_rate_within_range", days).ongoing_days == expected_days


def test_response_rate_with_weekly_sends_and_organic_responses_finds_stopped_feed():
    days = ([(500, 4000)] + [(1, 0)] * 6) * 4 + [(0, 4000)]
    assert detect_count_anomalies("response_rate_within_range", days).ongoing_days == list_days(28, 29)


def test_accepted_change_becomes_reference():
    scope = DetectionScope(FIRST_DAY, accepted_days=list_days(28, 29))
    anomalies = detect_count_anomalies("response_rate_within_range", [*NORMAL_WEEKS, *[(5, 1000)] * 10], scope)
    assert anomalies.ongoing_days == anomalies.resolved_days == ()


@pytest.mark.parametrize(("first_auc", "expected_days"), [(0.5, list_days(0, 1)), (0.8, ())])
def test_old_quarantined_day_without_earlier_reference_is_kept_until_corrected(first_auc, expected_days):
    scope = DetectionScope(FIRST_DAY + timedelta(days=20), quarantined_days=list_days(0, 1))
    assert detect_auc_anomalies([first_auc] + [0.8] * 28, scope=scope).resolved_days == expected_days


def test_quarantined_day_that_cannot_be_measured_stays_quarantined():
    scope = DetectionScope(FIRST_DAY, quarantined_days=list_days(-1, 0))
    assert detect_auc_anomalies([0.8] * 28, scope=scope).resolved_days == list_days(-1, 0)


def test_pairing_with_slow_decay_finds_ongoing_anomaly():
    decay = np.linspace(0.8, 0.5, 21)[1:14].tolist()
    assert detect_auc_anomalies([0.8] * 28 + decay).ongoing_days != ()


def test_pairing_without_signal_in_record_finds_no_anomaly():
    assert detect_auc_anomalies([0.5] * 28 + [0.4]).ongoing_days == ()


@pytest.mark.parametrize("response_count", [10, 100, 500])
@pytest.mark.parametrize("auc", [0.55, 0.65, 0.85])
def test_pairing_with_sampling_noise_finds_no_anomaly_in_a_year(auc, response_count):
    aucs = np.random.default_rng(0).normal(auc, np.sqrt(SAMPLING_VARIANCE / response_count), 365)
    anomalies = detect_auc_anomalies(aucs.tolist(), response_count)
    assert anomalies.ongoing_days == anomalies.resolved_days == ()


@pytest.mark.parametrize(
    ("auc", "response_count", "has_decayed"), [(0.65, 300, True), (0.75, 300, False), (0.65, 10, False)]
)
def test_decay_needs_large_and_significant_decrease(auc, response_count, has_decayed):
    description = describe_decay(build_record([auc] * 5, response_count), build_record([0.8] * 5, response_count))
    assert (description is not None) is has_decayed
