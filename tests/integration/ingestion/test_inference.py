"""What the values of a history's columns mean: outcomes, ratings, returns, placeholder ids and order lines."""

import re
from contextlib import closing
from functools import cache

import numpy as np
import polars as pl
import pytest

from ncf_pipeline.config.schema import PipelineConfig, SourceConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion import projection
from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.ingestion.inference import history as history_inference
from ncf_pipeline.ingestion.inference.value_profile import profile_columns
from ncf_pipeline.ingestion.row_reasons import RowReason
from tests.helpers.data import generate_interactions
from tests.helpers.ingestion import CSV_HEADER, build_csv, ingest_file, ingest_source

ROW_COUNT = 2000
ROW_INDEX = pl.int_range(pl.len())
IS_LAST_OFFER = pl.col("offer_id") == pl.col("offer_id").max()


@cache
def generate_history():
    return generate_interactions(ROW_COUNT)


def draw_values(values, weights=None):
    probabilities = weights and np.array(weights) / sum(weights)
    return pl.Series(np.random.default_rng(0).choice(values, ROW_COUNT, p=probabilities))


def ingest_columns(project, values_by_column, **source_settings):
    project.write_history(generate_history().with_columns(**values_by_column))
    return ingest_source(project, **source_settings)


@pytest.mark.parametrize(
    ("values", "setting"),
    [
        pytest.param(draw_values([0, 1], [99, 1]), "outcome", id="rare flag"),
        pytest.param(~IS_LAST_OFFER, "outcome", id="flag that is false for one offer"),
        pytest.param(ROW_INDEX < ROW_COUNT - 20, "outcome", id="flag that is false at the end"),
        pytest.param(draw_values(["Y", ""]), "outcome", id="flag with empty cells"),
        pytest.param(draw_values(["like", "dislike"], [9, 1]), "outcome", id="default outcome values"),
        pytest.param(draw_values(["THUMBS_UP", "THUMBS_DOWN"]), "outcome", id="other outcome values"),
        pytest.param(draw_values(["gut", "nicht gut"]), "outcome", id="negated value"),
        pytest.param(draw_values([1, 2, 3, 4, 5], [1, 1, 2, 4, 4]), "rating", id="five stars"),
        pytest.param(draw_values([f"{stars}.0 out of 5 stars" for stars in (1, 4, 5, 5)]), "rating", id="text"),
        pytest.param(draw_values(range(11)), "rating", id="uniform scale"),
        pytest.param(draw_values([-1, 1, 2, 3], [1, 9, 5, 2]), "quantity", id="signed quantity"),
    ],
)
def test_unmapped_column_with_meaningful_values_raises_error_naming_it(project, values, setting):
    with pytest.raises(UsageError, match=rf"'c7'.*source\.columns\.{setting}"):
        ingest_columns(project, {"c7": values})


def test_unmapped_columns_with_ordinary_values_raise_no_question(project):
    columns = {
        "price": draw_values([0.99, 4.5, 19.99]),
        "country": draw_values(["NO", "SE", "DE", "SI"]),
        "gender": draw_values(["F", "M"]),
        "channel": draw_values(["web", "email", "search", "mail order"]),
        "store_id": draw_values(range(1, 6)),
        "units": draw_values(range(1, 6)),
        "qty_ordered": draw_values(range(1, 4)),
        "event_date": pl.col("occurred_at").dt.strftime("%Y%m%d"),
        "shipped_at": pl.when(ROW_INDEX % 2 == 0).then("occurred_at"),
        "c1": draw_values(range(1, 6), [16, 8, 4, 2, 1]),
        "c2": pl.col("occurred_at").dt.weekday(),
        "c3": pl.col("occurred_at").dt.weekday() > 5,
        "c4": pl.lit(1),
        "c5": pl.col("customer_id").rank("dense") % 3 == 0,
        "c6": pl.col("offer_id").rank("dense") % 3 == 0,
        "c7": pl.col("customer_id").rank("dense") - 50,
        "rating": 3 + pl.col("offer_id").rank("dense") / 50,
        "tags": pl.concat_list(pl.lit(0), pl.lit(1)),
    }
    assert ingest_columns(project, columns).profile.row_counts == {RowReason.USED: ROW_COUNT}


