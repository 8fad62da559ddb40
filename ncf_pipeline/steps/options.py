"""The choices that a user makes for one run, on the command line or in Dagster's launchpad."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.partitions import Partition
from ncf_pipeline.validation.checks import CHECK_SPECS, REWRITE_CHECKS, CheckSpec
from ncf_pipeline.validation.daily_checks import DAILY_CHECK_SPECS, PAIRING_CHECK
from ncf_pipeline.validation.expectation_suite import build_suite_check_specs, load_suite
from ncf_pipeline.validation.partition_checks import PARTITION_CHECK_SPECS
from ncf_pipeline.validation.rule_checks import RULE_CHECK_SPECS
from ncf_pipeline.validation.source_checks import SOURCE_CHECK_SPECS

GATE_CHECK_NAME = "no_worse_than_parent"
# After a rewrite, the parent's model may not predict the new events either.
ACCEPT_REWRITE_CHECKS = (*REWRITE_CHECKS, PAIRING_CHECK)


def load_data_check_specs(config: PipelineConfig) -> dict[str, CheckSpec]:
    """Return the checks of the validation step, including those of `validation.expectation_suite`."""
    suite_specs = build_suite_check_specs(load_suite(config.validation.expectation_suite))
    return SOURCE_CHECK_SPECS | CHECK_SPECS | DAILY_CHECK_SPECS | PARTITION_CHECK_SPECS | suite_specs | RULE_CHECK_SPECS


def list_overridable_checks(config: PipelineConfig) -> list[str]:
    data_checks = [name for name, spec in load_data_check_specs(config).items() if spec.is_overridable]
    return [*data_checks, GATE_CHECK_NAME]


@dataclass(frozen=True)
class RunOptions:
    """Options that do not enter the fingerprint.

    Attributes:
        accepted_checks: The checks whose failure does not reject the version.
        accept_rewrite: Whether to accept all of `ACCEPT_REWRITE_CHECKS`, and retrain in full.
        publish: False builds a trial: a challenger that is neither live nor a parent until it is promoted.
        is_default_date: Whether the partition was chosen from the data, so that the lists are for today.
        config_path: The config file that a command must name to act on this run's store. None is the default file.
    """

    accepted_checks: tuple[str, ...] = ()
    accept_rewrite: bool = False
    publish: bool = True
    is_default_date: bool = False
    config_path: str | None = None

    def validate_accepted_checks(self, config: PipelineConfig) -> None:
        """Raise `UsageError` if the config's suite is invalid, or one of `accepted_checks` is not overridable."""
        overridable_checks = list_overridable_checks(config)
        for name in self.accepted_checks:
            if name not in overridable_checks:
                raise UsageError(f"{name!r} is not a check that can be accepted; use {', '.join(overridable_checks)}.")

    @property
    def all_accepted_checks(self) -> set[str]:
        return {*self.accepted_checks, *(ACCEPT_REWRITE_CHECKS if self.accept_rewrite else ())}

    def is_accepted(self, check_name: str) -> bool:
        return check_name in self.all_accepted_checks

    def has_same_effect(self, other: RunOptions) -> bool:
        """Return whether both would accept and publish the same version."""
        return self.all_accepted_checks == other.all_accepted_checks and self.publish == other.publish

    def format_override(self, partition: Partition, failed_checks: Iterable[str]) -> str:
        """Return the clause that gives the command with which this run would accept `failed_checks` as well."""
        arguments = ["ncf run", f"--date {partition.last_day}"]
        if self.config_path:
            arguments.append(f"--config {shlex.quote(self.config_path)}")
        if not self.publish:
            arguments.append("--no-publish")
        if self.accept_rewrite:
            arguments.append("--accept-rewrite")
        arguments += [f"--accept-check {name}" for name in dict.fromkeys([*self.accepted_checks, *failed_checks])]
        return f"To override, use `{' '.join(arguments)}`"
