"""The examples in `docs/analysts.md`."""

import re

import duckdb
import pytest

from benchmarks.synthetic_data import format_offer_id
from tests.helpers.data import CLUSTER_COUNT, generate_interactions
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.patches import use_fast_runs

GUIDE_TEXT = (REPOSITORY_ROOT / "docs/analysts.md").read_text()
GUIDE_QUERIES = re.findall(r"```sql\n(.*?)```", GUIDE_TEXT, re.DOTALL)
DEMO_OFFER_ID = "1082185"


@pytest.fixture(scope="module")
def catalogue_project(create_project):
    """A project with an offer catalogue and two versions."""
    catalogue_rows = [f"{format_offer_id(index)},Offer {index},{index % CLUSTER_COUNT}" for index in range(60)]
    project = create_project()
    project.write_history(generate_interactions())
    project.write_reference_table("offers", "\n".join(["offer_id,name,category", *catalogue_rows]))
    with use_fast_runs():
        project.run_partitions("2025-03-09", "2025-03-10")
    return project


def test_guide_contains_at_least_eight_queries():
    assert len(GUIDE_QUERIES) >= 8


def test_guide_attach_statement_with_open_connection_reads_current_warehouse(
    create_project, catalogue_project, monkeypatch
):
    (attach_statement,) = re.findall(r'"(ATTACH .*)"', GUIDE_TEXT)
    champion_query = "SELECT DISTINCT version FROM offer_scores"
    project = create_project(catalogue_project)
    monkeypatch.chdir(project.directory)
    with duckdb.connect() as old_connection, duckdb.connect() as new_connection:
        old_connection.execute(attach_statement)
        project.run_command("rollback")
        new_connection.execute(attach_statement)
        assert old_connection.execute(champion_query).fetchall() == [("2025-03-10.1",)]
        assert new_connection.execute(champion_query).fetchall() == [("2025-03-09.1",)]


@pytest.mark.parametrize("query", GUIDE_QUERIES, ids=range(len(GUIDE_QUERIES)))
def test_guide_query_returns_rows(catalogue_project, query):
    assert catalogue_project.fetch_rows(query.replace(DEMO_OFFER_ID, format_offer_id(1))), query