def test_unmapped_columns_declared_absent_raise_no_question(project):
    columns = {"c1": draw_values([0, 1]), "rating": draw_values(range(11)), "quantity": draw_values([-1, 1, 2])}
    result = ingest_columns(project, columns, columns={"outcome": "", "rating": "", "quantity": ""})
    assert result.profile.row_counts == {RowReason.USED: ROW_COUNT}


def test_mapped_outcome_leaves_only_rating_and_quantity_questions(project):
    columns = {"c1": draw_values([0, 1]), "c2": draw_values([1, 4, 5]), "c3": draw_values([-2, 1, 2], [1, 5, 5])}
    with pytest.raises(UsageError, match=r"'c2'.*'c3'") as error:
        ingest_columns(project, columns | {"outcome": pl.lit("purchase")})
    assert "c1" not in str(error.value)


def list_questions(tmp_path, history):
    history.write_parquet(tmp_path / "history.parquet")
    config = PipelineConfig(SourceConfig(str(tmp_path / "history.parquet")))
    with closing(SourceExtract(config, tmp_path, cutoff=None)) as extract:
        return extract.questions


@pytest.mark.parametrize(
    ("name", "values", "expected_confidence"),
    [
        ("is_click", [0, 1], True),
        ("coupon_redeemed", [0, 1], True),
        ("on_sale", [0, 1], False),
        ("coupon_used", [0, 1], False),
        ("first_order", [0, 1], False),
        ("units", [-1, 1, 2, 3], True),
        ("discount_amount", [-1, 1, 2, 3], False),
        ("amount", [-1.5, 1.25, 2, 3], False),
    ],
)
def test_proposal_is_confident_only_if_name_supports_it(tmp_path, name, values, expected_confidence):
    (question,) = list_questions(tmp_path, generate_history().with_columns(draw_values(values).alias(name)))
    assert question.is_confident is expected_confidence


IS_EVERY_FIFTH_ROW = ROW_INDEX % 5 == 0


@pytest.mark.parametrize(
    ("name", "values", "expected_values"),
    [
        ("c1", draw_values(["Livré", "Expédié", "Annulé", "Retourné"]), ["Expédié", "Livré"]),
        ("c1", draw_values(["Invoice", "Credit note"]), ["Invoice"]),
        ("Retoure", draw_values(["J", "N"]), ["N"]),
        ("qty_refunded", draw_values([0, 1, 2], [9, 1, 1]), ["0"]),
        ("returned_at", pl.when(IS_EVERY_FIFTH_ROW).then("occurred_at"), [""]),
        ("redeemed_at", pl.when(IS_EVERY_FIFTH_ROW).then("occurred_at"), ["*"]),
    ],
)
def test_column_that_marks_non_responses_is_proposed_as_filter(tmp_path, name, values, expected_values):
    (question,) = list_questions(tmp_path, generate_history().with_columns(values.alias(name)))
    assert question.proposal == {"source.filter": {name: expected_values}}


def test_filter_for_any_value_keeps_non_empty_cells(project):
    columns = {"redeemed_at": pl.when(IS_EVERY_FIFTH_ROW).then("occurred_at")}
    result = ingest_columns(project, columns, filter={"redeemed_at": ["*"]})
    assert result.profile.row_counts == {RowReason.USED: ROW_COUNT / 5, RowReason.FILTERED_OUT: 4 * ROW_COUNT / 5}
    assert not result.summary.warnings


def test_order_line_key_is_not_used_as_offer_id(tmp_path):
    history = generate_history().rename({"offer_id": "product_id"}).with_columns(item_id=ROW_INDEX)
    (question,) = list_questions(tmp_path, history)
    assert question.proposal == {"source.columns.offer_id": "product_id"}


def test_value_with_opt_out_word_is_proposed_as_opt_out(tmp_path):
    history = generate_history().with_columns(c1=draw_values(["Email Clicked", "Email Sent", "Unsubscribe Clicked"]))
    (question,) = list_questions(tmp_path, history)
    assert question.proposal["source.outcomes.suppress"] == ["Unsubscribe Clicked"]
    assert question.proposal["source.outcomes.positive"] == ["Email Clicked"]


