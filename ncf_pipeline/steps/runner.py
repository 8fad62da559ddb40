"""Execute one partition's steps in order, and save their results, so that a later run can continue after any step."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from pathlib import Path

from ncf_pipeline.errors import PipelineError
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.fingerprint import compute_config_hash
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import EmbeddingResult, EvaluationResult, StepResults, ValidationResult
from ncf_pipeline.store.filesystem import remove_path, write_json
from ncf_pipeline.store.serialization import CorruptStoreError, parse_record, read_document, serialize_record

STATE_FILE = "state.json"


class Step(IntEnum):
    EXTRACT = auto()
    VALIDATE = auto()
    TRAIN = auto()
    EVALUATE = auto()
    EMBED = auto()
    SCORE = auto()
    PUBLISH = auto()


@dataclass(frozen=True)
class RunState:
    """The content of `STATE_FILE`. It is not part of the store format: an unreadable one only restarts the run.

    `run_id` is that of the last run to start a step.
    """

    config_hash: str
    options: RunOptions
    run_id: str
    completed_step_count: int = 0
    is_step_running: bool = False
    results: StepResults = StepResults()

    @property
    def is_finished(self) -> bool:
        return self.completed_step_count == Step.PUBLISH

    @property
    def is_stopped(self) -> bool:
        """Whether only the publish step can follow."""
        return bool(self.is_finished or self.results.skip or self.results.rejection)


class StepRunner:
    """Runs the steps of `context.partition`. The caller holds the store's write lock."""

    def __init__(self, context: RunContext, run_id: str = "") -> None:
        self.context = context
        self.run_id = run_id
        self.state = RunState(compute_config_hash(context.config, context.partition), RunOptions(), run_id)

    def initialize_staging(self, options: RunOptions) -> None:
        """Discard the partition's earlier results, and remove the staging directories of finished and killed runs."""
        context = self.context
        for directory in context.store.staging_directory.glob("*"):
            state = _load_state(directory)
            if directory == context.staging_directory or not state or state.is_step_running or state.is_finished:
                remove_path(directory)
        context.version_directory.mkdir(parents=True)
        self._save_state(RunState(self.state.config_hash, options, self.run_id))

    def find_resume_step(self, options: RunOptions, failed_run_id: str) -> Step:
        """Return the step after the last one that `failed_run_id` completed, or the first if its state is unusable.

        A run that ended in a skip or a rejection restarts, since its source or `options` may have been corrected.
        """
        state = self._load_current_state()
        if not state or state.run_id != failed_run_id or not state.options.has_same_effect(options):
            return Step.EXTRACT
        if state.results.skip or state.results.rejection:
            return Step.EXTRACT
        if state.is_finished:
            return Step.PUBLISH
        # A publication that was interrupted may have moved the directory.
        return Step(state.completed_step_count + 1) if self.context.version_directory.exists() else Step.EXTRACT

    def execute_step(self, step: Step) -> None:
        """Execute `step`, and add its result to `state`.

        Raises:
            PipelineError: The earlier steps have not completed under the current config, or have stopped the run.
        """
        state = self._load_current_state()
        if not state or not _can_execute_step(state, step):
            raise PipelineError(
                f"The {step.name.lower()} step requires the staged results of the earlier steps, under the current "
                "config; materialize the partition from its first asset."
            )

        state = replace(state, run_id=self.run_id)
        # Executing a step again invalidates the steps after it.
        completed_step_count = state.completed_step_count if state.is_stopped else step - 1
        self._save_state(replace(state, completed_step_count=completed_step_count, is_step_running=True))
        results = _dispatch_step(step, self.context, state.options, state.results)
        if step is Step.PUBLISH:
            self._clear_staging()
        self._save_state(replace(state, completed_step_count=int(step), is_step_running=False, results=results))

    def _load_current_state(self) -> RunState | None:
        state = _load_state(self.context.staging_directory)
        return state if state and state.config_hash == self.state.config_hash else None

    def _save_state(self, state: RunState) -> None:
        self.state = state
        write_json(self.context.staging_directory / STATE_FILE, serialize_record(state))

    def _clear_staging(self) -> None:
        """Remove the staged files, which hold customer ids. The state stays, for a later execution of one step."""
        for path in self.context.staging_directory.glob("*"):
            if path.name != STATE_FILE:
                remove_path(path)


def _can_execute_step(state: RunState, step: Step) -> bool:
    if state.is_stopped:
        return step is Step.PUBLISH
    return state.completed_step_count >= step - 1


def _load_state(directory: Path) -> RunState | None:
    try:
        return read_document(directory / STATE_FILE, lambda document: parse_record(RunState, document))
    except CorruptStoreError, NotADirectoryError:
        return None


def _dispatch_step(step: Step, context: RunContext, options: RunOptions, results: StepResults) -> StepResults:
    """Call `step` with the results that it needs. Its module is imported here, since most of them import PyTorch."""
    match step, results:
        case Step.EXTRACT, _:
            from ncf_pipeline.steps.extract import extract_history

            return StepResults(extraction=extract_history(context))
        case Step.VALIDATE, StepResults(extraction=extraction) if extraction:
            from ncf_pipeline.steps.validate import validate_history

            return StepResults(extraction, validation=validate_history(context, options, extraction))
        case Step.TRAIN, StepResults(validation=ValidationResult() as validation):
            from ncf_pipeline.steps.train import train_model

            return StepResults(results.extraction, validation, training=train_model(context, validation))
        case Step.EVALUATE, StepResults(validation=ValidationResult() as validation, training=training) if training:
            from ncf_pipeline.steps.evaluate import evaluate_model

            return replace(
                results, evaluation=evaluate_model(context, options, validation, training), embedding=None, scoring=None
            )
        case Step.EMBED, StepResults(
            validation=ValidationResult() as validation, evaluation=EvaluationResult() as evaluation
        ):
            from ncf_pipeline.steps.embed import write_embedding_snapshot

            return replace(results, embedding=write_embedding_snapshot(context, validation, evaluation), scoring=None)
        case Step.SCORE, StepResults(
            validation=ValidationResult() as validation, embedding=EmbeddingResult() as embedding
        ):
            from ncf_pipeline.steps.score import score_offers

            return replace(results, scoring=score_offers(context, validation, embedding))
        case Step.PUBLISH, _:
            from ncf_pipeline.steps.publish import publish_version

            return replace(results, publication=publish_version(context, options, results))
    raise PipelineError(f"The {step.name.lower()} step lacks an input; materialize the partition from its first asset.")
