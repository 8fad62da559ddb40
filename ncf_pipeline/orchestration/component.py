"""`NCFComponent`: `build_definitions` for a `defs.yaml`."""

import os
import re

import dagster as dg
from pydantic import BaseModel, Field

from ncf_pipeline.orchestration.definitions import build_definitions

DEFAULT_CONFIG_PATH = "{{ context.project_root }}/ncf.toml"


class ScaffoldParameters(BaseModel):
    config_path: str | None = Field(default=None, description="The model's ncf.toml. Default: the project root's.")


class NCFScaffolder(dg.Scaffolder[ScaffoldParameters]):
    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldParameters]:
        return ScaffoldParameters

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldParameters]) -> None:
        """Write a `defs.yaml` whose `name` is that of its directory."""
        config_path = request.params.config_path
        directory = request.target_path.parent if request.append else request.target_path
        attributes = {
            "config_path": os.path.relpath(config_path, directory) if config_path else DEFAULT_CONFIG_PATH,
            "name": re.sub(r"\W", "_", directory.name),
            "deps": [],
        }
        dg.scaffold_component(request, attributes)


@dg.scaffold_with(NCFScaffolder)
class NCFComponent(dg.Component, dg.Model, dg.Resolvable):
    """Versioned embeddings and offer scores from an interaction history, with their checks, schedule and exports."""

    config_path: str = Field(description="The model's ncf.toml. A relative path starts at this file's directory.")
    name: str | None = Field(default=None, description="The prefix of the asset keys, and of every other name.")
    deps: list[str] = Field(default=[], description="The keys of the assets that the history is read from.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        directory = context.path if context.path.is_dir() else context.path.parent
        return build_definitions(directory / os.path.expanduser(self.config_path), self.name, self.deps)
