"""The detection of a sudden rise in the share of anonymous rows."""

from datetime import date, timedelta

import numpy as np
import pytest

from ncf_pipeline.ingestion.profile import AnonymousCounts
from ncf_pipeline.validation.anomalous_days import DetectionScope
from ncf_pipeline.validation.anonymous_share import detect_anonymous_anomalies

FIRST_DAY = date(2025, 1, 1)


def detect_anomalies(anonymous_counts, row_count):
    counts_by_day = {
        FIRST_DAY + timedelta(days=offset): AnonymousCounts(row_count, int(anonymous_count))
        for offset, anonymous_count in enumerate(anonymous_counts)
    }
    return detect_anonymous_anomalies(counts_by_day, DetectionScope(FIRST_DAY)).anomalies


@pytest.mark.parametrize(
    ("usual_count", "last_count", "expected_day_count"),
    [(250, 600, 1), (0, 300, 1), (900, 1000, 1), (250, 350, 0), (0, 30, 0), (250, 0, 0)],
)
def test_anonymous_share_is_anomalous_only_after_large_rise(usual_count, last_count, expected_day_count):
    assert len(detect_anomalies([usual_count] * 28 + [last_count], 1000).ongoing_days) == expected_day_count


def test_anonymous_share_after_past_rise_quarantines_no_day():
    anomalies = detect_anomalies([250] * 28 + [900, 250], 1000)
    assert anomalies.ongoing_days == anomalies.resolved_days == ()


@pytest.mark.parametrize("row_count", [5, 50])
def test_anonymous_share_with_sampling_noise_has_no_anomaly(row_count):
    counts = np.random.default_rng(0).binomial(row_count, 0.25, 50)
    assert not any(detect_anomalies(counts[:end], row_count).ongoing_days for end in range(20, 50))
