"""The properties of `StepResults`, and its serialization in `RunState`."""

import json

import pytest

from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import Skip, StepResults
from ncf_pipeline.steps.runner import RunState
from ncf_pipeline.store.serialization import parse_record, serialize_record
from tests.unit.steps import builders
from tests.unit.store.builders import CHECK

RESULTS_BY_OUTCOME = {
    "not_started": StepResults(),
    "published": builders.PUBLISHED,
    "skipped": builders.SKIPPED,
    "skipped_before_checks": StepResults(builders.PUBLISHED.extraction, Skip("reason")),
    "rejected_by_validation": builders.REJECTED_BY_VALIDATION,
    "rejected_by_health_check": builders.REJECTED_BY_HEALTH_CHECK,
    "rejected_by_gate": builders.REJECTED_BY_GATE,
    "rejected_by_embedding": builders.REJECTED_BY_EMBEDDING,
}


@pytest.mark.parametrize(
    ("outcome", "expected_rejection"),
    [
        ("not_started", None),
        ("published", None),
        ("skipped", None),
        ("rejected_by_validation", builders.VALIDATION_REJECTION),
        ("rejected_by_health_check", builders.HEALTH_REJECTION),
        ("rejected_by_gate", builders.GATE_REJECTION),
        ("rejected_by_embedding", builders.HEALTH_REJECTION),
    ],
)
def test_rejection_each_outcome_comes_from_rejecting_step(outcome, expected_rejection):
    assert RESULTS_BY_OUTCOME[outcome].rejection == expected_rejection


@pytest.mark.parametrize(
    ("outcome", "expected_warnings"),
    [
        ("not_started", ()),
        ("published", ("validation-warning", "evaluation-warning", "scoring-warning", "publication-warning")),
        ("skipped", ("skip-warning",)),
        ("rejected_by_health_check", ("validation-warning",)),
        ("rejected_by_gate", ("validation-warning", "evaluation-warning")),
    ],
)
def test_warnings_each_outcome_are_in_step_order(outcome, expected_warnings):
    assert RESULTS_BY_OUTCOME[outcome].warnings == expected_warnings


@pytest.mark.parametrize(
    ("outcome", "expected_properties"),
    [
        ("not_started", (None, None, ())),
        ("published", (None, "2025-03-02.1", (CHECK,))),
        ("skipped", (builders.SKIP, None, (CHECK,))),
    ],
)
def test_skip_version_and_checks_each_outcome_come_from_validation(outcome, expected_properties):
    results = RESULTS_BY_OUTCOME[outcome]
    assert (results.skip, results.version, results.checks) == expected_properties


@pytest.mark.parametrize("outcome", RESULTS_BY_OUTCOME)
def test_run_state_each_outcome_round_trips_through_json(outcome):
    options = RunOptions(("past_is_retained",), accept_rewrite=True, publish=False)
    state = RunState("config-hash", options, "run-id", 4, is_step_running=True, results=RESULTS_BY_OUTCOME[outcome])
    assert parse_record(RunState, json.loads(json.dumps(serialize_record(state)))) == state
