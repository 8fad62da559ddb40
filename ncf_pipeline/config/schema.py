"""Every setting, with its type, range and default. `docs/config.md` is the user's reference.

Field names are the keys of `ncf.toml`, so they are public and are never renamed.
"""

import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import date, time
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Field

from ncf_pipeline.model.config import ModelConfig, PositiveCount
from ncf_pipeline.uris import redact_uri

# PostgreSQL truncates a longer identifier.
MAX_SCHEMA_NAME_BYTES = 63
# In a dotted key, this stands for a name that the user chooses.
NAME_PLACEHOLDER = "NAME"


def _validate_timezone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError("must be an IANA time zone such as Europe/Berlin") from None
    return name


def _validate_optional_timezone(name: str) -> str:
    return name and _validate_timezone(name)


def _validate_uri(uri: str) -> str:
    if not uri.strip():
        raise ValueError("must be a path or a URI")
    return uri


def _validate_schema_name(name: str) -> str:
    if not name.isprintable() or not 1 <= len(name.encode()) <= MAX_SCHEMA_NAME_BYTES:
        raise ValueError(f"must be printable text of 1 to {MAX_SCHEMA_NAME_BYTES} bytes")
    return name


def _expand_uri_shorthand(value: Any) -> Any:
    """Expand `offers = "offers.csv"` to `offers = { uri = "offers.csv" }`."""
    return {"uri": value} if isinstance(value, str) else value


def _convert_integer_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def _convert_to_text_values(value: Any) -> list[str]:
    """Convert one TOML value, or a list of them, to the text that cells are compared with."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else str(item) for item in values]


Fraction = Annotated[float, Field(ge=0, le=1)]
TextValues = Annotated[tuple[str, ...], BeforeValidator(_convert_to_text_values)]


# In a filter, this matches every non-empty cell.
ANY_FILTER_VALUE = "*"


@dataclass(frozen=True)
class ColumnMapping:
    """The source column for each role. None selects a default alias; "" declares that there is no such column."""

    customer_id: str | None = None
    offer_id: str | None = None
    occurred_at: str | None = None
    outcome: str | None = None
    recorded_at: str | None = None
    event_id: str | None = None
    tenant: str | None = None
    rating: str | None = None
    quantity: str | None = None
    name: str | None = None
    starts_at: str | None = None
    ends_at: str | None = None


@dataclass(frozen=True)
class TableSourceConfig:
    """The location and format of one source table.

    Attributes:
        uri: A path, glob or URI. It may contain a password and `${VARIABLE}` references.
        table: The database table or workbook sheet.
        header: The column names of a file that has no header row.
        separator: The field separator. With None, it is detected from the header row.
        encoding: The encoding of a text file.
        time_format: A `strptime` pattern, "day-first" or "month-first".
        timezone: The time zone of timestamps without an offset. The default is `schedule.timezone`.
        columns: The source column for each role.
    """

    uri: Annotated[str, AfterValidator(_validate_uri)] = field(repr=False)
    table: str | None = None
    header: tuple[str, ...] | None = None
    separator: Annotated[str, Field(min_length=1)] | None = None
    encoding: str = "utf-8"
    time_format: str | None = None
    timezone: Annotated[str, AfterValidator(_validate_optional_timezone)] | None = None
    columns: ColumnMapping = ColumnMapping()


@dataclass(frozen=True)
class CatalogConfig(TableSourceConfig):
    """The offer catalogue.

    Attributes:
        filter: For each column, the values of the eligible offers. An empty table declares that no column decides
            eligibility. With None, a column that may do so stops the run.
    """

    filter: dict[str, TextValues] | None = None


@dataclass(frozen=True)
class OutcomeMapping:
    """Outcome values that extend the defaults. A value listed here loses its default meaning.

    Attributes:
        positive: Responses.
        interest: Product views and carts, which inform the model but are not its target.
        negative: Refusals.
        exposure: Impressions.
        suppress: Opt-outs. Only an empty list disables the default opt-out values.
        ignore: Values whose rows are counted but not used.
        attribution_days: The window in which a response is attributed to an impression.
        min_positive_rating: The lowest rating that is a response. With None, it is 4 on a five-star scale.
    """

    positive: TextValues = ()
    interest: TextValues = ()
    negative: TextValues = ()
    exposure: TextValues = ()
    suppress: TextValues | None = None
    ignore: TextValues = ()
    attribution_days: Annotated[float, Field(ge=0, le=3650)] = 7
    min_positive_rating: Annotated[float, Field(allow_inf_nan=False)] | None = None


@dataclass(frozen=True)
class SourceConfig(TableSourceConfig):
    """The interaction history and its reference tables.

    Attributes:
        offers: The offer catalogue.
        customers: The customers' attributes.
        exclusions: The customers and pairs that must not be recommended.
        outcomes: The meaning of the outcome column's values.
        tenant: The tenant to read, if the history holds several.
        filter: For each column, the values whose rows are kept.
        lookback_days: The number of days before the cutoff to train on. With None, all are used.
        anonymous_ids: The customer ids that stand for no customer. With None, a likely placeholder stops the run.
    """

    offers: Annotated[CatalogConfig, BeforeValidator(_expand_uri_shorthand)] | None = None
    customers: Annotated[TableSourceConfig, BeforeValidator(_expand_uri_shorthand)] | None = None
    exclusions: Annotated[TableSourceConfig, BeforeValidator(_expand_uri_shorthand)] | None = None
    outcomes: OutcomeMapping = OutcomeMapping()
    tenant: Annotated[str, BeforeValidator(_convert_integer_to_text)] | None = None
    filter: dict[str, TextValues] = field(default_factory=dict)
    lookback_days: Annotated[int, Field(ge=1, le=99_999)] | None = None
    anonymous_ids: TextValues | None = None


@dataclass(frozen=True)
class ValidationConfig:
    """The thresholds of the data checks, and the user's own checks.

    Attributes:
        max_bad_share: The maximum fraction of invalid rows.
        max_rewritten_share: The maximum fraction of the parent version's events that are missing or changed.
        max_turnover_share: The maximum fraction of the history, of its customers, or of the catalogue that one run may
            lose.
        max_removed_rule_share: The maximum fraction of the exclusions, or of the offers' start or end dates, that one
            run may remove.
        expectation_suite: The path of a Great Expectations suite, which is run on the partition's rows.
    """

    max_bad_share: Fraction = 0.05
    max_rewritten_share: Fraction = 0.2
    max_turnover_share: Fraction = 0.5
    max_removed_rule_share: Fraction = 0.1
    expectation_suite: Annotated[str, Field(min_length=1)] | None = None


@dataclass(frozen=True)
class StoreConfig:
    """The store's directory, and the number of versions that it retains."""

    path: str = "ncf_store"
    keep_versions: PositiveCount = 45


