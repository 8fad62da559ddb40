"""Change the champion: promote a version, or roll one back."""

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.serving.list_refresh import refresh_recommendations
from ncf_pipeline.serving.serving_period import ServingPeriod, advance_to_clock, get_period_after_rollback
from ncf_pipeline.store.identity import check_store_tenant
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.registry import VersionRegistry
from ncf_pipeline.store.revisions import RevisionCause


def promote_version(config: PipelineConfig, version: str) -> None:
    """Make `version` the champion, unless it already is."""
    store = ModelStore(config.store.path)
    store.check_initialized()
    check_store_tenant(store, config.source.tenant)
    with store.acquire_write_lock():
        registry = store.load_registry()
        if registry.champion and registry.champion.version == version:
            return
        registry.promote_version(version)
        store.open_version(version).verify_files()
        advance_to_clock(store.rules_directory, config.schedule)
        _commit_champion(store, registry, config, RevisionCause.PROMOTE)


def roll_back_champion(config: PipelineConfig) -> str:
    """Restore the previous champion, and return its name."""
    store = ModelStore(config.store.path)
    store.check_initialized()
    check_store_tenant(store, config.source.tenant)
    with store.acquire_write_lock():
        registry = store.load_registry()
        rolled_back = registry.champion
        registry.roll_back_champion()
        champion = registry.champion_stack[-1]
        store.open_version(champion).verify_files()
        if rolled_back and (period := ServingPeriod.load(store.rules_directory)):
            get_period_after_rollback(period, registry, rolled_back, config.schedule).save(store.rules_directory)
        _commit_champion(store, registry, config, RevisionCause.ROLLBACK)
        return champion


def _commit_champion(
    store: ModelStore, registry: VersionRegistry, config: PipelineConfig, cause: RevisionCause
) -> None:
    refresh_recommendations(store, registry, config)
    store.commit_revision(registry, cause)
