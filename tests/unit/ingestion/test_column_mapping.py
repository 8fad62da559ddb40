import pytest

from ncf_pipeline.config.schema import ColumnMapping
from ncf_pipeline.ingestion.column_mapping import ID_ROLES, TableSpec, normalize_column_name


def build_spec(**configured_columns):
    return TableSpec("source", ID_ROLES, ("occurred_at", "outcome"), ColumnMapping(**configured_columns))


@pytest.mark.parametrize("name", ["customer_id", "Customer ID", "customerId", "CUSTOMER-ID"])
def test_normalize_column_name_with_any_case_or_separator_is_equal(name):
    assert normalize_column_name(name) == "customerid"


def test_match_columns_with_two_aliases_selects_higher_precedence():
    assert build_spec().match_columns(["user", "user_id"]) == {"customer_id": ["user_id"]}


def test_match_columns_with_configured_name_prefers_exact_match():
    assert build_spec(customer_id="Who").match_columns(["who", "Who"]) == {"customer_id": ["Who"]}


def test_match_columns_with_alias_configured_for_other_role_does_not_reuse_it():
    assert build_spec(customer_id="item").match_columns(["item"]) == {"customer_id": ["item"]}


def test_match_columns_with_empty_configured_name_omits_role():
    assert build_spec(outcome="").match_columns(["outcome"]) == {}


def test_match_columns_with_preferred_name_selects_it_before_aliases():
    table_spec = TableSpec("pairs", ID_ROLES, preferred_columns=ColumnMapping(offer_id="coupon"))
    assert table_spec.match_columns(["offer_id", "coupon"]) == {"offer_id": ["coupon"]}


def test_match_columns_with_single_required_role_accepts_id():
    assert TableSpec("source.offers", ("offer_id",)).match_columns(["id"]) == {"offer_id": ["id"]}


def test_match_columns_with_outcome_type_key_adds_fallback_column():
    columns_by_role = build_spec().match_columns(["interactionType", "outcomeTypeKey"])
    assert columns_by_role == {"outcome": ["outcomeTypeKey", "interactionType"]}


def test_find_missing_columns_with_absent_configured_column_includes_optional_role():
    assert build_spec(outcome="result").find_missing_columns(["customer_id"]) == ["offer_id", "outcome"]


@pytest.mark.parametrize(("unused_column", "expected_roles"), [("offer_code", ["offer_id"]), ("channel", [])])
def test_find_unmapped_columns_by_unused_name_returns_plausible_roles(unused_column, expected_roles):
    table_spec = TableSpec("source.exclusions", ("customer_id",), ("offer_id",))
    assert table_spec.find_unmapped_columns(["customer_id"], [unused_column]) == expected_roles


@pytest.mark.parametrize(
    ("column_names", "expected_column"),
    [
        (["properties.price", "properties.productId"], "properties.productId"),
        (["context.item.id", "context.page.id"], "context.item.id"),
        (["Lineitem name", "Lineitem sku"], "Lineitem sku"),
        (["properties.price"], None),
    ],
)
def test_missing_column_error_proposes_column_that_ends_in_alias(column_names, expected_column):
    error = build_spec().build_missing_column_error(["offer_id"], ["user_id", *column_names], "history.csv")
    assert error.proposals == {"offer_id": expected_column}


def test_missing_column_error_for_data_row_omits_cells():
    error = build_spec().build_missing_column_error(["customer_id"], ["ann@example.com", "7"], "history.csv")
    assert "source.header" in str(error)
    assert "ann@example.com" not in str(error)
