"""`source.customers`: its labels and its errors."""

from datetime import date, timedelta

import polars as pl
import pytest

from ncf_pipeline.errors import PipelineError
from tests.helpers.data import build_events
from tests.helpers.ingestion import build_csv, ingest_source

CUSTOMER_IDS = [f"customer-{index:02}" for index in range(40)]
PRIVATE_VALUE = "ann.lee"


@pytest.fixture
def small_project(project):
    return project.write_history(build_events(*((customer_id, "tea", "2025-03-01") for customer_id in CUSTOMER_IDS)))


def ingest_labels(project, header: str, rows: list[str], **settings) -> dict[str, list[str]]:
    project.write_reference_table("customers", build_csv(*rows, header=header))
    result = ingest_source(project, customers={"uri": "customers.csv", **settings})
    rows_by_customer = result.tables["customer_attributes"].group_by("customer_id", maintain_order=True)
    return dict(rows_by_customer.agg(pl.col("label").drop_nulls()).rows())


def test_labels_omit_values_of_fewer_than_five_customers(small_project):
    regions = ["North"] * 3 + ["north"] * 2 + ["south"] * 4 + ["east|west"] * 31
    rows = [f"{id_},{id_}@example.com,{region}" for id_, region in zip(CUSTOMER_IDS, regions, strict=True)]

    labels = ingest_labels(small_project, "member,email,region", rows, columns={"customer_id": "member"})

    assert list(labels.values()) == [["region=north"]] * 5 + [[]] * 4 + [["region=east", "region=west"]] * 31


def test_dates_in_any_format_have_same_labels_as_their_order(small_project):
    formats = ("%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%Y-%m-%dT10:00:00Z")
    rows = []
    for index, customer_id in enumerate(CUSTOMER_IDS):
        joined_on = date(2016, 11, 20) + timedelta(days=11 * index)
        rows.append(",".join([customer_id, str(index), *map(joined_on.strftime, formats)]))

    labels = ingest_labels(small_project, "customer_id,index,a,b,c,d,e,f", rows)

    assert {"index=bin 1 of 2", "index=bin 2 of 4", "index=bin 3 of 8"} < set(labels["customer-12"])
    for customer_labels in labels.values():
        bins = [label.removeprefix("index=") for label in customer_labels if label.startswith("index=")]
        assert customer_labels == [f"{column}={item}" for column in (*"abcdef", "index") for item in bins]


def test_version_numbers_are_text_and_not_ambiguous_dates(small_project):
    rows = [f"{customer_id},3.{index % 2 + 1}.10" for index, customer_id in enumerate(CUSTOMER_IDS)]
    labels = ingest_labels(small_project, "customer_id,app_version", rows)
    assert labels["customer-01"] == ["app_version=3.2.10"]


def test_numeric_column_with_placeholders_keeps_its_order(small_project):
    ages = ["unknown"] * 5 + list(range(20, 55))
    rows = [f"{customer_id},{age}" for customer_id, age in zip(CUSTOMER_IDS, ages, strict=True)]

    labels = ingest_labels(small_project, "customer_id,age", rows)

    assert labels["customer-00"] == ["age=unknown"]
    assert "age=bin 4 of 4" in labels["customer-39"]


def test_identical_rows_and_other_tenants_are_dropped(project):
    project.write_history(build_events(("ann", "tea", "2025-03-01")).with_columns(tenant=pl.lit("a")))
    rows = ["ann,a,x", "ann,a,x", "ann,b,y", "bob,b,y"]
    assert list(ingest_labels(project, "customer_id,tenant,region", rows)) == ["ann"]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        pytest.param(f"customer_id,name\ncustomer-01,{PRIVATE_VALUE}\ncustomer-01,bob", "row 2", id="duplicate id"),
        pytest.param(f"customer_id,name\ncustomer-01,bob\n,{PRIVATE_VALUE}", "row 2", id="empty id"),
        pytest.param(f"{PRIVATE_VALUE},F\nbob,M", "source.customers.columns.customer_id", id="no header"),
        pytest.param(f"customer_id,name\n{PRIVATE_VALUE},ann", "source.customers.columns", id="no matching id"),
        pytest.param("", "source.customers", id="empty"),
        pytest.param("customer_id,name\n", "source.customers", id="only a header"),
        pytest.param(f"customer_id,name\ncustomer-01,bob\ncustomer-02,{PRIVATE_VALUE},4", "row 2", id="extra cell"),
        pytest.param("customer_id,born\ncustomer-01,03/04/1985", "source.customers.time_format", id="ambiguous date"),
    ],
)
def test_invalid_table_raises_error_without_cell_values(small_project, content, expected_text):
    with pytest.raises(PipelineError) as error:
        ingest_source(small_project.write_reference_table("customers", content))

    assert expected_text in str(error.value)
    assert not any(value in str(error.value) for value in (PRIVATE_VALUE, "customer-0", "1985"))


def test_table_with_few_customers_and_no_shared_value_has_two_warnings(small_project):
    small_project.write_reference_table("customers", "customer_id,region\ncustomer-01,north")
    assert len(ingest_source(small_project).summary.warnings) == 2
