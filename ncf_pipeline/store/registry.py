"""The registry, `ledger.json`: every version's status. The warehouse is derived from it."""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from ncf_pipeline.errors import UsageError
from ncf_pipeline.store.revisions import RevisionCause, RevisionRecord
from ncf_pipeline.store.schema import TableSchema

# After this many consecutive rejections by the gate, the next run retrains in full.
MAX_CONSECUTIVE_REJECTIONS = 3
STORE_ID_LENGTH = 16


class VersionStatus(StrEnum):
    CHAMPION = "champion"
    CHALLENGER = "challenger"
    ARCHIVED = "archived"
    REJECTED = "rejected"


class TrainingMode(StrEnum):
    FULL = "full"
    INCREMENTAL = "incremental"


class RejectionCause(StrEnum):
    VALIDATION = "validation"
    REWRITE = "rewrite"  # only checks that `--accept-rewrite` accepts failed
    HEALTH = "health"
    GATE = "gate"


class PromotionCause(StrEnum):
    PUBLISHED = "published"
    PROMOTE = "promote"
    ROLLBACK = "rollback"


def get_utc_timestamp() -> str:
    return datetime.now(UTC).isoformat()


@dataclass(frozen=True)
class VersionRecord:
    """One version. Its keys are also the columns of `model_versions`. Timestamps are ISO 8601 in UTC, so they sort."""

    version: Annotated[str, Field(alias="version")]
    cutoff: Annotated[str, Field(alias="cutoff")]
    status: Annotated[VersionStatus, Field(alias="status")]
    reason: Annotated[str, Field(alias="reason")]
    mode: Annotated[TrainingMode | None, Field(alias="mode")]
    parent_version: Annotated[str | None, Field(alias="parent_version")]
    architecture: Annotated[str | None, Field(alias="architecture")]
    interaction_count: Annotated[int, Field(alias="interactions")]
    created_at: Annotated[str, Field(alias="created_at")]
    primary_metric_summary: Annotated[str, Field(alias="headline")]
    fingerprint: Annotated[str, Field(alias="fingerprint")]
    interactions_hash: Annotated[str, Field(alias="events")]
    rejection_cause: Annotated[RejectionCause | None, Field(alias="rejected_by")] = None
    is_rolled_back: Annotated[bool, Field(alias="rolled_back")] = False
    is_trial: Annotated[bool, Field(alias="trial")] = False  # built with --no-publish, and not promoted since

    @property
    def is_valid(self) -> bool:
        """Whether the version can be a parent, and can keep an earlier partition from going live."""
        return self.status is not VersionStatus.REJECTED and not self.is_rolled_back and not self.is_trial


@dataclass(frozen=True)
class ChampionPeriod:
    """One period in which a version was live. Its keys are also the columns of `champion_history`."""

    version: Annotated[str, Field(alias="version")]
    live_from: Annotated[str, Field(alias="live_from")]
    live_to: Annotated[str | None, Field(alias="live_to")]
    cause: Annotated[PromotionCause, Field(alias="cause")]


