"""Copy the history and its reference tables once, and stage the rows that a partition may see."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from ncf_pipeline.config.schema import CatalogConfig, ColumnMapping, PipelineConfig, TableSourceConfig
from ncf_pipeline.database import connect_duckdb, execute_sql_file, quote_identifier
from ncf_pipeline.errors import PipelineError, UsageError
from ncf_pipeline.ids import normalize_id
from ncf_pipeline.ingestion.column_mapping import ID_ROLES, MAX_ID_LENGTH, TableSpec, select_id_columns
from ncf_pipeline.ingestion.customers import (
    CUSTOMER_ATTRIBUTES_FILE,
    check_customer_coverage,
    parse_date_attributes,
    stage_customers,
)
from ncf_pipeline.ingestion.detected_schema import DetectedSchema
from ncf_pipeline.ingestion.inference.availability import build_availability_questions
from ncf_pipeline.ingestion.inference.history import infer_history
from ncf_pipeline.ingestion.inference.questions import Question
from ncf_pipeline.ingestion.loader import ReadOptions, load_source_table
from ncf_pipeline.ingestion.order_lines import fill_order_lines
from ncf_pipeline.ingestion.readers.base import ReadContext
from ncf_pipeline.ingestion.time_range import TimeRange, measure_time_range
from ncf_pipeline.ingestion.timestamps import DATE_ORDERS
from ncf_pipeline.partitions import to_epoch_microseconds
from ncf_pipeline.store.artifacts import CATALOG_FILE, EXCLUSIONS_FILE

HISTORY_FILE = "history.parquet"
DATABASE_FILE = "extract.duckdb"
HISTORY_TABLE = "history"
OPTIONAL_HISTORY_ROLES = ("occurred_at", "outcome", "recorded_at", "event_id", "tenant", "rating", "quantity")
# The error codes that `clean_offers.sql`, `clean_customers.sql` and `clean_exclusions.sql` return.
ROW_ERROR_DESCRIPTIONS = {
    "parse_error": "the row cannot be parsed ({detail})",
    "missing_ids": "customer_id and offer_id are both empty",
    "missing_customer_id": "customer_id is empty",
    "long_customer_id": f"customer_id has over {MAX_ID_LENGTH} characters",
    "duplicate_customer_id": "row {detail} has the same customer_id with other attributes",
    "missing_offer_id": "offer_id is empty",
    "invalid_starts_at": "starts_at is not a timestamp, got {detail!r}",
    "invalid_ends_at": "ends_at is not a timestamp, got {detail!r}",
    "conflicting_dates": "another row with this offer_id has a starts_at or an ends_at, but this row has neither",
}


@dataclass(frozen=True)
class ReferenceTable:
    """An optional table that accompanies the history.

    Attributes:
        table_spec: Its config key and roles.
        raw_table: The DuckDB table that it is loaded into.
        clean_sql_file: Builds the clean table from `raw_table`, and returns the first invalid row.
        empty_sql_file: Creates the clean table without rows, if the table is not configured.
        has_attributes: Whether the columns without a role are kept as attributes.
    """

    table_spec: TableSpec
    raw_table: str
    clean_sql_file: str
    empty_sql_file: str
    has_attributes: bool


OFFERS_TABLE = ReferenceTable(
    table_spec=TableSpec("source.offers", ("offer_id",), optional_roles=("name", "starts_at", "ends_at", "tenant")),
    raw_table="raw_offers",
    clean_sql_file="ingestion/clean_offers",
    empty_sql_file="ingestion/create_empty_offers",
    has_attributes=True,
)
CUSTOMERS_TABLE = ReferenceTable(
    table_spec=TableSpec("source.customers", ("customer_id",), optional_roles=("tenant",), may_quote_header=False),
    raw_table="raw_customers",
    clean_sql_file="ingestion/clean_customers",
    empty_sql_file="ingestion/create_empty_customers",
    has_attributes=True,
)
EXCLUSIONS_TABLE = ReferenceTable(
    table_spec=TableSpec("source.exclusions", ("customer_id",), optional_roles=("offer_id", "tenant")),
    raw_table="raw_exclusions",
    clean_sql_file="ingestion/clean_exclusions",
    empty_sql_file="ingestion/create_empty_exclusions",
    has_attributes=False,
)


@dataclass(frozen=True)
class StagingSummary:
    """What was staged for one partition.

    Attributes:
        row_count: The number of history rows, including those that cleaning will reject.
        offer_count: The number of catalogue rows: one for each offer and date range.
        exclusion_count: The number of distinct exclusions.
        has_timestamps: Whether the history has an `occurred_at` column.
        has_outcomes: Whether the history has an `outcome` column.
        is_before_first_event: Whether the partition ends before the first event became available.
        warnings: Messages about the source, for the run's summary.
        questions: The message of each ambiguity that the config must decide.
        customer_count: The number of customers from `source.customers`.
    """

    row_count: int
    offer_count: int
    exclusion_count: int
    has_timestamps: bool
    has_outcomes: bool
    is_before_first_event: bool
    warnings: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    customer_count: int = 0


def build_history_spec(columns: ColumnMapping) -> TableSpec:
    return TableSpec("source", ID_ROLES, OPTIONAL_HISTORY_ROLES, configured_columns=columns)


class SourceExtract:
    """A DuckDB copy of the history, the catalogue, the customers and the exclusions. The caller must close it.

    One extract can stage every partition up to its cutoff, so a backfill reads the sources once.

    Attributes:
        connection: The connection to the copy, with the tables `history`, `offers`, `customers` and `exclusions`.
        history_schema: The columns that were detected in the history.
        min_positive_rating: The configured or inferred threshold, or None if ratings are not used.
        questions: The ambiguities that the config must decide before a version is built.
    """

    def __init__(self, config: PipelineConfig, temporary_directory: Path, cutoff: datetime | None) -> None:
        """Read the sources. This raises the errors of `load_source_table`.

        Args:
            config: The sources to read, and the default time zone.
            temporary_directory: An existing directory for the copy. The caller deletes it.
            cutoff: The cutoff of the latest partition to stage, or None to read every row.
        """
        self._config = config
        self._temporary_directory = temporary_directory
        self._anonymous_ids = list(map(normalize_id, config.source.anonymous_ids or ()))
        database_path = temporary_directory / DATABASE_FILE
        database_path.unlink(missing_ok=True)
        self.connection = connect_duckdb(temporary_directory, database_path)
        try:
            execute_sql_file(self.connection, "ingestion/create_value_macros")
            self.history_schema = self._load_history(cutoff)
            execute_sql_file(self.connection, "ingestion/create_attribute_macros")
            self._filter_warnings = fill_order_lines(self.connection, config.source.filter)
            inference = infer_history(self.connection, config.source, self.history_schema, cutoff)
            self.min_positive_rating = inference.min_positive_rating
            self.questions = inference.questions
            self._load_reference_table(OFFERS_TABLE, config.source.offers, cutoff)
            if config.source.offers:
                self.questions += self._check_availability(config.source.offers)
            self._customer_warnings = self._load_customers(cutoff)
            self._load_reference_table(EXCLUSIONS_TABLE, config.source.exclusions, cutoff)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()

    def get_time_range(self, cutoff: datetime) -> TimeRange:
        """Return the time range of the parsed rows that match `source.tenant` and `source.filter`."""
        return measure_time_range(self.connection, cutoff)

    def resolve_tenant(self, cutoff: datetime) -> str | None:
        """Return `source.tenant`, or else the history's only tenant before `cutoff`, if it has one.

        Raises:
            UsageError: `source.tenant` matches no row, or is unset although there are several tenants.
        """
        tenant = self._config.source.tenant
        if not tenant:
            return self._require_single_tenant(HISTORY_TABLE, cutoff)
        ((has_rows, has_tenant_rows),) = execute_sql_file(
            self.connection, "ingestion/check_tenant_rows", tenant=tenant
        ).fetchall()
        if has_rows and not has_tenant_rows:
            raise UsageError(f"source.tenant is {tenant!r}, but no row of the history has that tenant; correct it.")
        return tenant

    def stage_partition(
        self, cutoff: datetime, staging_directory: Path, salt: str, erased_customer_hashes: list[str]
    ) -> StagingSummary:
        """Write `HISTORY_FILE`, `CATALOG_FILE`, `CUSTOMER_ATTRIBUTES_FILE` and `EXCLUSIONS_FILE` for one partition.

        Args:
            cutoff: The partition's cutoff. It must not be later than the extract's.
            staging_directory: An existing directory for the files.
            salt: The salt of `erased_customer_hashes`.
            erased_customer_hashes: The salted SHA-256 hashes of the customer ids that must not be staged.

        Raises:
            UsageError: The tenant is ambiguous.
        """
        self.resolve_tenant(cutoff)
        self._create_erased_customers_table(salt, erased_customer_hashes)
        row_count = self._stage_table("ingestion/stage_history", staging_directory / HISTORY_FILE, cutoff)
        offer_count = self._stage_table("ingestion/stage_offers", staging_directory / CATALOG_FILE, cutoff)
        exclusion_count = self._stage_table("ingestion/stage_exclusions", staging_directory / EXCLUSIONS_FILE, cutoff)
        customers = stage_customers(self.connection, staging_directory / CUSTOMER_ATTRIBUTES_FILE)
        time_range = self.get_time_range(cutoff)
        outlier_warning = time_range.describe_outliers()
        return StagingSummary(
            row_count=row_count,
            offer_count=offer_count,
            exclusion_count=exclusion_count,
            has_timestamps="occurred_at" in self.history_schema.columns_by_role,
            has_outcomes="outcome" in self.history_schema.columns_by_role,
            is_before_first_event=time_range.starts_after_cutoff,
            warnings=(
                *self._filter_warnings,
                *self._customer_warnings,
                *customers.warnings,
                *filter(None, [outlier_warning]),
            ),
            questions=tuple(question.message for question in self.questions),
            customer_count=customers.customer_count,
        )

    def _load_history(self, cutoff: datetime | None) -> DetectedSchema:
        source = self._config.source
        context = ReadContext(self.connection, source, build_history_spec(source.columns), self._temporary_directory)
        options = ReadOptions(self._config.schedule.timezone, cutoff, source.filter, keep_sample=True)
        schema = load_source_table(context, HISTORY_TABLE, options)
        execute_sql_file(self.connection, "ingestion/open_selected_rows", tenant=source.tenant)
        if cutoff and self.get_time_range(cutoff).earliest is None:
            # Only the later rows can distinguish a partition before the first event from an empty source.
            schema = load_source_table(context, HISTORY_TABLE, replace(options, cutoff=None))
        if source.tenant and schema.columns_by_role and "tenant" not in schema.columns_by_role:
            raise UsageError("source.tenant is set, but the history has no tenant column; set source.columns.tenant.")
        return schema

    def _load_customers(self, cutoff: datetime | None) -> list[str]:
        """Create the table `customers`, and return the warnings about it."""
        table_source = self._config.source.customers
        self._load_reference_table(CUSTOMERS_TABLE, table_source, cutoff)
        if table_source is None:
            return []
        parse_date_attributes(self._build_read_context(CUSTOMERS_TABLE, table_source))
        return check_customer_coverage(self.connection, self._anonymous_ids)

    def _load_reference_table(
        self, table: ReferenceTable, table_source: TableSourceConfig | None, cutoff: datetime | None
    ) -> None:
        """Create the clean table. An invalid row is an error, since skipping it could make a pair eligible."""
        if table_source is None:
            execute_sql_file(self.connection, table.empty_sql_file)
            return
        self._load_raw_reference_table(table, table_source)
        tenant = self._config.source.tenant or self._require_single_tenant(HISTORY_TABLE, cutoff)
        if not tenant:
            # No tenant selects the rows, so the table must not mix several.
            self._require_single_tenant(table.raw_table, cutoff=None)
        if invalid_row := execute_sql_file(
            self.connection,
            table.clean_sql_file,
            tenant=tenant,
            anonymous_ids=self._anonymous_ids,
            max_id_length=MAX_ID_LENGTH,
        ).fetchone():
            file_name, row_number, error_code, detail = invalid_row
            description = ROW_ERROR_DESCRIPTIONS[error_code].format(detail=detail)
            raise PipelineError(
                f"{file_name}, row {row_number}: {description}; correct the row in {table.table_spec.config_key}."
            )
        for role in ID_ROLES:
            if role in table.table_spec.roles:
                self._check_id_format(table, role)

    def _build_read_context(self, table: ReferenceTable, table_source: TableSourceConfig) -> ReadContext:
        """Return how to read `table`. The history's id column names and date order serve as defaults."""
        history_source = self._config.source
        table_spec = replace(
            table.table_spec,
            configured_columns=table_source.columns,
            preferred_columns=select_id_columns(history_source.columns),
        )
        if not table_source.time_format and history_source.time_format in DATE_ORDERS:
            table_source = replace(table_source, time_format=history_source.time_format)
        return ReadContext(self.connection, table_source, table_spec, self._temporary_directory)

    def _load_raw_reference_table(self, table: ReferenceTable, table_source: TableSourceConfig) -> None:
        context = self._build_read_context(table, table_source)
        row_filter = (
            _add_boolean_spellings(table_source.filter or {}) if isinstance(table_source, CatalogConfig) else {}
        )
        options = ReadOptions(self._config.schedule.timezone, filter=row_filter, keep_attributes=table.has_attributes)
        schema = load_source_table(context, table.raw_table, options)
        if not schema.columns_by_role:
            raise PipelineError(f"{table.table_spec.config_key} is an empty file; it needs at least a header row.")

    def _check_availability(self, catalog: CatalogConfig) -> list[Question]:
        """Return a question if the catalogue's filter is needed but unset. One that matches no offer is an error."""
        if catalog.filter is None:
            return build_availability_questions(self.connection)
        ((row_count, filtered_count),) = execute_sql_file(self.connection, "ingestion/count_filtered_offers").fetchall()
        if row_count and filtered_count == row_count:
            raise UsageError("source.offers.filter matches no offer; use the values as the catalogue spells them.")
        return []

    def _check_id_format(self, table: ReferenceTable, role: str) -> None:
        """Raise an error if an id in `role` has a control character, or has lost its leading zeros or letter case."""
        template_parameters = {"table": table.raw_table, "id_column": role}
        if row := execute_sql_file(
            self.connection, "ingestion/find_control_characters", template_parameters
        ).fetchone():
            file_name, row_number = row
            raise PipelineError(
                f"{file_name}, row {row_number}: {role} contains an invisible control character, so it would match "
                f"nothing; remove the character in {table.table_spec.config_key}."
            )
        if row := execute_sql_file(self.connection, "ingestion/find_mismatched_ids", template_parameters).fetchone():
            file_name, row_number, has_leading_zeros = row
            difference = "leading zeros" if has_leading_zeros else "letter case"
            raise PipelineError(
                f"{file_name}, row {row_number}: {role} differs from the history's only in its {difference}, so it "
                f"would match nothing; save the ids of {table.table_spec.config_key} as text, as in the history."
            )

    def _require_single_tenant(self, raw_table: str, cutoff: datetime | None) -> str | None:
        """Return the tenant of the rows before `cutoff`, or None if they have none. Several are a `UsageError`."""
        predicate = "coalesce(occurred_at < $cutoff, true)" if cutoff else "true"
        rows = execute_sql_file(
            self.connection,
            "ingestion/count_rows_by_tenant",
            {"table": quote_identifier(raw_table), "predicate": predicate},
            cutoff=to_epoch_microseconds(cutoff) if cutoff else None,
        ).fetchall()
        row_counts_by_tenant = dict(rows)
        if len(row_counts_by_tenant) > 1:
            tenants = ", ".join(f"{tenant} ({row_count:,} rows)" for tenant, row_count in row_counts_by_tenant.items())
            raise UsageError(f"The source has several tenants, {tenants}; select one with source.tenant.")
        return next(iter(row_counts_by_tenant), None)

    def _create_erased_customers_table(self, salt: str, erased_customer_hashes: list[str]) -> None:
        hash_table = pa.table({"hash": pa.array(erased_customer_hashes, pa.string())})
        self.connection.register("erased_customer_hashes", hash_table)
        execute_sql_file(
            self.connection,
            "ingestion/find_erased_customers",
            salt=salt,
            has_erased_customers=bool(erased_customer_hashes),
        )

    def _stage_table(self, sql_file: str, output_path: Path, cutoff: datetime) -> int:
        """Write `output_path` with `sql_file`, and return its row count."""
        ((row_count,),) = execute_sql_file(
            self.connection,
            sql_file,
            path=str(output_path),
            cutoff=to_epoch_microseconds(cutoff),
            tenant=self._config.source.tenant,
            anonymous_ids=self._anonymous_ids,
            min_positive_rating=self.min_positive_rating,
        ).fetchall()
        return row_count


def _add_boolean_spellings(row_filter: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Return `row_filter` with true and false also as pandas and spreadsheets write them."""
    extended_filter = {}
    for name, values in row_filter.items():
        booleans = [value for value in map(str.lower, values) if value in ("true", "false")]
        extended_filter[name] = (*values, *booleans, *map(str.title, booleans), *map(str.upper, booleans))
    return extended_filter
