"""The resource that holds a run's options, and marks its process as running."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import dagster as dg
from pydantic import Field

from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.orphaned_runs import track_run_process
from ncf_pipeline.steps.options import RunOptions


class PipelineResource(dg.ConfigurableResource):
    """One model's config and store, with the options of `ncf run`."""

    deployment: dg.ResourceDependency[Deployment]
    accept_checks: list[str] = Field(default=[], description="The names of failed checks to accept.")
    accept_rewrite: bool = Field(default=False, description="Accept changed past events, and retrain in full.")
    no_publish: bool = Field(default=False, description="Build a challenger that goes live only if it is promoted.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        assert context.run, "The resource is initialized only for a run."
        with track_run_process(self.deployment.store, context.run.run_id):
            yield self

    def build_run_options(self) -> RunOptions:
        if self.deployment.cli_context:
            return self.deployment.cli_context.options
        return RunOptions(
            accepted_checks=tuple(self.accept_checks),
            accept_rewrite=self.accept_rewrite,
            publish=not self.no_publish,
            config_path=str(self.deployment.config_path),
        )
