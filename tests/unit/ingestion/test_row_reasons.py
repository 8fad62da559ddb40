"""The enums whose values the SQL files repeat as literals."""

import re
from importlib.resources import files

from ncf_pipeline.database import load_sql
from ncf_pipeline.ingestion.extraction import ROW_ERROR_DESCRIPTIONS
from ncf_pipeline.ingestion.outcomes import OutcomeType
from ncf_pipeline.ingestion.row_reasons import RowReason

SQL_DIRECTORIES = ("ingestion", "cleaning", "validation", "scoring")
# Comments and quoted identifiers are matched too, so that an apostrophe in one does not start a literal.
TOKEN_PATTERN = re.compile(r"""--[^\n]*|"[^"]*"|'((?:[^']|'')*)'""")
# The files in `SQL_DIRECTORIES` contain no lowercase phrase other than the row reasons.
PHRASE_PATTERN = re.compile(r"[a-z][a-z-]*( [A-Za-z-]+)+")


def find_literals(sql):
    return [literal for literal in TOKEN_PATTERN.findall(sql) if literal]


def list_all_literals():
    sql_files = [path for name in SQL_DIRECTORIES for path in (files("ncf_pipeline.sql") / name).iterdir()]
    return {literal for path in sql_files for literal in find_literals(path.read_text(encoding="utf-8"))}


def test_row_reason_with_any_value_occurs_in_sql():
    assert set(RowReason) - list_all_literals() == set()


def test_sql_literal_that_is_a_phrase_is_a_row_reason():
    phrases = set(filter(PHRASE_PATTERN.fullmatch, list_all_literals()))
    assert phrases - set(RowReason) == set()


def test_outcome_type_enum_in_sql_matches_python():
    (values,) = re.findall(r"AS ENUM \((.*?)\)", load_sql("cleaning/classify_rows"))
    assert find_literals(values) == list(OutcomeType)


def test_row_error_codes_in_sql_match_descriptions():
    queries = "".join(load_sql(f"ingestion/clean_{table}") for table in ("offers", "customers", "exclusions"))
    literals = set(find_literals(queries)) - {"offer_attributes"}  # It names a table.
    error_codes = {literal for literal in literals if re.fullmatch(r"[a-z]+(_[a-z]+)+", literal)}
    assert error_codes == set(ROW_ERROR_DESCRIPTIONS)
