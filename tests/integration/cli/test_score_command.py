"""`ncf score`."""

import csv

import pytest


def test_score_with_mixed_pairs_returns_one_row_per_input_row_in_order(shared_project, tmp_path):
    published_row = shared_project.get_scores()[25]
    input_lines = [
        "A title above the header",
        "userId;itemId",
        f"unknown-customer;{published_row.offer_id}",
        f"{published_row.customer_id};{published_row.offer_id}",
        f";{published_row.offer_id}",
        f"{published_row.customer_id};unknown-offer",
        f"unknown-customer;{published_row.offer_id}",
    ]
    input_path = tmp_path / "pairs.csv"
    output_path = tmp_path / "scores.csv"
    input_path.write_text("\n".join(input_lines) + "\n")

    shared_project.run_command("score", input_path, "--out", output_path)

    rows = list(csv.DictReader(output_path.read_text().splitlines()))
    assert [row["source"] for row in rows] == ["fallback", "model", "", "fallback", "fallback"]
    assert float(rows[1]["score"]) == pytest.approx(published_row.score, rel=1e-5)


def test_score_with_input_as_output_exits_2_and_keeps_input(shared_project, tmp_path):
    csv_text = "customer_id,offer_id\na,b\n"
    input_path = tmp_path / "pairs.csv"
    input_path.write_text(csv_text)
    result = shared_project.run_command("score", input_path, "--out", input_path, expected_exit_code=2)
    assert "--out" in result.stderr
    assert input_path.read_text() == csv_text


def test_score_without_id_columns_exits_2_and_names_them(shared_project, tmp_path):
    input_path = tmp_path / "pairs.csv"
    input_path.write_text("first,second\na,b\n")
    result = shared_project.run_command("score", input_path, "--out", tmp_path / "scores.csv", expected_exit_code=2)
    assert "customer_id" in result.stderr
    assert "offer_id" in result.stderr
