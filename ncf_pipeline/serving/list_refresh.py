"""Keep the champion's lists consistent with the latest eligibility rules."""

import uuid
from dataclasses import replace

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.serving.batch_scoring import BatchScorer
from ncf_pipeline.serving.loaded_version import LoadedVersion
from ncf_pipeline.serving.serving_period import ServingPeriod, advance_to_clock
from ncf_pipeline.store.filesystem import move_atomically
from ncf_pipeline.store.identity import check_store_tenant
from ncf_pipeline.store.manifest_writer import write_manifest
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.revisions import RevisionCause


def refresh_recommendations(store: ModelStore, registry: VersionRegistry, config: PipelineConfig) -> bool:
    """Point `registry` at champion lists that satisfy the current rules, writing new ones if none do.

    Returns:
        Whether `registry` changed. The caller must then commit it.
    """
    if not registry.champion:
        return False
    champion = LoadedVersion(store, store.open_version(registry.champion.version))
    previous_directory = registry.served_directory
    eligibility_hash = champion.rules.compute_hash(champion.id_maps, champion.eligibility)
    directory_prefix = f"{champion.artifacts.name}-{eligibility_hash}-"
    scoring = champion.artifacts.manifest.scoring
    if scoring and scoring.eligibility_hash == eligibility_hash:
        registry.served_directory = None
    elif not previous_directory or not previous_directory.startswith(directory_prefix):
        registry.served_directory = directory_prefix + uuid.uuid4().hex[:8]
        _write_refreshed_lists(store, champion, registry.served_directory, config.scoring.ray_address)
    return registry.served_directory != previous_directory


def apply_current_date(config: PipelineConfig) -> None:
    """Remove the offers that have ended from the lists of a store that follows the clock, without reading a source."""
    store = ModelStore(config.store.path)
    period = ServingPeriod.load(store.rules_directory)
    if not period or not period.follows_clock:
        return
    check_store_tenant(store, config.source.tenant)
    with store.acquire_write_lock():
        advance_to_clock(store.rules_directory, config.schedule)
        registry = store.load_registry()
        if refresh_recommendations(store, registry, config):
            store.commit_revision(registry, RevisionCause.ELIGIBILITY)


def _write_refreshed_lists(
    store: ModelStore, champion: LoadedVersion, directory_name: str, ray_address: str | None
) -> None:
    batch_scorer = BatchScorer(
        scorer=champion.scorer,
        id_maps=champion.id_maps,
        catalog=champion.rules.get_catalog(champion.id_maps),
        eligibility=champion.eligibility,
        config=replace(champion.config.scoring, ray_address=ray_address),
        seed=champion.config.model.seed,
    )
    with store.temporary_directories.create_directory() as temporary_directory:
        output_directory = temporary_directory / "lists"
        output_directory.mkdir()
        batch_scorer.write_recommendation_tables(output_directory, champion.artifacts.name)
        write_manifest(output_directory, {"version": champion.artifacts.name})
        store.served_directory.mkdir(exist_ok=True)
        move_atomically(output_directory, store.served_directory / directory_name)
