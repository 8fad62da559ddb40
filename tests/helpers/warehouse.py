"""Warehouse queries that several test modules share."""

from tests.helpers.project import CliProject

CUSTOMER_ID_COLUMNS = [("offer_scores", "customer_id"), ("offer_audiences", "customer_id")]
OFFER_ID_COLUMNS = [
    ("offer_scores", "offer_id"),
    ("offer_audiences", "offer_id"),
    ("fallback_scores", "offer_id"),
    ("similar_offers", "offer_id"),
    ("similar_offers", "similar_offer_id"),
]


def count_customer_references(project: CliProject, customer_id: str) -> int:
    """Return the number of rows of the recommendation tables in `main` that contain `customer_id`."""
    return _count_references(project, CUSTOMER_ID_COLUMNS, customer_id)


def count_offer_references(project: CliProject, offer_id: str) -> int:
    """Return the number of rows of the recommendation tables in `main` that contain `offer_id`."""
    return _count_references(project, OFFER_ID_COLUMNS, offer_id)


def _count_references(project: CliProject, columns: list[tuple[str, str]], value: str) -> int:
    counts = [f"(SELECT count(*) FROM {table} WHERE {column} = $1)" for table, column in columns]
    return project.fetch_value(f"SELECT {' + '.join(counts)}", value)


def get_training_modes(project: CliProject) -> list[str]:
    """Return each version's training mode, in the order in which the versions were built."""
    return project.fetch_column("SELECT mode FROM model_versions ORDER BY created_at")


def get_parent_versions(project: CliProject) -> dict[str, str | None]:
    return dict(project.fetch_rows("SELECT version, parent_version FROM model_versions"))


def get_top_fallback_offer(project: CliProject) -> str:
    return project.fetch_value("SELECT offer_id FROM fallback_scores WHERE rank = 1")


def list_failed_checks(project: CliProject, version: str) -> list[str]:
    query = "SELECT expectation FROM data_checks WHERE version = ? AND severity = 'error' AND NOT passed ORDER BY ALL"
    return project.fetch_column(query, version)
