"""The limit on one customer's events in a week."""

import pytest

from ncf_pipeline.ingestion.profile import DominantCustomer
from ncf_pipeline.ingestion.row_reasons import RowReason
from tests.helpers.ingestion import build_csv, ingest_file

# 100 customers with two events each.
OTHER_ROWS = [f"customer-{index // 2},offer-{index},2025-12-30 10:00:00" for index in range(200)]


@pytest.mark.parametrize(("event_count", "expected_customer"), [(50, None), (51, DominantCustomer(51, 251, 10))])
def test_customer_over_limit_retains_minimum_count(project, event_count, expected_customer):
    rows = [f"bot,offer-{index},2025-12-30 11:00:00" for index in range(event_count)]
    result = ingest_file(project, build_csv(*OTHER_ROWS, *rows))
    withheld_count = event_count - 10 if expected_customer else 0
    assert result.profile.dominant_customer == expected_customer
    assert result.profile.row_counts.get(RowReason.OVER_CUSTOMER_LIMIT, 0) == withheld_count
    assert len(result.tables["withheld_responses"]) == withheld_count
    assert len(result.tables["interactions"]) == len(OTHER_ROWS) + event_count - withheld_count