@dataclass(frozen=True)
class ScheduleConfig:
    """The partitions, and the Dagster schedule that runs them.

    Attributes:
        cadence: The length of a partition. Weeks start on Monday.
        timezone: The time zone of partition boundaries.
        start_date: A day of the first partition.
        end_date: A day of the last partition.
        run_at: The local time at which the schedule runs the partition that has just ended.
        auto_learn: Whether the schedule is running by default.
        webhook: The URL that is notified of failed runs and rejected versions. It is a secret.
    """

    cadence: Literal["1d", "7d"] = "1d"
    timezone: Annotated[str, AfterValidator(_validate_timezone)] = "UTC"
    start_date: date = date(2000, 1, 1)
    end_date: date | None = None
    run_at: time = time(2)
    auto_learn: bool = False
    webhook: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.end_date is not None and self.end_date < self.start_date:
            raise ValueError(f"must have end_date on or after start_date ({self.start_date}), got {self.end_date}")


@dataclass(frozen=True)
class ScoringConfig:
    """The recommendation tables.

    Attributes:
        top_k: The number of offers for each customer.
        audience_size: The number of customers for each offer.
        similar_k: The number of nearest neighbours for each offer.
        exclude_responded: Whether a pair with a response is ineligible.
        compute_shap: Whether to publish `shap_values`.
        shap_offers: The number of each customer's top offers that `shap_values` explains.
        shap_samples: The number of coalitions that KernelSHAP samples.
        ray_address: The address of a running Ray cluster to score on.
    """

    top_k: PositiveCount = 20
    audience_size: PositiveCount = 100
    similar_k: PositiveCount = 10
    exclude_responded: bool = True
    compute_shap: bool = False
    shap_offers: PositiveCount = 3
    shap_samples: PositiveCount = 512
    ray_address: str | None = None


@dataclass(frozen=True)
class ExportConfig:
    """A copy of the live tables outside the store.

    Attributes:
        uri: A PostgreSQL database, a directory or an S3 prefix. It may contain a password and `${VARIABLE}` references.
        schema: The database schema. With None, it is `ncf`.
        tables: The names of the published tables to export. With None, all but `rejected_rows` are exported.
    """

    uri: Annotated[str, AfterValidator(_validate_uri)] = field(repr=False)
    schema: Annotated[str, AfterValidator(_validate_schema_name)] | None = None
    tables: Annotated[tuple[str, ...], Field(min_length=1)] | None = None


@dataclass(frozen=True)
class PipelineConfig:
    """All sections of `ncf.toml`."""

    source: SourceConfig
    validation: ValidationConfig = ValidationConfig()
    store: StoreConfig = StoreConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    model: ModelConfig = ModelConfig()
    scoring: ScoringConfig = ScoringConfig()
    exports: dict[str, ExportConfig] = field(default_factory=dict)


def _redact_table_uri[T: TableSourceConfig](table: T) -> T:
    return replace(table, uri=redact_uri(table.uri))


def redact_config(config: PipelineConfig) -> PipelineConfig:
    """Return `config` without any secret or customer id, for a manifest."""
    source = replace(
        _redact_table_uri(config.source),
        offers=config.source.offers and _redact_table_uri(config.source.offers),
        customers=config.source.customers and _redact_table_uri(config.source.customers),
        exclusions=config.source.exclusions and _redact_table_uri(config.source.exclusions),
        anonymous_ids=None,
    )
    return replace(
        config,
        source=source,
        schedule=replace(config.schedule, webhook=None),
        scoring=replace(config.scoring, ray_address=None),
        exports={},
    )


def _find_section_type(annotation: Any) -> Any:
    """Return the config dataclass inside a field's `annotation`, or None if the field is a plain setting."""
    if is_dataclass(annotation) and isinstance(annotation, type):
        return annotation
    return next(filter(None, map(_find_section_type, get_args(annotation))), None)


def list_config_keys(section_type: Any = PipelineConfig, prefix: str = "") -> Iterator[str]:
    """Yield the dotted key of every setting and subsection of `section_type`."""
    for setting in fields(section_type):
        key = prefix + setting.name
        yield key
        if subsection_type := _find_section_type(setting.type):
            section_key = f"{key}.{NAME_PLACEHOLDER}" if get_origin(setting.type) is dict else key
            yield from list_config_keys(subsection_type, f"{section_key}.")
