"""A store belongs to one tenant, and to one population."""

import polars as pl
import pytest

from tests.helpers.data import concat_frames, generate_interactions
from tests.helpers.patches import use_fast_runs
from tests.helpers.warehouse import list_failed_checks


def generate_two_populations(column_name):
    """Return a history whose `column_name` is "north" or "south", with different customers in each."""
    populations = [
        generate_interactions().with_columns(pl.lit(name).alias(column_name), customer_id=name + pl.col("customer_id"))
        for name in ("north", "south")
    ]
    return concat_frames(*populations)


@pytest.fixture(scope="module")
def north_template(create_project):
    project = create_project().write_history(generate_two_populations("tenant_id"))
    with use_fast_runs():
        project.update_config(source={"tenant": "north"}).run_partition("2025-03-10")
    return project


@pytest.fixture
def north_project(create_project, north_template):
    project = create_project(north_template)
    project.run_command("versions")  # Rebuilds the copy's warehouse.
    return project


@pytest.mark.parametrize("arguments", [["run"], ["rollback"], ["promote", "2025-03-10.1"], ["forget", "x"]])
def test_command_for_other_tenant_exits_2_and_writes_nothing(north_project, arguments):
    expected_files = north_project.read_store_files()
    result = north_project.update_config(source={"tenant": "south"}).run_command(*arguments, expected_exit_code=2)
    assert "store.path" in result.stderr
    assert north_project.read_store_files() == expected_files


def test_run_on_history_of_only_other_tenant_exits_2(north_project):
    north_project.write_history(generate_two_populations("tenant_id").filter(tenant_id="south"))
    result = north_project.update_config(source={"tenant": None}).run_pipeline(expected_exit_code=2)
    assert "store.path" in result.stderr


def test_filter_that_swaps_population_is_rejected(project):
    project.write_history(generate_two_populations("region"))
    project.update_config(source={"filter": {"region": "north"}}).run_partition("2025-03-10")
    project.update_config(source={"filter": {"region": "south"}}).run_partition("2025-03-11", expected_exit_code=1)
    assert list_failed_checks(project, "2025-03-11.1") == ["customers_are_retained"]
