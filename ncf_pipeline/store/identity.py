"""The tenant and the Dagster model that a store belongs to. Its versions must never be mixed with another's."""

from pathlib import Path

from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.filesystem import write_json
from ncf_pipeline.store.model_store import ModelStore
from ncf_pipeline.store.serialization import CorruptStoreError, read_document


def check_store_tenant(store: ModelStore, tenant: str | None) -> None:
    """Raise `UsageError` if `store` belongs to a tenant other than `tenant`. None is a history without tenants."""
    owner = _find_owner(store) if tenant else None
    if owner and owner != tenant:
        raise UsageError(
            f"The store {store.path} belongs to the tenant {owner!r}, and this config reads {tenant!r}; give each "
            "tenant its own store.path."
        )


def claim_store(store: ModelStore, tenant: str | None) -> None:
    """Check `tenant`, and record it as the owner if there is none. The caller holds the write lock."""
    check_store_tenant(store, tenant)
    if tenant and not _get_identity_path(store).exists():
        write_json(_get_identity_path(store), {"tenant": tenant})


def find_store_name(store: ModelStore) -> str | None:
    """Return the `name` of the Dagster definitions that write to `store`, if they have one."""
    path = _get_name_path(store)
    return read_document(path, lambda document: document["name"]) if path.exists() else None


def claim_store_name(store: ModelStore, name: str | None) -> None:
    """Record `name`, or raise `UsageError` if the store has another.

    Two configs in one directory have the same default `store.path`.
    """
    owner = find_store_name(store)
    if not name or owner == name:
        return
    if owner:
        raise UsageError(
            f"The store {store.path} belongs to the model {owner!r}; give {name!r} its own store.path. If the model "
            f"was renamed, delete {_get_name_path(store)}."
        )
    store.path.mkdir(parents=True, exist_ok=True)
    write_json(_get_name_path(store), {"name": name})


def _get_name_path(store: ModelStore) -> Path:
    return store.path / "name.json"


def _get_identity_path(store: ModelStore) -> Path:
    return store.path / "identity.json"


def _find_owner(store: ModelStore) -> str | None:
    if _get_identity_path(store).exists():
        return read_document(_get_identity_path(store), lambda document: document["tenant"])
    # A format-1 store records its tenant only in the versions' configs.
    try:
        return store.get_version().manifest.inputs.config.source.tenant if store.load_registry().champion else None
    except CorruptStoreError:
        return None