@dataclass
class VersionRegistry:
    """The store's state. A change takes effect when `ModelStore.commit_revision` writes it.

    Attributes:
        versions: The retained versions, in the order in which they were built.
        champion_periods: The history of champions, which is never pruned.
        revisions: Every change to the live tables, oldest first. It is never pruned.
        champion_stack: The champion last, after the versions that rollbacks would restore.
        version_counters: The last counter used for each day, so that no version name is ever reused.
        pruned_rollbacks: The names of rolled-back versions that have been pruned, by fingerprint.
        recently_pruned: Pruned versions that stay on disk for readers of the previous warehouse.
        served_directory: The directory under `served/` with the champion's lists, if they were refreshed.
        erasure_salt: The salt of `erased_customer_hashes`. Neither can be rebuilt.
        erased_customer_hashes: The SHA-256 of each erased customer's salted id.
        counters_at_erasure: `version_counters` as of the latest erasure, which changes every fingerprint.
        is_erasure_pending: Whether some files may still contain an erased customer.
        warehouse_build: The temporary name of the warehouse file that this registry committed.
        store_path: Where the store was when that warehouse was built. Its views contain absolute paths.
    """

    versions: Annotated[list[VersionRecord], Field(alias="entries")]
    champion_periods: Annotated[list[ChampionPeriod], Field(alias="spells")]
    revisions: Annotated[list[RevisionRecord], Field(alias="revisions")]
    champion_stack: Annotated[list[str], Field(alias="live")]
    version_counters: Annotated[dict[str, int], Field(alias="counters")]
    pruned_rollbacks: Annotated[dict[str, str], Field(alias="retired")]
    recently_pruned: Annotated[list[str], Field(alias="pruned")]
    served_directory: Annotated[str | None, Field(alias="served")]
    erasure_salt: Annotated[str, Field(alias="salt")]
    erased_customer_hashes: Annotated[list[str], Field(alias="forgotten")]
    counters_at_erasure: Annotated[dict[str, int], Field(alias="counters_at_erasure")]
    is_erasure_pending: Annotated[bool, Field(alias="erasing")]
    warehouse_build: Annotated[str, Field(alias="warehouse")]
    store_path: Annotated[str, Field(alias="home")]

    @classmethod
    def create_empty(cls) -> VersionRegistry:
        """The fields have no defaults, so that a file that lacks a key is reported as corrupt."""
        return cls(
            versions=[],
            champion_periods=[],
            revisions=[],
            champion_stack=[],
            version_counters={},
            pruned_rollbacks={},
            recently_pruned=[],
            served_directory=None,
            erasure_salt="",
            erased_customer_hashes=[],
            counters_at_erasure={},
            is_erasure_pending=False,
            warehouse_build="",
            store_path="",
        )

    @property
    def champion(self) -> VersionRecord | None:
        return self.get_version(self.champion_stack[-1]) if self.champion_stack else None

    @property
    def revision(self) -> int:
        """The number of the current revision, or 0 if there are no tables yet."""
        return self.revisions[-1].number if self.revisions else 0

    @property
    def store_id(self) -> str:
        """Distinguishes this store's revisions from another store's. It requires a revision, and survives a copy."""
        return hashlib.sha256(self.revisions[0].created_at.encode()).hexdigest()[:STORE_ID_LENGTH]

    def find_last_change(self, table: TableSchema) -> RevisionRecord | None:
        """Return the latest revision that changed `table`."""
        return next((record for record in reversed(self.revisions) if record.changes_table(table)), None)

    def add_revision(self, cause: RevisionCause) -> None:
        champion = self.champion.version if self.champion else None
        self.revisions.append(RevisionRecord(self.revision + 1, cause, champion, get_utc_timestamp()))

    def get_version(self, name: str) -> VersionRecord:
        for record in self.versions:
            if record.version == name:
                return record
        raise UsageError(f"There is no version {name!r}; `ncf versions` lists them.")

    def get_next_version_name(self, day: str) -> str:
        return f"{day}.{self.version_counters.get(day, 0) + 1}"

    def was_ever_registered(self, name: str) -> bool:
        day, _, counter = name.partition(".")
        return counter.isdigit() and int(counter) <= self.version_counters.get(day, 0)

    def find_rollback_before_erasure(self, next_name: str) -> str | None:
        """Return a rolled-back version for the same day as `next_name` that was built before the latest erasure.

        A rollback is ignored once a later version for that day is valid, since the inputs were then corrected.
        """
        day, _, _ = next_name.partition(".")
        valid_names = {record.version for record in self.versions if record.is_valid}
        rolled_back_names = {record.version for record in self.versions if record.is_rolled_back}
        rolled_back_names.update(self.pruned_rollbacks.values())
        for counter in range(self.version_counters.get(day, 0), 0, -1):
            name = f"{day}.{counter}"
            if name in valid_names:
                return None
            if name in rolled_back_names and counter <= self.counters_at_erasure.get(day, 0):
                return name
        return None

    def list_versions_until(self, cutoff: str) -> list[VersionRecord]:
        """Return the versions whose cutoff is not after `cutoff`: latest cutoff first, and then latest built first."""
        records = [record for record in reversed(self.versions) if record.cutoff <= cutoff]
        return sorted(records, key=lambda record: record.cutoff, reverse=True)

    def count_consecutive_rejections(self, cutoff: str) -> int:
        """Return the number of rejections by the gate since the last valid version until `cutoff`."""
        rejection_count = 0
        for record in self.list_versions_until(cutoff):
            if record.is_valid:
                break
            if record.rejection_cause is RejectionCause.GATE and not record.is_trial:
                rejection_count += 1
        return rejection_count

    def add_version(self, record: VersionRecord) -> None:
        """Register `record`. A valid version becomes the champion, unless a valid version has a later cutoff."""
        later_versions = [other.version for other in self.versions if other.is_valid and other.cutoff > record.cutoff]
        self.versions.append(record)
        day, counter = record.version.split(".")
        self.version_counters[day] = int(counter)
        if not record.is_valid:
            return
        if later_versions:
            reason = f"backfill: {max(later_versions)} has a later cutoff"
            self._update_version(record.version, status=VersionStatus.CHALLENGER, reason=reason)
        else:
            self._set_champion(record.version, PromotionCause.PUBLISHED)

    def promote_version(self, name: str) -> None:
        record = self.get_version(name)
        if record.status is VersionStatus.REJECTED:
            raise UsageError(f"{name} was rejected, so it cannot be promoted: {record.reason}.")
        self._update_version(name, is_rolled_back=False, is_trial=False, reason="promoted manually")
        self._set_champion(name, PromotionCause.PROMOTE)

    def roll_back_champion(self) -> None:
        if len(self.champion_stack) < 2:
            raise UsageError("There is no earlier champion to roll back to; `ncf promote VERSION` selects any version.")
        previous_champion, champion = self.champion_stack[-2:]
        self._set_champion(previous_champion, PromotionCause.ROLLBACK)
        self.champion_stack.remove(champion)
        self._update_version(champion, is_rolled_back=True, reason="rolled back")
        self._update_version(previous_champion, reason=f"restored by the rollback of {champion}")

    def prune_versions(self, keep_count: int) -> None:
        """Retain the last `keep_count` versions built, the champion, and the version that a rollback would restore."""
        retained_names = {record.version for record in self.versions[-keep_count:]} | set(self.champion_stack[-2:])
        pruned_records = [record for record in self.versions if record.version not in retained_names]
        self.pruned_rollbacks |= {
            record.fingerprint: record.version for record in pruned_records if record.is_rolled_back
        }
        self.versions = [record for record in self.versions if record.version in retained_names]
        self.champion_stack = [name for name in self.champion_stack if name in retained_names]
        self.recently_pruned = [record.version for record in pruned_records]

    def _update_version(self, name: str, **changes: Any) -> None:
        record = self.get_version(name)
        self.versions[self.versions.index(record)] = replace(record, **changes)

    def _set_champion(self, name: str, cause: PromotionCause) -> None:
        timestamp = get_utc_timestamp()
        if champion := self.champion:
            self._update_version(champion.version, status=VersionStatus.ARCHIVED, reason=f"replaced by {name}")
            self.champion_periods[-1] = replace(self.champion_periods[-1], live_to=timestamp)
        self._update_version(name, status=VersionStatus.CHAMPION)
        self.champion_stack = [other for other in self.champion_stack if other != name] + [name]
        self.champion_periods.append(ChampionPeriod(name, timestamp, None, cause))
