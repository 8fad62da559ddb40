"""Part of the validation step: check the eligibility rules that the run has read, and store them."""

from dataclasses import replace
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from ncf_pipeline.ingestion.outcomes import OutcomeType, classify_outcomes
from ncf_pipeline.serving.eligibility_rules import OPT_OUTS_SCHEMA, EligibilityRules
from ncf_pipeline.serving.rule_updates import open_rule_update
from ncf_pipeline.serving.serving_period import ServingPeriod, get_period_after_run
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.store.artifacts import CATALOG_FILE, EXCLUSIONS_FILE, OPT_OUTS_FILE, REFUSALS_FILE
from ncf_pipeline.store.manifest import CheckRecord
from ncf_pipeline.store.parquet import read_parquet
from ncf_pipeline.validation.rule_checks import RemovalKind, validate_removals


class HistoryState(Enum):
    EMPTY = auto()  # There is no event before the cutoff.
    REJECTED = auto()  # It failed a check, so its opt-outs and refusals apply, but its responses lift no refusal.
    VALID = auto()


def load_stored_rules(context: RunContext, options: RunOptions) -> EligibilityRules:
    """Return the store's rules, for the period that they serve after this run."""
    stored_rules = EligibilityRules.load(context.store.rules_directory)
    stored_period = stored_rules.serving_period if stored_rules else None
    period = get_period_after_run(stored_period, context.partition, context.config.schedule, options.is_default_date)
    if not stored_rules:
        return EligibilityRules.create_empty(period)
    if not options.publish:
        return stored_rules
    return replace(_drop_reassigned_outcomes(context, stored_rules), serving_period=period)


def update_rules(
    context: RunContext, options: RunOptions, stored_rules: EligibilityRules, history_state: HistoryState
) -> list[CheckRecord]:
    """Store the merged rules, which apply whatever this run's outcome, and return the checks on their removals.

    Args:
        context: The run.
        options: Its accepted checks. A trial adds to the store's rules, but never loosens one.
        stored_rules: The result of `load_stored_rules`.
        history_state: What the history may contribute.
    """
    directory = context.staging_directory
    new_rules = replace(
        EligibilityRules.create_empty(stored_rules.serving_period),
        catalog=read_parquet(directory / CATALOG_FILE),
        exclusions=read_parquet(directory / EXCLUSIONS_FILE),
    )
    if history_state is not HistoryState.EMPTY:
        opt_outs = read_parquet(directory / OPT_OUTS_FILE)
        new_rules = replace(new_rules, opt_outs=opt_outs, refusals=read_parquet(directory / REFUSALS_FILE))
    if history_state is HistoryState.REJECTED:
        new_rules = new_rules.drop_responses()

    has_catalog = context.config.source.offers is not None
    had_catalog = len(stored_rules.catalog) + len(stored_rules.withdrawn_offers) > 0
    with open_rule_update(stored_rules, new_rules, directory) as update:
        is_catalog_dropped = had_catalog and not has_catalog
        checks = validate_removals(
            update.removal_counts, context.config, is_catalog_dropped, options.all_accepted_checks
        )
        failed_kinds = {RemovalKind(check.name) for check in checks if not check.passed}
        deferred_kinds = {kind for kind in failed_kinds if not options.is_accepted(kind)}
        rules = update.merge_rules(deferred_kinds, has_catalog)
        live_rules = rules if options.publish else update.merge_restrictions(RemovalKind.OFFERS in failed_kinds)
    live_rules.save(context.store.rules_directory)
    rules.restrict_to_period(ServingPeriod.from_partition(context.partition)).save(context.rules_directory)
    return checks


def _drop_reassigned_outcomes(context: RunContext, rules: EligibilityRules) -> EligibilityRules:
    """Drop the opt-outs and refusals whose outcome value the config now gives another meaning.

    A value that has become unknown has no other meaning, so its rules remain.
    """
    mapping = context.config.source.outcomes
    stored_values = {*pc.unique(rules.opt_outs["word"]).to_pylist(), *pc.unique(rules.refusals["outcome"]).to_pylist()}
    outcomes = [outcome for outcome in classify_outcomes(stored_values - {None}, mapping) if outcome.outcome_type]
    non_opt_out_values = [outcome.value for outcome in outcomes if not outcome.is_opt_out]
    non_refusal_values = [outcome.value for outcome in outcomes if outcome.outcome_type is not OutcomeType.REFUSAL]
    opt_outs = _drop_rows(rules.opt_outs, "word", non_opt_out_values)
    if mapping.suppress == ():
        opt_outs = OPT_OUTS_SCHEMA.empty_table()
    return replace(rules, opt_outs=opt_outs, refusals=_drop_rows(rules.refusals, "outcome", non_refusal_values))


def _drop_rows(table: pa.Table, column_name: str, values: list[str]) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table[column_name], pa.array(values, pa.string()))))
