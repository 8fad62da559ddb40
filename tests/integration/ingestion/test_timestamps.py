"""Timestamp formats, the order of day and month, and time zones."""

import pyarrow.parquet as pq
import pytest

from ncf_pipeline.errors import UsageError
from tests.helpers.data import build_events, parse_utc
from tests.helpers.ingestion import build_csv, ingest_file, ingest_source

AMBIGUOUS_DATE_CSV = build_csv("a,1,03/04/2025")


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-14T15:09:00Z",
        "2025-03-14 16:09:00 +01:00",
        "2025-03-14 15:09",
        "2025-03-14 15:09:00 +0000 UTC",
        "2025-03-14 08:09:00.000123456 -0700 MST m=+0.000012345",
        "2025-03-14 20:54:00 +0545 +0545",
        "2025/03/14 15:09:00",
        "14/03/2025 15:09",
        "3/14/2025 3:09 PM",
        "14.03.2025 15:09:00",
        "3/14/25 15:09",
        "14-Mar-25 15:09",
        "March 14th, 2025 3:09pm",
        "Fri, 14 Mar 2025 15:09:00 GMT",
        "20250314150900",
        "20250314T150900Z",
        "1741964940",
        "1741964940000",
        "1741964940.0",
        "45730.63125",
    ],
)
def test_timestamp_in_common_format_is_parsed(project, text):
    result = ingest_file(project, build_csv(f'a,1,"{text}"'))
    assert result.epoch_seconds == [parse_utc("2025-03-14T15:09").timestamp()]


@pytest.mark.parametrize(
    "dates",
    [
        pytest.param(["03/04/2025", "05/06/2025"], id="either order"),
        pytest.param(["13/04/2025", "05/16/2025"], id="both orders"),
        pytest.param(["25-04-03"], id="possibly year first"),
    ],
)
def test_date_order_when_ambiguous_raises_error_naming_time_format(project, dates):
    with pytest.raises(UsageError, match=r"source\.time_format"):
        ingest_file(project, build_csv(*(f"a,1,{text}" for text in dates)))


def test_time_format_day_first_resolves_ambiguous_date(project):
    result = ingest_file(project, AMBIGUOUS_DATE_CSV, time_format="day-first")
    assert result.epoch_seconds == [parse_utc("2025-04-03").timestamp()]


def test_time_format_pattern_with_timezone_resolves_ambiguous_date(project):
    result = ingest_file(project, AMBIGUOUS_DATE_CSV, time_format="%m/%d/%Y", timezone="Asia/Tokyo")
    assert result.epoch_seconds == [parse_utc("2025-03-03T15:00").timestamp()]


def test_parquet_int96_timestamp_in_other_schedule_timezone_is_utc(project):
    table = build_events(("a", "x", "2025-06-01T23:30:00")).to_arrow()
    path = project.directory / "history.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    project.update_config(schedule={"timezone": "Asia/Tokyo"})
    assert ingest_source(project).epoch_seconds == [parse_utc("2025-06-01T23:30").timestamp()]


@pytest.mark.parametrize("host_timezone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_timestamps_in_any_host_timezone_have_the_same_dates(project, host_timezone, monkeypatch):
    path = project.directory / "history.csv"
    path.write_text(build_csv("a,1,2025-06-01T23:30:00Z", "b,2,2025-06-02T01:30:00+02:00", "c,2,2025-06-01 23:30:00"))
    project.config_path.unlink()
    monkeypatch.setenv("TZ", host_timezone)
    stdout, _ = project.start_process("init", path).communicate()
    assert "2025-06-01 to 2025-06-01" in stdout
