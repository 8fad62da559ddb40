"""Merge newly read eligibility rules into the stored ones, so that a missing or truncated input fails closed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ncf_pipeline.database import Connection, connect_duckdb, execute_sql_file
from ncf_pipeline.serving.eligibility_rules import EligibilityRules
from ncf_pipeline.validation.rule_checks import RemovalCount, RemovalKind


class RuleUpdate:
    """The difference between `stored_rules` and `new_rules`. `open_rule_update` creates one.

    Attributes:
        removal_counts: How many stored rules of each kind the new ones lack.
    """

    def __init__(self, connection: Connection, stored_rules: EligibilityRules, new_rules: EligibilityRules) -> None:
        self._connection = connection
        self._new_rules = new_rules
        for prefix, rules in (("stored", stored_rules), ("new", new_rules)):
            connection.register(f"{prefix}_catalog", rules.catalog)
            connection.register(f"{prefix}_withdrawn_offers", rules.withdrawn_offers)
            connection.register(f"{prefix}_exclusions", rules.exclusions)
            connection.register(f"{prefix}_opt_outs", rules.opt_outs)
        connection.register("stored_refusals", stored_rules.refusals)
        serving_start = new_rules.serving_period.window.start
        rows = execute_sql_file(connection, "eligibility/count_removals", serving_start=serving_start).fetchall()
        self.removal_counts = {
            RemovalKind(kind): RemovalCount(removed_count, stored_count) for kind, removed_count, stored_count in rows
        }

    def merge_rules(self, deferred_kinds: Collection[RemovalKind], has_catalog: bool) -> EligibilityRules:
        """Return the rules to store. Additions always apply, and opt-outs and refusals outlive their source rows.

        Args:
            deferred_kinds: The kinds of removal that must not take effect.
            has_catalog: Whether `source.offers` is set.
        """
        return self._merge_tables(self._new_rules.refusals, deferred_kinds, has_catalog, keep_known_offers=False)

    def merge_restrictions(self, keep_removed_offers: bool) -> EligibilityRules:
        """Return the stored rules with only those changes that make nothing eligible.

        Args:
            keep_removed_offers: Whether the offers that left the catalogue keep their rows, instead of being withdrawn.
        """
        deferred_kinds = set(RemovalKind) if keep_removed_offers else set(RemovalKind) - {RemovalKind.OFFERS}
        refusals = self._new_rules.drop_responses().refusals
        return self._merge_tables(refusals, deferred_kinds, has_catalog=True, keep_known_offers=True)

    def _merge_tables(
        self,
        new_refusals: pa.Table,
        deferred_kinds: Collection[RemovalKind],
        has_catalog: bool,
        keep_known_offers: bool,
    ) -> EligibilityRules:
        self._connection.register("new_refusals", new_refusals)
        execute_sql_file(
            self._connection,
            "eligibility/merge_rules",
            keep_exclusions=RemovalKind.EXCLUSIONS in deferred_kinds,
            keep_offers=RemovalKind.OFFERS in deferred_kinds,
            keep_start_dates=RemovalKind.START_DATES in deferred_kinds,
            keep_known_offers=keep_known_offers,
            keep_end_dates=RemovalKind.END_DATES in deferred_kinds,
            has_catalog=has_catalog,
        )
        return replace(
            self._new_rules,
            catalog=self._fetch_table("merged_catalog"),
            withdrawn_offers=self._fetch_table("merged_withdrawn_offers"),
            exclusions=self._fetch_table("merged_exclusions"),
            opt_outs=self._fetch_table("merged_opt_outs"),
            refusals=self._fetch_table("merged_refusals"),
        )

    def _fetch_table(self, name: str) -> pa.Table:
        return self._connection.table(name).to_arrow_table()


@contextmanager
def open_rule_update(
    stored_rules: EligibilityRules, new_rules: EligibilityRules, temporary_directory: Path
) -> Iterator[RuleUpdate]:
    with connect_duckdb(temporary_directory) as connection:
        yield RuleUpdate(connection, stored_rules, new_rules)
