"""The ordering rules of `StepRunner`. Each step runs in a new runner, as it does in a process of its own."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.model.config import ModelConfig
from ncf_pipeline.steps import runner
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import StepResults
from ncf_pipeline.steps.runner import STATE_FILE, Step, StepRunner
from tests.unit.steps import builders

RESULT_FIELDS_BY_STEP = {
    Step.EXTRACT: "extraction",
    Step.VALIDATE: "validation",
    Step.TRAIN: "training",
    Step.EVALUATE: "evaluation",
    Step.EMBED: "embedding",
    Step.SCORE: "scoring",
    Step.PUBLISH: "publication",
}
RUN_ID = "first-run"
STOPPED_RUNS = [
    (builders.SKIPPED, Step.VALIDATE),
    (builders.REJECTED_BY_VALIDATION, Step.VALIDATE),
    (builders.REJECTED_BY_HEALTH_CHECK, Step.EVALUATE),
    (builders.REJECTED_BY_GATE, Step.EVALUATE),
    (builders.REJECTED_BY_EMBEDDING, Step.EMBED),
]


class FakeDispatcher:
    """Records each dispatched step, and returns that step's result from `final_results`."""

    def __init__(self):
        self.final_results = builders.PUBLISHED
        self.steps = []
        self.options = None

    def __call__(self, step, context, options, results):
        self.steps.append(step)
        self.options = options
        field_name = RESULT_FIELDS_BY_STEP[step]
        return replace(results, **{field_name: getattr(self.final_results, field_name)})


@pytest.fixture(autouse=True)
def dispatcher(monkeypatch):
    dispatcher = FakeDispatcher()
    monkeypatch.setattr(runner, "_dispatch_step", dispatcher)
    return dispatcher


@pytest.fixture
def context(tmp_path):
    context = builders.build_context(tmp_path)
    StepRunner(context).initialize_staging(RunOptions())
    return context


def execute_steps_until(context, last_step):
    for step in Step:
        if step <= last_step:
            StepRunner(context, RUN_ID).execute_step(step)


def execute_failing_step(context, step):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(runner, "_dispatch_step", Mock(side_effect=InterruptedError))
        StepRunner(context, RUN_ID).execute_step(step)


def test_execute_step_in_order_accumulates_results(context):
    execute_steps_until(context, Step.SCORE)
    last_runner = StepRunner(context)
    last_runner.execute_step(Step.PUBLISH)
    assert last_runner.state.is_finished
    assert last_runner.state.results == builders.PUBLISHED


@pytest.mark.parametrize("step", [Step.TRAIN, Step.PUBLISH])
def test_execute_step_before_its_predecessor_raises_without_dispatch(context, dispatcher, step):
    execute_steps_until(context, Step.EXTRACT)
    with pytest.raises(PipelineError, match=step.name.lower()):
        StepRunner(context, RUN_ID).execute_step(step)
    assert dispatcher.steps == [Step.EXTRACT]


def test_execute_step_without_staging_raises_pipeline_error(tmp_path):
    with pytest.raises(PipelineError, match="extract"):
        StepRunner(builders.build_context(tmp_path)).execute_step(Step.EXTRACT)


def test_execute_step_corrupt_state_raises_pipeline_error(context):
    execute_steps_until(context, Step.EXTRACT)
    (context.staging_directory / STATE_FILE).write_text("{")
    with pytest.raises(PipelineError, match="validate"):
        StepRunner(context).execute_step(Step.VALIDATE)


def test_execute_step_after_config_change_raises_pipeline_error(context):
    execute_steps_until(context, Step.EXTRACT)
    changed_context = replace(context, config=replace(context.config, model=ModelConfig(seed=1)))
    with pytest.raises(PipelineError, match="validate"):
        StepRunner(changed_context).execute_step(Step.VALIDATE)


def test_execute_step_repeated_invalidates_later_steps(context):
    execute_steps_until(context, Step.EVALUATE)
    StepRunner(context).execute_step(Step.TRAIN)
    with pytest.raises(PipelineError, match="embed"):
        StepRunner(context).execute_step(Step.EMBED)


def test_execute_step_failed_repetition_invalidates_earlier_result(context):
    execute_steps_until(context, Step.TRAIN)
    execute_failing_step(context, Step.TRAIN)
    with pytest.raises(PipelineError, match="evaluate"):
        StepRunner(context).execute_step(Step.EVALUATE)


def test_execute_step_after_failure_can_be_retried(context, dispatcher):
    execute_steps_until(context, Step.EXTRACT)
    execute_failing_step(context, Step.VALIDATE)
    StepRunner(context).execute_step(Step.VALIDATE)
    assert dispatcher.steps == [Step.EXTRACT, Step.VALIDATE]


