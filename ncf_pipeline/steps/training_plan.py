"""Decide what a run trains: its architecture, and whether in full or from its parent's weights."""

from dataclasses import dataclass, fields

from ncf_pipeline.model.config import AUTO_ARCHITECTURE, ModelConfig
from ncf_pipeline.model.selection import ModelSelection, select_architecture
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.memory_limit import compute_max_embedding_dim
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.steps.results import ValidationResult
from ncf_pipeline.store.manifest import InputRecord, merge_days
from ncf_pipeline.store.registry import MAX_CONSECUTIVE_REJECTIONS, TrainingMode

# The architecture search is repeated when the history has grown by this factor since the last one.
SEARCH_GROWTH_FACTOR = 4


@dataclass(frozen=True)
class TrainingPlan:
    selection: ModelSelection
    searched_interaction_count: int  # the size of the history when `selection` was made
    warm_start_parent: ReferenceVersion | None  # None for a full retrain
    mode_reason: str

    @property
    def mode(self) -> TrainingMode:
        return TrainingMode.INCREMENTAL if self.warm_start_parent else TrainingMode.FULL


def plan_training(
    context: RunContext, validation: ValidationResult, parent: ReferenceVersion | None, config: ModelConfig
) -> TrainingPlan:
    """`config` is `context.config.model`, with the device on which to search."""

    def report_candidate(architecture: str) -> None:
        context.report_progress(f"Selecting the architecture: trying {architecture}")

    # Inheriting the parent's structure keeps the embeddings' shape, so that they can be aligned.
    if parent and _can_inherit_structure(context, validation.inputs, parent):
        selection = ModelSelection(parent.training.spec, parent.training.architecture_reason)
        searched_count = _get_searched_interaction_count(context, validation.inputs, parent)
    else:
        max_embedding_dim = compute_max_embedding_dim(context.dataset.interactions.matrix_shape)
        selection = select_architecture(context.dataset.split, config, max_embedding_dim, report_candidate)
        searched_count = validation.inputs.interaction_count
    if full_retrain_reason := _get_full_retrain_reason(context, validation, parent):
        return TrainingPlan(selection, searched_count, None, full_retrain_reason)
    return TrainingPlan(selection, searched_count, parent, "warm-started from its parent")


def _can_inherit_structure(context: RunContext, inputs: InputRecord, parent: ReferenceVersion) -> bool:
    changed_keys = _find_changed_settings(context, parent) - {"seed"}
    return not changed_keys and parent.is_comparable(inputs) and not _get_new_search_reason(context, inputs, parent)


def _get_searched_interaction_count(context: RunContext, inputs: InputRecord, parent: ReferenceVersion) -> int:
    """Return the size of the history at the last search. One whose choice the gate rejected is not repeated."""
    searched_count = parent.training.searched_interaction_count or parent.inputs.interaction_count
    has_grown = inputs.interaction_count >= SEARCH_GROWTH_FACTOR * searched_count
    if has_grown and context.store.load_registry().count_consecutive_rejections(context.cutoff):
        return inputs.interaction_count
    return searched_count


def _get_new_search_reason(context: RunContext, inputs: InputRecord, parent: ReferenceVersion) -> str | None:
    """Return why the data now calls for another architecture search, or None."""
    if inputs.config.model.architecture != AUTO_ARCHITECTURE:
        return None
    if bool(inputs.config.source.customers) != bool(parent.inputs.config.source.customers):
        return "source.customers was added or removed"
    growth_factor = inputs.interaction_count / _get_searched_interaction_count(context, inputs, parent)
    if growth_factor >= SEARCH_GROWTH_FACTOR:
        return f"the history has grown {growth_factor:.0f}-fold since the last architecture search"
    return None


def _find_changed_settings(context: RunContext, parent: ReferenceVersion) -> set[str]:
    """Return the keys of `[model]`, apart from `device`, whose values differ from the parent's."""
    config = context.config.model
    parent_config = parent.inputs.config.model
    keys = {setting.name for setting in fields(config)} - {"device"}
    return {key for key in keys if getattr(config, key) != getattr(parent_config, key)}


def _get_full_retrain_reason(
    context: RunContext, validation: ValidationResult, parent: ReferenceVersion | None
) -> str | None:
    split = context.dataset.split
    if not parent:
        return "there is no earlier version"
    if validation.is_history_rewritten:
        return "a rewritten history was accepted"
    if _has_changed_quarantine(context, validation.inputs, parent):
        return "the quarantine of the parent's days changed"
    if changed_keys := _find_changed_settings(context, parent):
        return f"{', '.join(f'model.{key}' for key in sorted(changed_keys))} changed"
    if not parent.is_comparable(validation.inputs):
        return "the history is interpreted differently from the parent's"
    if new_search_reason := _get_new_search_reason(context, validation.inputs, parent):
        return new_search_reason
    if not split.has_timestamps:
        return "the history has no usable timestamps"
    if context.store.load_registry().count_consecutive_rejections(context.cutoff) >= MAX_CONSECUTIVE_REJECTIONS:
        return f"the gate rejected {MAX_CONSECUTIVE_REJECTIONS} consecutive versions"
    if split.holdout_start < parent.training.holdout_start:
        return "the holdout starts before the parent's"
    partition_count = (
        context.partition.last_day - parent.training.last_full_retrain
    ).days // context.partition.day_count
    if partition_count >= context.config.model.full_every:
        return f"the last full retrain was {partition_count} partitions ago"
    return None


def _has_changed_quarantine(context: RunContext, inputs: InputRecord, parent: ReferenceVersion) -> bool:
    """Return whether the parent was trained on a day that is now quarantined, or omitted one that no longer is."""
    changed_days = merge_days(inputs.quarantined_days) ^ merge_days(parent.inputs.quarantined_days)
    parent_last_day = parent.inputs.get_last_day(context.partition.timezone)
    return any(day <= parent_last_day for day in changed_days)