def test_nested_key_that_looks_like_id_raises_no_question(tmp_path):
    history = generate_history().with_columns(follows=pl.struct(draw_values([0, 1]).alias("customer-0042")))
    assert list_questions(tmp_path, history) == []


def test_question_with_champion_rejects_version_and_applies_new_exclusions(published_project):
    project = published_project
    champion = project.champion
    customer_id = project.get_scores()[0].customer_id
    project.write_history(generate_interactions().with_columns(c7=ROW_INDEX % 7 == 0))
    project.write_reference_table("exclusions", f"customer_id\n{customer_id}")
    result = project.run_partition("2025-03-11", expected_exit_code=1)
    assert re.search(r"source_is_unambiguous.*'c7'.*source\.columns\.outcome", result.output)
    assert "--accept-check" not in result.output
    assert project.champion == champion
    assert customer_id not in {score.customer_id for score in project.get_scores()}

    project.update_config(source={"columns": {"outcome": ""}}).run_partition("2025-03-11")
    assert project.champion != champion


def test_repeated_unused_column_is_not_an_error(project):
    content = build_csv("a,1,2025-01-01,x,y", header=f"{CSV_HEADER},note,note")
    assert ingest_file(project, content).customer_ids == ["a"]


def test_sample_is_bounded_and_independent_of_row_order_and_format(tmp_path, monkeypatch):
    sample_row_count = 200
    for module in (projection, history_inference):
        monkeypatch.setattr(module, "SAMPLE_ROW_COUNT", sample_row_count)
    history = generate_history().with_columns(c1=ROW_INDEX % 50, c2=ROW_INDEX >= ROW_COUNT - 100)
    history.write_parquet(tmp_path / "history.parquet")
    history.reverse().write_csv(tmp_path / "history.csv")
    profiles = []
    for file_name in ("history.parquet", "history.csv"):
        config = PipelineConfig(SourceConfig(str(tmp_path / file_name)))
        with closing(SourceExtract(config, tmp_path, cutoff=None)) as extract:
            profiles.append(profile_columns(extract.connection))
    parquet_profile, csv_profile = profiles
    _, flag_column = csv_profile
    assert parquet_profile == csv_profile
    assert flag_column.is_flag
    assert flag_column.filled_count == pytest.approx(sample_row_count, rel=0.3)


def build_value_csv(values, column="rating"):
    rows = [f"a,offer-{index},2025-01-01,{value}" for index, value in enumerate(values)]
    return build_csv(*rows, header=f"{CSV_HEADER},{column}")


def test_five_star_rating_makes_low_ratings_refusals_without_training_on_them(project):
    result = ingest_file(project, build_value_csv([1, 3.5, 4, 5, ""]))
    assert result.profile.row_counts == {RowReason.USED: 3, RowReason.LOW_RATING: 2}
    assert result.tables["interactions"]["is_response"].all()
    assert sorted(result.tables["refusals"]["offer_id"]) == ["offer-0", "offer-1"]


def test_five_star_rating_with_exponents_and_totals_row_needs_no_threshold(project):
    content = build_value_csv(["1E+00", "4.5E+00", "5E+00"]) + "\nTotal,,,10.5"
    assert ingest_file(project, content).profile.row_counts[RowReason.LOW_RATING] == 1


def test_rating_with_unclear_scale_raises_error_naming_threshold(project):
    with pytest.raises(UsageError, match=r"'rating'.*source\.outcomes\.min_positive_rating"):
        ingest_file(project, build_value_csv([0, 1, 6, 10]))


def test_configured_rating_uses_threshold(project):
    content = build_value_csv([0, 1, "6/10", '"7,5"', 10], column="note")
    result = ingest_file(project, content, columns={"rating": "note"}, outcomes={"min_positive_rating": 7})
    assert result.profile.row_counts == {RowReason.USED: 2, RowReason.LOW_RATING: 3}


def test_filtered_rating_column_keeps_filter_meaning(project):
    result = ingest_file(project, build_value_csv([1, 3, 5]), filter={"rating": [3, 5]})
    assert result.profile.row_counts == {RowReason.USED: 2, RowReason.FILTERED_OUT: 1}