@pytest.mark.parametrize(("final_results", "stopping_step"), STOPPED_RUNS)
def test_execute_step_after_skip_or_rejection_accepts_only_publish(context, dispatcher, final_results, stopping_step):
    dispatcher.final_results = final_results
    execute_steps_until(context, stopping_step)
    dispatcher.steps.clear()
    with pytest.raises(PipelineError):
        StepRunner(context).execute_step(Step(stopping_step + 1))
    StepRunner(context).execute_step(Step.PUBLISH)
    assert dispatcher.steps == [Step.PUBLISH]


def test_execute_step_finished_run_accepts_only_publish(context, dispatcher):
    execute_steps_until(context, Step.PUBLISH)
    dispatcher.steps.clear()
    with pytest.raises(PipelineError):
        StepRunner(context).execute_step(Step.SCORE)
    StepRunner(context).execute_step(Step.PUBLISH)
    assert dispatcher.steps == [Step.PUBLISH]


@pytest.mark.parametrize("failed_step", list(Step)[1:])
def test_find_resume_step_after_failure_returns_failed_step(context, failed_step):
    execute_steps_until(context, failed_step - 1)
    execute_failing_step(context, failed_step)
    assert StepRunner(context).find_resume_step(RunOptions(), RUN_ID) is failed_step


def test_find_resume_step_after_publication_returns_publish(context):
    execute_steps_until(context, Step.PUBLISH)
    assert StepRunner(context).find_resume_step(RunOptions(), RUN_ID) is Step.PUBLISH


@pytest.mark.parametrize(("final_results", "stopping_step"), STOPPED_RUNS)
def test_find_resume_step_after_skip_or_rejection_restarts(context, dispatcher, final_results, stopping_step):
    dispatcher.final_results = final_results
    execute_steps_until(context, stopping_step)
    assert StepRunner(context).find_resume_step(RunOptions(), RUN_ID) is Step.EXTRACT


@pytest.mark.parametrize("options", [RunOptions(publish=False), RunOptions(accept_rewrite=True)])
def test_find_resume_step_with_other_options_restarts(context, options):
    execute_steps_until(context, Step.TRAIN)
    assert StepRunner(context).find_resume_step(options, RUN_ID) is Step.EXTRACT


def test_find_resume_step_with_state_of_other_run_restarts(context):
    execute_steps_until(context, Step.PUBLISH)
    assert StepRunner(context).find_resume_step(RunOptions(), "second-run") is Step.EXTRACT


def test_find_resume_step_without_version_directory_restarts(context):
    execute_steps_until(context, Step.SCORE)
    context.version_directory.rmdir()
    assert StepRunner(context).find_resume_step(RunOptions(), RUN_ID) is Step.EXTRACT


def test_execute_step_publish_removes_staged_files(context):
    (context.staging_directory / "history.parquet").touch()
    execute_steps_until(context, Step.PUBLISH)
    assert [path.name for path in context.staging_directory.iterdir()] == [STATE_FILE]


def test_execute_step_new_context_restores_options(tmp_path, dispatcher):
    options = RunOptions(accept_rewrite=True, publish=False)
    StepRunner(builders.build_context(tmp_path)).initialize_staging(options)
    StepRunner(builders.build_context(tmp_path)).execute_step(Step.EXTRACT)
    assert dispatcher.options == options


def test_initialize_staging_same_partition_discards_results_and_files(context):
    execute_steps_until(context, Step.VALIDATE)
    (context.version_directory / "data_checks.parquet").touch()
    new_runner = StepRunner(context)
    new_runner.initialize_staging(RunOptions())
    new_runner.execute_step(Step.EXTRACT)
    assert new_runner.state.results == StepResults(builders.PUBLISHED.extraction)
    assert list(context.version_directory.iterdir()) == []


def test_initialize_staging_other_partition_between_steps_is_kept(context, tmp_path, dispatcher):
    execute_steps_until(context, Step.EXTRACT)
    StepRunner(builders.build_context(tmp_path, day=3)).initialize_staging(RunOptions())
    StepRunner(context).execute_step(Step.VALIDATE)
    assert dispatcher.steps == [Step.EXTRACT, Step.VALIDATE]


@pytest.mark.parametrize(
    "end_run",
    [
        pytest.param(lambda context: execute_steps_until(context, Step.PUBLISH), id="finished"),
        pytest.param(lambda context: execute_failing_step(context, Step.EXTRACT), id="interrupted"),
        pytest.param(lambda context: (context.staging_directory / STATE_FILE).unlink(), id="without_state"),
    ],
)
def test_initialize_staging_other_partition_ended_is_removed(context, tmp_path, end_run):
    end_run(context)
    StepRunner(builders.build_context(tmp_path, day=3)).initialize_staging(RunOptions())
    assert [path.name for path in context.store.staging_directory.iterdir()] == ["2025-03-03"]
