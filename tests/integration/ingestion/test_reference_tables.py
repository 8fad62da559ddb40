"""The catalogue and the exclusions. A row that could silently fail to apply is an error."""

import pytest

from ncf_pipeline.errors import PipelineError, UsageError
from tests.helpers.ingestion import build_csv, ingest_file

HISTORY_CSV = build_csv("0042,A,2025-01-01", "1234,B,2025-01-01")


@pytest.mark.parametrize(
    ("config_key", "content", "expected_pattern"),
    [
        pytest.param("offers", "offer_id,ends_at\n1,soon", r"row 1\b.*ends_at.*'soon'", id="invalid end"),
        pytest.param("offers", "offer_id,starts_at\n1,soon", r"row 1\b.*starts_at.*'soon'", id="invalid start"),
        pytest.param("offers", "offer_id,ends_at\n,2025-01-01", r"row 1\b.*offer_id", id="empty offer id"),
        pytest.param("offers", "offer_id,ends_at\n1,\n1,2025-01-01", r"row 1\b.*offer_id.*ends_at", id="lost end"),
        pytest.param("offers", "offer_id,ends_at\na,2025-01-02", r"row 1\b.*offer_id.*letter case", id="lost case"),
        pytest.param("exclusions", "customer_id,tenant_id\n,north", r"row 1\b.*customer_id", id="no id"),
        pytest.param("exclusions", "customer_id,offer_id\nx,A,B", r"row 1\b", id="too many cells"),
        pytest.param("exclusions", "customer_id\n1234\n42", r"row 2\b.*customer_id.*leading zeros", id="lost zeros"),
        pytest.param("exclusions", "customer_id\n1234\x00", r"row 1\b.*customer_id.*control", id="trailing NUL"),
        pytest.param("exclusions", "customer_id\n\u200e1234", r"row 1\b.*customer_id.*control", id="direction mark"),
    ],
)
def test_reference_table_with_invalid_row_raises_error_naming_it(project, config_key, content, expected_pattern):
    project.write_reference_table(config_key, content)
    with pytest.raises(PipelineError, match=rf"{config_key}\.csv, {expected_pattern}.*source\.{config_key}"):
        ingest_file(project, HISTORY_CSV)


@pytest.mark.parametrize(
    ("config_key", "content", "setting"),
    [
        ("offers", "offer_id,expires_on\nA,2025-01-02", "source.offers.columns.ends_at"),
        ("exclusions", "customer_id,offer_code\n0042,A", "source.exclusions.columns.offer_id"),
    ],
)
def test_reference_table_with_unmapped_column_raises_error_naming_setting(project, config_key, content, setting):
    project.write_reference_table(config_key, content)
    with pytest.raises(UsageError, match=setting):
        ingest_file(project, HISTORY_CSV)


def test_exclusions_preserving_leading_zeros_accept_similar_id(project):
    project.write_reference_table("exclusions", "customer_id,note\n007,x\n42,y")
    result = ingest_file(project, build_csv("0042,A,2025-01-01", "007,B,2025-01-01"))
    assert result.tables["exclusions"]["customer_id"].to_list() == ["007", "42"]


def test_catalogue_preserving_letter_case_accepts_similar_id(project):
    project.write_reference_table("offers", "offer_id,released\nA,2020-01-01\nb,")
    assert ingest_file(project, HISTORY_CSV).tables["offers"]["offer_id"].to_list() == ["A", "b"]


@pytest.mark.parametrize(
    ("config_key", "role", "value"), [("offers", "offer_id", "A"), ("exclusions", "customer_id", "1234")]
)
def test_reference_table_in_code_fence_omits_fence(project, config_key, role, value):
    project.write_reference_table(config_key, f"```csv\n{role}\n{value}\n```\n")
    assert ingest_file(project, HISTORY_CSV).tables[config_key][role].to_list() == [value]


def ingest_catalog(project, content, **settings):
    project.write_reference_table("offers", content)
    return ingest_file(project, HISTORY_CSV, offers={"uri": "offers.csv", **settings}).tables["offers"]


@pytest.mark.parametrize(
    ("column", "first_value", "second_value"),
    [
        ("IsHidden", "false", "true"),
        ("lieferbar", "1", "0"),
        ("state", "active", "out of stock"),
        ("for_sale", "1", "0"),
        ("product_online", "1", "2"),
    ],
)
def test_catalogue_with_availability_column_raises_error_naming_it(project, column, first_value, second_value):
    with pytest.raises(UsageError, match=rf"{column}.*source\.offers\.filter"):
        ingest_catalog(project, f"offer_id,{column}\nA,{first_value}\nB,{second_value}")


def test_catalogue_with_one_unavailable_status_among_unknown_ones_raises_error(project):
    with pytest.raises(UsageError, match=r"'lifecycle'.*source\.offers\.filter"):
        ingest_catalog(project, "offer_id,lifecycle\nA,core\nB,seasonal\nC,launch\nD,discontinued")


def test_catalogue_with_error_and_infinity_in_numeric_column_keeps_deciles(project):
    offers = ingest_catalog(project, "offer_id,price\nA,2\nB,#DIV/0!\nC,inf").sort("offer_id")
    assert offers["attributes"].to_list() == [["price=2", "price=decile 5"], [], ["price=decile 10"]]


def test_catalogue_with_descriptive_columns_raises_no_question(project):
    assert len(ingest_catalog(project, "offer_id,is_organic,price,active,colour\nA,1,2,1,red\nB,0,3,1,blue")) == 2


@pytest.mark.parametrize(("row_filter", "expected_ends"), [({"in_stock": [True]}, [None, 0]), ({}, [None, None])])
def test_catalogue_filter_ends_other_offers(project, row_filter, expected_ends):
    offers = ingest_catalog(project, "offer_id,in_stock\nA,True\nB,False", filter=row_filter)
    assert offers["ends_at"].to_list() == expected_ends


def test_catalogue_filter_without_match_raises_error(project):
    with pytest.raises(UsageError, match=r"source\.offers\.filter"):
        ingest_catalog(project, "offer_id,in_stock\nA,1\nB,0", filter={"in_stock": ["yes"]})