@pytest.mark.parametrize("lowest_rating", [0, 1])
def test_rating_as_outcome_with_unlisted_label_value_raises_error(project, lowest_rating):
    content = build_value_csv([lowest_rating, 4, 5])
    with pytest.raises(UsageError, match=r"'rating'.*source\.columns\.rating"):
        ingest_file(project, content, columns={"outcome": "rating"}, outcomes={"positive": [4, 5]})


def test_rating_as_outcome_with_listed_zero_refuses_pair(project):
    outcomes = {"positive": [9, 10], "negative": [0]}
    result = ingest_file(project, build_value_csv([0, 9, 10]), columns={"outcome": "rating"}, outcomes=outcomes)
    assert result.tables["refusals"]["offer_id"].to_list() == ["offer-0"]


@pytest.mark.parametrize(("column", "columns"), [("Qty", {}), ("Menge", {"quantity": "Menge"})])
def test_negative_quantity_is_counted_as_return(project, column, columns):
    result = ingest_file(project, build_value_csv([2, "", -1, "(3)", "1-"], column), columns=columns)
    assert result.profile.row_counts == {RowReason.USED: 2, RowReason.RETURN: 3}


def replace_customers(customer_id, interval):
    return {"customer_id": pl.when(ROW_INDEX % interval == 0).then(pl.lit(customer_id)).otherwise("customer_id")}


@pytest.mark.parametrize("placeholder", ["0", "-1", "Guest", "00000000-0000-0000-0000-000000000000", "till-seven"])
def test_placeholder_id_raises_error_without_id(project, placeholder):
    with pytest.raises(UsageError, match=r"'customer_id'.*source\.anonymous_ids") as error:
        ingest_columns(project, replace_customers(placeholder, 4))
    assert not re.search(rf"(?<![\w-]){placeholder}(?![\w%])", str(error.value))


def test_zero_id_with_ordinary_activity_is_a_customer(project):
    assert "0" in ingest_columns(project, replace_customers("0", 100)).customer_ids


def test_anonymous_ids_are_counted_and_in_no_table(project):
    result = ingest_columns(project, replace_customers("0", 4), anonymous_ids=[0])
    assert result.profile.row_counts[RowReason.ANONYMOUS_CUSTOMER] == ROW_COUNT / 4
    assert "0" not in result.customer_ids
    assert result.tables["rejected_rows"].is_empty()


def test_filter_on_first_order_line_applies_to_whole_order(project):
    rows = ["a,1,2025-01-01,", "a,2,2025-01-01,paid", "a,3,2025-01-01,", "b,1,2025-01-01,void", "b,2,2025-01-01,"]
    result = ingest_file(project, build_csv(*rows, header=f"{CSV_HEADER},status"), filter={"status": ["paid"]})
    assert result.profile.row_counts == {RowReason.USED: 3, RowReason.FILTERED_OUT: 2}
    assert result.customer_ids == ["a"]
    (warning,) = result.summary.warnings
    assert warning.startswith("3 row(s) with an empty cell in 'status'")


@pytest.mark.parametrize(
    ("value", "second_date"), [("paid", "2025-01-02"), ("1", "2025-01-01"), ("clicked", "2025-01-01")]
)
def test_filter_on_other_empty_cell_drops_row_and_warns(project, value, second_date):
    content = build_csv(f"a,1,2025-01-01,{value}", f"a,2,{second_date},", header=f"{CSV_HEADER},status")
    result = ingest_file(project, content, filter={"status": [value]})
    (warning,) = result.summary.warnings
    assert result.profile.row_counts == {RowReason.USED: 1, RowReason.FILTERED_OUT: 1}
    assert "'status'" in warning


@pytest.mark.parametrize("names", [("view_item", "purchase"), ("Product Viewed", "Order Completed"), ("cart", "buy")])
def test_standard_event_names_need_no_config(project, names):
    result = ingest_file(project, build_value_csv([*names, "remove_from_cart"], column="event"))
    assert result.profile.row_counts == {RowReason.USED: 2, RowReason.IGNORED_OUTCOME: 1}


def test_cart_and_checkout_are_intent_but_view_and_purchase_are_not(project):
    result = ingest_file(project, build_value_csv(["view_item", "Product Added", "begin_checkout", "buy"], "event"))
    assert result.tables["interactions"]["is_intent"].to_list() == [False, True, True, False]
