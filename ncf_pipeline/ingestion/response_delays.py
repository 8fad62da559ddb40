"""The delays from impressions to responses, and the attribution window that they suggest."""

import math
from dataclasses import dataclass

from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.partitions import MICROSECONDS_PER_DAY

# The suggested window covers this fraction of the responses.
DELAY_QUANTILE = 0.9
# An impression is a negative only once its window has closed, so the suggested window is bounded.
MAX_SUGGESTED_DAYS = 90
HISTORY_SPAN_DIVISOR = 3
# The fraction of the events at either end that the span omits, so that misdated rows do not extend it.
SPAN_QUANTILE = 0.005


@dataclass(frozen=True)
class ResponseDelays:
    """A summary of the first response after each impression.

    Attributes:
        response_count: The number of such responses. It is at least 1.
        late_response_count: The number of those that came after the attribution window.
        quantile_days: The delay within which `DELAY_QUANTILE` of them came.
        history_span_days: The time from the first event to the last, apart from `SPAN_QUANTILE` at either end.
    """

    response_count: int
    late_response_count: int
    quantile_days: float
    history_span_days: float

    @property
    def late_fraction(self) -> float:
        return self.late_response_count / self.response_count

    @property
    def suggested_attribution_days(self) -> int:
        max_days = min(MAX_SUGGESTED_DAYS, math.floor(self.history_span_days / HISTORY_SPAN_DIVISOR))
        return max(1, min(math.ceil(self.quantile_days), max_days))

    def describe_suggestion(self) -> str:
        setting = f"attribution_days = {self.suggested_attribution_days}"
        if self.suggested_attribution_days >= self.quantile_days:
            return f"{setting} covers {DELAY_QUANTILE:.0%} of them"
        return (
            f"{setting} is the longest window to use with this history, although {DELAY_QUANTILE:.0%} of them take up "
            f"to {math.ceil(self.quantile_days)} days"
        )


def measure_response_delays(
    connection: Connection, attribution_days: float, lookback_start: int | None = None
) -> ResponseDelays | None:
    """Return the delays in the `valid_events` of `connection`, or None if no dated response follows an impression.

    Args:
        connection: The connection that has `valid_events`.
        attribution_days: The window after which a response is late.
        lookback_start: The time of the first event to use, in epoch microseconds. With None, all are used.
    """
    row = execute_sql_file(
        connection,
        "validation/measure_response_delays",
        lookback_start=lookback_start,
        attribution_window=round(attribution_days * MICROSECONDS_PER_DAY),
        delay_quantile=DELAY_QUANTILE,
        span_quantile=SPAN_QUANTILE,
    ).fetchone()
    if row is None:
        return None
    response_count, late_response_count, quantile_delay, history_span = row
    return ResponseDelays(
        response_count=response_count,
        late_response_count=late_response_count,
        quantile_days=quantile_delay / MICROSECONDS_PER_DAY,
        history_span_days=history_span / MICROSECONDS_PER_DAY,
    )
