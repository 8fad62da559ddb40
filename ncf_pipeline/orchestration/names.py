"""The name of every Dagster definition. A prefix keeps several models and a host project apart."""

import re
from dataclasses import dataclass

import dagster as dg

from ncf_pipeline.errors import UsageError
from ncf_pipeline.steps.runner import Step
from ncf_pipeline.store import schema

PREFIX_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
DEFAULT_GROUP_NAME = "ncf"
ASSET_NAMES_BY_STEP = {
    Step.EXTRACT: "interaction_history",
    Step.VALIDATE: "validated_interactions",
    Step.TRAIN: "trained_model",
    Step.EVALUATE: "evaluated_model",
    Step.EMBED: "embedding_snapshot",
    Step.SCORE: "staged_scores",
    Step.PUBLISH: "published_version",
}
# The published tables that are assets of the same name.
ASSET_TABLES = (
    schema.OFFER_SCORES,
    schema.OFFER_AUDIENCES,
    schema.SIMILAR_OFFERS,
    schema.CUSTOMER_EMBEDDINGS,
    schema.OFFER_EMBEDDINGS,
)


@dataclass(frozen=True)
class DefinitionNames:
    prefix: str | None

    def __post_init__(self) -> None:
        if self.prefix is not None and not PREFIX_PATTERN.fullmatch(self.prefix):
            raise UsageError(
                f"name must start with a letter, and have only letters, digits and underscores, got {self.prefix!r}."
            )

    def add_prefix(self, name: str) -> str:
        return f"{self.prefix}_{name}" if self.prefix else name

    def get_step_key(self, step: Step) -> dg.AssetKey:
        return self._build_asset_key(ASSET_NAMES_BY_STEP[step])

    def get_table_key(self, table: schema.TableSchema) -> dg.AssetKey:
        return self._build_asset_key(table.name)

    def get_export_key(self, export_name: str) -> dg.AssetKey:
        return self._build_asset_key("exports", export_name)

    def get_export_op(self, export_name: str) -> str:
        return self.add_prefix(f"export_{export_name}")

    @property
    def group(self) -> str:
        return self.prefix or DEFAULT_GROUP_NAME

    @property
    def version_op(self) -> str:
        return self.add_prefix("build_version")

    @property
    def retrain_job(self) -> str:
        return self.add_prefix("retrain")

    @property
    def export_job(self) -> str:
        return self.add_prefix("update_exports")

    @property
    def resource_key(self) -> str:
        return self.add_prefix("ncf_pipeline")

    @property
    def pool(self) -> str:
        return self.add_prefix("ncf_store")

    def _build_asset_key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, *path] if self.prefix else path)
