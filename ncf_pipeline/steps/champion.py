"""Part of the evaluation step: the champion's scores, in a form that has not been trained on the run's test set."""

from dataclasses import dataclass, replace
from datetime import datetime

from ncf_pipeline.model.data.split import HoldoutSplit
from ncf_pipeline.model.evaluation.evaluator import Evaluator
from ncf_pipeline.model.ranking.count_features import CountFeatures
from ncf_pipeline.model.ranking.scorer import FactorizedScorer
from ncf_pipeline.model.ranking.scoring_rule import ScoringRule
from ncf_pipeline.model.recommenders.registry import RECOMMENDERS
from ncf_pipeline.partitions import to_epoch_days
from ncf_pipeline.serving.model_files import load_scorer
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.head_features import build_head_features
from ncf_pipeline.steps.reference_version import ReferenceVersion
from ncf_pipeline.store.artifacts import SCORER_FILE
from ncf_pipeline.store.manifest import InputRecord
from ncf_pipeline.store.serialization import CorruptStoreError


@dataclass(frozen=True)
class ReferenceEvaluation:
    """`scorer` is on the run's customers and offers. `evaluator` has the test events to compare it on."""

    scorer: FactorizedScorer
    evaluator: Evaluator


def select_gate_reference(context: RunContext, inputs: InputRecord) -> ReferenceVersion | None:
    """Return the champion or, for a backfill, the parent.

    A corrupt champion cannot follow new exclusions, so it must not block its replacement, and the parent is used.
    """
    parent = ReferenceVersion.load_parent(context, inputs)
    record = context.store.load_registry().champion
    if not record or record.cutoff > context.cutoff or record.version == inputs.parent_version:
        return parent
    champion = context.store.open_version(record.version)
    try:
        champion.verify_version()
    except CorruptStoreError:
        return parent
    return ReferenceVersion(context, champion)


def build_reference_evaluation(
    champion: ReferenceVersion, evaluator: Evaluator, shared_counts: CountFeatures | None
) -> ReferenceEvaluation:
    """Return what `champion` serves or, if that was trained on the holdout, its evaluation checkpoint's equivalent.

    If neither has a test response that it has not seen, the whole test set is used, which favours the champion.

    Args:
        champion: The version to score with.
        evaluator: The challenger's test set.
        shared_counts: The challenger's count features, if the champion has the same settings. Its own would differ
            only by the sampling noise of the demand forecast.
    """
    split = evaluator.split
    cutoff_day = to_epoch_days(datetime.fromisoformat(champion.inputs.cutoff))
    is_holdout_unseen = split.has_timestamps and split.holdout_start >= cutoff_day
    has_usable_checkpoint = (
        champion.training.spec.architecture in RECOMMENDERS and champion.training.has_timestamps == split.has_timestamps
    )
    if has_usable_checkpoint and not is_holdout_unseen:
        age_days = to_epoch_days(champion.context.partition.cutoff) - cutoff_day
        counts = shared_counts or _build_champion_counts(champion, split, age_days)
        scorer = _build_checkpoint_scorer(champion, evaluator, counts)
        unseen_evaluator = evaluator.trim_holdout(champion.training.holdout_start)
    else:
        served_scorer = load_scorer(champion.artifacts.get_verified_path(SCORER_FILE))
        scorer = served_scorer.reindex_rows(champion.customer_indices, champion.offer_indices)
        unseen_evaluator = evaluator.trim_holdout(cutoff_day)
    return ReferenceEvaluation(scorer, unseen_evaluator if len(unseen_evaluator.responders) else evaluator)


def _build_champion_counts(champion: ReferenceVersion, split: HoldoutSplit, age_days: float) -> CountFeatures:
    """Count the training set under the champion's settings, up to `age_days` before its end, as its lists are older."""
    config = champion.inputs.config
    history = split.train.engagements if champion.training.is_interest_target else split.train
    if split.has_timestamps:
        is_seen = history.days < max(champion.training.holdout_start, split.holdout_start - age_days)
        if history.is_response[is_seen].any():
            history = history.filter_rows(is_seen)
    history = replace(history, is_labelled=champion.training.is_labelled)
    champion_split = replace(split, exclude_responded=champion.exclude_responded)
    return CountFeatures.from_interactions(history, champion_split, config.model)


def _build_checkpoint_scorer(
    champion: ReferenceVersion, evaluator: Evaluator, counts: CountFeatures
) -> FactorizedScorer:
    """Apply the champion's own head to its evaluation checkpoint. Refitting it would hide a corrupt holdout."""
    model = champion.restore_model(champion.load_checkpoints().model, champion.context.config.model)
    embeddings = model.compute_embeddings(evaluator.split.build_dataset(counts.interactions))
    features = build_head_features(champion.context.dataset, embeddings, counts)
    rule = ScoringRule.from_weights(champion.evaluation.head_weights, champion.evaluation.served_baseline)
    return rule.build_scorer(features, champion.exclude_responded, evaluator.offer_mask)
