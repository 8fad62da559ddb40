"""The training objective: whether a history is labelled. It is inferred once, and then inherited from the parent."""

from dataclasses import dataclass

from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.row_reasons import RowReason
from ncf_pipeline.model.config import AUTO_LABELLED
from ncf_pipeline.model.data.interactions import Interactions
from ncf_pipeline.store.manifest import InputRecord, Manifest

OBJECTIVE_NAMES = {True: "labelled", False: "responses only"}


@dataclass(frozen=True)
class Objective:
    """The objective of one version.

    Attributes:
        is_labelled: Whether to train on observed negatives.
        is_provisional: Whether the next version infers it again, because too few attribution windows have closed.
        warnings: Messages for the run's summary.
    """

    is_labelled: bool
    is_provisional: bool
    warnings: tuple[str, ...]


def select_objective(
    interactions: Interactions, inputs: InputRecord, parent: Manifest | None, has_interest: bool
) -> Objective:
    """Return the objective that `model.labelled` sets, or else the parent's, or else the one that the history implies.

    Args:
        interactions: The history. Its `is_labelled` is the inferred objective.
        inputs: The run's config and row counts.
        parent: The parent version's manifest.
        has_interest: Whether the history has interest events, even as its target.

    Raises:
        UsageError: The objective is labelled, but the trials do not include both a response and a negative.
    """
    setting = inputs.config.model.labelled
    inherited = _get_inherited_objective(inputs, parent, has_interest)
    is_provisional = False
    warnings = []
    if setting != AUTO_LABELLED:
        is_labelled = bool(setting)
    elif inherited is not None:
        is_labelled = inherited
        if interactions.is_labelled != inherited:
            warnings.append(_describe_mismatch(interactions, inherited))
    else:
        is_labelled = interactions.is_labelled
        pending_count = inputs.row_counts.get(RowReason.PENDING_IMPRESSION, 0)
        is_provisional = not is_labelled and interactions.has_enough_negatives(pending_count)

    if is_labelled:
        _require_both_labels(interactions)
    if parent and parent.training and parent.training.is_labelled != is_labelled:
        warnings.append(
            f"The objective changed from {OBJECTIVE_NAMES[not is_labelled]} to {OBJECTIVE_NAMES[is_labelled]}, so the "
            f"scores are not comparable with those of {parent.inputs.version}."
        )
    return Objective(is_labelled, is_provisional, tuple(warnings))


def _get_inherited_objective(inputs: InputRecord, parent: Manifest | None, has_interest: bool) -> bool | None:
    """Return the parent's objective, unless it was provisional, or its events were read under other settings."""
    if not parent or not parent.training or parent.training.is_objective_provisional:
        return None
    if parent.inputs.source_config_hash != inputs.source_config_hash:
        return None
    if has_interest and parent.training.has_interest is None:
        return None  # Its release read them as impressions and responses.
    return parent.training.is_labelled


def _describe_mismatch(interactions: Interactions, is_labelled: bool) -> str:
    negative_fraction = interactions.negative_count / (~interactions.is_interest).sum()
    return (
        f"{negative_fraction:.0%} of the interactions are now negatives, but the store's objective remains "
        f"{OBJECTIVE_NAMES[is_labelled]}. Set model.labelled to true or false to change or confirm it."
    )


def _require_both_labels(interactions: Interactions) -> None:
    labels = interactions.is_response[interactions.is_trial]
    response_count = int(labels.sum())
    if not 0 < response_count < len(labels):
        raise UsageError(
            f"The objective is labelled, but the closed attribution windows have {response_count:,} responses "
            f"and {len(labels) - response_count:,} negatives; add the missing outcomes, or set model.labelled = false."
        )
