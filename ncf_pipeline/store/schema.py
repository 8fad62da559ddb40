"""Every published table, declared once. File schemas, warehouse comments, erasure and `docs/tables.md` use this."""

from dataclasses import dataclass, replace
from enum import Enum, auto


class TableScope(Enum):
    """What a table holds in the schema `main`."""

    REGISTRY = auto()  # the registry's records; it has no file and no snapshot
    ALL_VERSIONS = auto()  # the rows of every version, including rejected ones
    CHAMPION = auto()  # the champion's rows
    RECOMMENDATIONS = auto()  # the champion's rows, refreshed when eligibility changes


@dataclass(frozen=True)
class Column:
    name: str
    data_type: str  # in DuckDB
    description: str
    may_hold_customer_id: bool = False  # erasure deletes the rows that hold an erased id in such a column


@dataclass(frozen=True)
class TableSchema:
    """A published table. Its first column is `version`."""

    name: str
    scope: TableScope
    description: str
    columns: tuple[Column, ...]

    @property
    def file_name(self) -> str:
        return f"{self.name}.parquet"

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def customer_id_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.may_hold_customer_id)


VERSION = Column("version", "VARCHAR", "The last day that the version covers, and a counter")
CUSTOMER_ID = Column("customer_id", "VARCHAR", "The customer's id in the source", may_hold_customer_id=True)
OFFER_ID = Column("offer_id", "VARCHAR", "The offer's id in the source")
OFFER_NAME = Column("offer_name", "VARCHAR", "The offer's name in the catalogue, if it has one")
RANK = Column("rank", "INTEGER", "1 is the best; ties are broken by id")
SCORE = Column("score", "DOUBLE", "The probability of a response, from 0 to 1")
SOURCE = Column(
    "source",
    "VARCHAR",
    "model, for a warm customer and offer; history or attributes, if a cold one is scored from its own events or its "
    "attributes; fallback, if it is not; or baseline, if the model was worse",
)
EMBEDDING_COLUMNS = (
    Column(
        "embedding", "FLOAT[]", "Aligned to the parent version's. For neumf, the product and MLP vectors concatenated"
    ),
    Column("interactions", "BIGINT", "The number of responses, interest events, refusals and closed impressions"),
    Column(
        "is_cold",
        "BOOLEAN",
        "Fewer than 5 interactions, so no id embedding is used for scoring. Where it is scored from its events or "
        "attributes, `embedding` is computed from them",
    ),
)
# In a malformed row, the customer's id may have shifted into any column.
RAW_CELL = Column("", "VARCHAR", "The cell as it was read", may_hold_customer_id=True)

