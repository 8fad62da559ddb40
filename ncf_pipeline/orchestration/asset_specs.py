"""What Dagster knows about the assets and their checks before any run."""

from collections.abc import Iterable

import dagster as dg

from ncf_pipeline.config.exports import list_export_tables
from ncf_pipeline.orchestration.deployment import Deployment
from ncf_pipeline.orchestration.freshness import FRESHNESS_CHECK_NAME, build_freshness_policy
from ncf_pipeline.orchestration.names import ASSET_TABLES
from ncf_pipeline.orchestration.schedule import build_partitions_definition
from ncf_pipeline.orchestration.table_metadata import build_table_schema_metadata
from ncf_pipeline.steps.options import GATE_CHECK_NAME, load_data_check_specs
from ncf_pipeline.steps.results import HEALTH_CHECK_NAME
from ncf_pipeline.steps.runner import Step
from ncf_pipeline.store.manifest import Severity

type Dependency = str | list[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | dg.AssetDep

DESCRIPTIONS_BY_STEP = {
    Step.EXTRACT: "The source's rows before the cutoff, with the catalogue, the customers and the exclusions.",
    Step.VALIDATE: "The interactions to train on. Every other row is counted under a reason.",
    Step.TRAIN: "The model, trained in full or fine-tuned from its parent.",
    Step.EVALUATE: "The model's test metrics, beside those of the baselines.",
    Step.EMBED: "Both embedding tables, aligned to the parent's. They are not live yet.",
    Step.SCORE: "The recommendation tables. They are not live yet.",
    Step.PUBLISH: "The valid version in the store, as the champion or as a challenger.",
}
KINDS_BY_STEP = {
    Step.EXTRACT: "duckdb",
    Step.VALIDATE: "greatexpectations",
    Step.TRAIN: "pytorch",
    Step.EVALUATE: "pytorch",
    Step.EMBED: "parquet",
    Step.SCORE: "parquet",
    Step.PUBLISH: "duckdb",
}


def build_version_specs(deployment: Deployment, deps: Iterable[Dependency]) -> list[dg.AssetSpec]:
    """Return an asset for each step, and then one for each live table. A run that stops materializes no later one."""
    names = deployment.names
    schedule = deployment.config.schedule
    partitions = build_partitions_definition(schedule)
    upstream_assets = [dg.AssetKey.from_user_string(dep) if isinstance(dep, str) else dep for dep in deps]
    specs = []
    for step in Step:
        spec = dg.AssetSpec(
            names.get_step_key(step),
            deps=upstream_assets,
            description=DESCRIPTIONS_BY_STEP[step],
            kinds={KINDS_BY_STEP[step]},
            partitions_def=partitions,
            group_name=names.group,
            skippable=True,
        )
        specs.append(spec)
        upstream_assets = [spec.key]
    for table in ASSET_TABLES:
        spec = dg.AssetSpec(
            names.get_table_key(table),
            deps=upstream_assets,
            description=f"The live table. {table.description}.",
            kinds={"duckdb"},
            metadata=build_table_schema_metadata(deployment.store, table),
            freshness_policy=build_freshness_policy(schedule),
            partitions_def=partitions,
            group_name=names.group,
            skippable=True,
        )
        specs.append(spec)
    return specs


def build_check_specs(deployment: Deployment) -> list[dg.AssetCheckSpec]:
    def build_check_spec(name: str, step: Step, description: str, is_blocking: bool = True) -> dg.AssetCheckSpec:
        asset_key = deployment.names.get_step_key(step)
        return dg.AssetCheckSpec(name, asset=asset_key, description=description, blocking=is_blocking)

    data_check_specs = [
        build_check_spec(name, Step.VALIDATE, spec.description, is_blocking=spec.severity is Severity.ERROR)
        for name, spec in load_data_check_specs(deployment.config).items()
    ]
    return [
        *data_check_specs,
        build_check_spec(
            GATE_CHECK_NAME,
            Step.EVALUATE,
            "The version is not significantly worse than the champion on the same test set. The value is the "
            "difference from the champion's primary metric.",
        ),
        build_check_spec(
            HEALTH_CHECK_NAME, Step.EMBED, "The embeddings are finite, and have neither diverged nor collapsed."
        ),
        build_check_spec(
            FRESHNESS_CHECK_NAME, Step.PUBLISH, "The champion is as recent as the schedule requires.", is_blocking=False
        ),
    ]


def build_export_spec(deployment: Deployment, export_name: str) -> dg.AssetSpec:
    """An export holds one revision, so it has no partitions."""
    names = deployment.names
    export = deployment.config.exports[export_name]
    tables = list_export_tables(export)
    table_keys = [names.get_table_key(table) for table in tables if table in ASSET_TABLES]
    return dg.AssetSpec(
        names.get_export_key(export_name),
        deps=table_keys or [names.get_step_key(Step.PUBLISH)],
        description=f"The latest revision of {', '.join(table.name for table in tables)}, outside the store.",
        freshness_policy=build_freshness_policy(deployment.config.schedule),
        group_name=names.group,
        skippable=True,
    )
