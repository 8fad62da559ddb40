"""Whole runs on a history without timestamps, and on the smallest valid history."""

import polars as pl
import pytest

from tests.helpers.data import build_events, generate_interactions


@pytest.mark.plots
def test_run_on_labels_without_timestamps_trains_once_without_time_features(project):
    labels = pl.int_range(pl.len()) % 3 == 0
    project.write_history(generate_interactions().select(customerId="customer_id", offerId="offer_id", label=labels))
    project.run_pipeline()
    manifest = project.read_manifest()
    assert manifest["timed"] is False
    assert manifest["labelled"] is True
    assert manifest["rows"] == {"used": 6000}
    assert {"trend", "similarity_to_latest"}.isdisjoint(manifest["head"])

    project.run_pipeline()
    assert len(project.statuses) == 1


@pytest.mark.plots
def test_run_on_two_events_publishes_fallback_scores(project):
    project.write_history(build_events(("a", "1", "2025-01-01"), ("b", "2", "2025-01-02")))
    project.update_config(model={"architecture": "auto"}).run_pipeline()
    scores = [(score.customer_id, score.offer_id, score.source) for score in project.get_scores()]
    assert scores == [("a", "2", "fallback"), ("b", "1", "fallback")]