OFFER_SCORES = TableSchema(
    "offer_scores",
    TableScope.RECOMMENDATIONS,
    "Each customer's top eligible offers. One row for each customer and rank",
    (VERSION, CUSTOMER_ID, OFFER_ID, RANK, SCORE, SOURCE, OFFER_NAME),
)
OFFER_AUDIENCES = TableSchema(
    "offer_audiences",
    TableScope.RECOMMENDATIONS,
    "Each offer's top customers, among all who are eligible for it. One row for each offer and rank",
    (VERSION, OFFER_ID, CUSTOMER_ID, RANK, SCORE, SOURCE, OFFER_NAME),
)
FALLBACK_SCORES = TableSchema(
    "fallback_scores",
    TableScope.RECOMMENDATIONS,
    "The top eligible offers for an unknown customer. One row for each rank",
    (VERSION, OFFER_ID, RANK, SCORE, OFFER_NAME),
)
SIMILAR_OFFERS = TableSchema(
    "similar_offers",
    TableScope.RECOMMENDATIONS,
    "Each offer's nearest warm neighbours. One row for each offer and rank",
    (
        VERSION,
        OFFER_ID,
        Column("similar_offer_id", "VARCHAR", "The neighbour's id"),
        RANK,
        Column("similarity", "DOUBLE", "The cosine similarity of the two embeddings"),
        OFFER_NAME,
        Column("similar_offer_name", "VARCHAR", "The neighbour's name"),
    ),
)
OFFERS = TableSchema(
    "offers",
    TableScope.RECOMMENDATIONS,
    "Every offer in the version, with its catalogue data",
    (
        VERSION,
        OFFER_ID,
        OFFER_NAME,
        Column("starts_at", "TIMESTAMPTZ", "The start, inclusive, of the offer's current, next or last date range"),
        Column("ends_at", "TIMESTAMPTZ", "The end, exclusive, of that range"),
        Column(
            "eligible",
            "BOOLEAN",
            "Whether the offer is active in the period that the lists serve, and is neither withdrawn nor excluded",
        ),
        Column("attributes", "VARCHAR[]", "The catalogue's other columns, each as column=value"),
    ),
)
SHAP_VALUES = TableSchema(
    "shap_values",
    TableScope.RECOMMENDATIONS,
    "With compute_shap: the SHAP values of each customer's top offers. They sum to logit minus base_value",
    (
        VERSION,
        CUSTOMER_ID,
        OFFER_ID,
        RANK,
        Column("logit", "DOUBLE", "The score before the sigmoid"),
        Column("base_value", "DOUBLE", "The logit of the mean warm customer with the mean warm offer"),
        Column("trend", "DOUBLE", "The contribution of the offer's forecast demand"),
        Column("offer_appeal", "DOUBLE", "The contribution of the offer's bias"),
        Column("customer_level", "DOUBLE", "The contribution of the customer's bias: their overall response rate"),
        Column("likeness", "DOUBLE", "The contribution of the offer's similarity to the customer's recent responses"),
        Column("own_past", "DOUBLE", "The contribution of this pair's interest events and, with repeats, responses"),
        Column("customer_dimensions", "FLOAT[]", "One value for each dimension of the customer's unaligned embedding"),
        Column("offer_dimensions", "FLOAT[]", "One value for each dimension of the offer's unaligned embedding"),
    ),
)
CUSTOMER_EMBEDDINGS = TableSchema(
    "customer_embeddings", TableScope.CHAMPION, "One row for each customer", (VERSION, CUSTOMER_ID, *EMBEDDING_COLUMNS)
)
OFFER_EMBEDDINGS = TableSchema(
    "offer_embeddings",
    TableScope.CHAMPION,
    "One row for each offer",
    (VERSION, OFFER_ID, *EMBEDDING_COLUMNS, OFFER_NAME),
)
REJECTED_ROWS = TableSchema(
    "rejected_rows",
    TableScope.CHAMPION,
    "The invalid source rows. A rejected version's are in the snapshots schema",
    (
        VERSION,
        Column("reason", "VARCHAR", "Why the row is invalid"),
        Column("file", "VARCHAR", "The file or database that holds the row"),
        Column("row_number", "BIGINT", "The row's number in that file, from 1, not counting the header"),
        *(replace(RAW_CELL, name=name) for name in ("customer_id", "offer_id", "occurred_at", "outcome")),
    ),
)
MODEL_VERSIONS = TableSchema(
    "model_versions",
    TableScope.REGISTRY,
    "Every retained version, including rejected ones",
    (
        VERSION,
        Column("cutoff", "TIMESTAMPTZ", "The version was built from the events before this time"),
        Column("status", "VARCHAR", "champion; challenger, if valid but never live; archived; or rejected"),
        Column("reason", "VARCHAR", "Why the version has that status"),
        Column("mode", "VARCHAR", "full or incremental; null if it was rejected before training"),
        Column(
            "parent_version",
            "VARCHAR",
            "The version that it was compared with, aligned to and, if incremental, started from",
        ),
        Column("architecture", "VARCHAR", "The trained architecture, such as dot or neumf"),
        Column("interactions", "BIGINT", "The number of interactions that it was built from"),
        Column("created_at", "TIMESTAMPTZ", "When it was built"),
    ),
)
CHAMPION_HISTORY = TableSchema(
    "champion_history",
    TableScope.REGISTRY,
    "Every period in which a version was the champion. It is never pruned",
    (
        VERSION,
        Column("live_from", "TIMESTAMPTZ", "When the version went live"),
        Column("live_to", "TIMESTAMPTZ", "When it was replaced; null for the current champion"),
        Column("cause", "VARCHAR", "published, promote or rollback"),
    ),
)
REVISIONS = TableSchema(
    "revisions",
    TableScope.REGISTRY,
    "Every change to these tables. The highest revision is the current one. It is never pruned",
    (
        replace(VERSION, description="The champion after the change; null if there was none"),
        Column("revision", "BIGINT", "From 1. It rises by one with each change"),
        Column(
            "cause",
            "VARCHAR",
            "published, promote, rollback, eligibility or erasure; or version_added, if that version is not live",
        ),
        Column("created_at", "TIMESTAMPTZ", "When the change went live"),
    ),
)
MODEL_METRICS = TableSchema(
    "model_metrics",
    TableScope.ALL_VERSIONS,
    "The metrics of the model and its baselines. One row for each version, ranker, evaluation and metric",
    (
        VERSION,
        Column("ranker", "VARCHAR", "model; a baseline, such as trending or item_knn; or dot, the model's ablation"),
        Column("evaluation", "VARCHAR", "holdout; or realised, for the previous champion's lists on later events"),
        Column(
            "metric",
            "VARCHAR",
            "Such as ndcg@10 or within_customer_auc. A _gain is the difference from the best baseline",
        ),
        Column("value", "DOUBLE", "The metric's value"),
        Column("ci_low", "DOUBLE", "The lower bound of its 95% bootstrap confidence interval"),
        Column("ci_high", "DOUBLE", "The upper bound"),
        Column("measured_version", "VARCHAR", "The version that was measured: for realised, the previous champion"),
    ),
)
EMBEDDING_HEALTH = TableSchema(
    "embedding_health",
    TableScope.ALL_VERSIONS,
    "Embedding statistics during training. One row for each version, table and epoch",
    (
        VERSION,
        Column("table_name", "VARCHAR", "customer_embeddings or offer_embeddings"),
        Column("epoch", "INTEGER", "From 1. The last epoch fine-tunes on the holdout"),
        Column("variance", "DOUBLE", "The mean variance of a dimension"),
        Column("effective_rank", "DOUBLE", "The effective number of dimensions in use"),
        Column("mean_cosine", "DOUBLE", "The mean cosine similarity of two embeddings; near 1 is a collapse"),
        Column("loss", "DOUBLE", "The epoch's training loss"),
    ),
)
DATA_CHECKS = TableSchema(
    "data_checks",
    TableScope.ALL_VERSIONS,
    "The results of data validation. One row for each version and check",
    (
        VERSION,
        Column("expectation", "VARCHAR", "The check's name"),
        Column("severity", "VARCHAR", "error, which rejects the version, or warning"),
        Column("passed", "BOOLEAN", "Whether the check passed"),
        Column("observed", "VARCHAR", "The observed value and, after a failure, the fix"),
    ),
)
ROW_COUNTS = TableSchema(
    "row_counts",
    TableScope.ALL_VERSIONS,
    "The disposition of every source row before the cutoff. One row for each version and reason",
    (VERSION, Column("reason", "VARCHAR", "used, or why the rows were not"), Column("rows", "BIGINT", "The row count")),
)
DRIFT = TableSchema(
    "drift",
    TableScope.ALL_VERSIONS,
    "The change from each scored version's parent. One row for each version and metric",
    (
        VERSION,
        Column("parent_version", "VARCHAR", "The version that it is compared with"),
        Column(
            "metric",
            "VARCHAR",
            "customer_cosine and offer_cosine (medians, also _unaligned), list_overlap or score_psi",
        ),
        Column("value", "DOUBLE", "The metric's value"),
    ),
)

TABLES = {
    table.name: table
    for table in (
        OFFER_SCORES,
        OFFER_AUDIENCES,
        FALLBACK_SCORES,
        SIMILAR_OFFERS,
        OFFERS,
        SHAP_VALUES,
        CUSTOMER_EMBEDDINGS,
        OFFER_EMBEDDINGS,
        REJECTED_ROWS,
        MODEL_VERSIONS,
        CHAMPION_HISTORY,
        REVISIONS,
        MODEL_METRICS,
        EMBEDDING_HEALTH,
        DATA_CHECKS,
        ROW_COUNTS,
        DRIFT,
    )
}
