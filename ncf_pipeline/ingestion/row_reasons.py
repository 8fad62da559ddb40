"""The reasons under which source rows are counted."""

from enum import StrEnum


class RowReason(StrEnum):
    """Why a source row is, or is not, an interaction. Every staged row has exactly one reason.

    The values are published in `row_counts` and `rejected_rows`, so they must not change. The files in `sql/` contain
    them as literals, and a unit test checks that the two agree.
    """

    USED = "used"

    # Assigned while the source is parsed.
    WRONG_CELL_COUNT = "wrong number of cells"
    NOT_JSON_OBJECT = "not a JSON object"
    EMPTY_ROW = "empty row"
    REPEATED_HEADER = "repeated header"
    UNCLOSED_QUOTE = "unclosed quote"  # Stops the read, so it is never published.

    # Assigned while a partition is staged.
    ERASED_CUSTOMER = "erased customer"
    OTHER_TENANT = "another tenant"
    NOT_YET_RECORDED = "not yet recorded"

    # Assigned while the staged rows are cleaned.
    FILTERED_OUT = "filtered out"
    OPT_OUT_WITHOUT_OFFER = "opt-out with no offer"
    IGNORED_OUTCOME = "ignored outcome"
    EMPTY_ID = "empty id"
    ID_TOO_LONG = "id too long"
    INVALID_TIMESTAMP = "unreadable time"
    UNKNOWN_OUTCOME = "unknown outcome"
    EMPTY_OUTCOME = "empty outcome"
    ANONYMOUS_CUSTOMER = "anonymous customer"
    RETURN = "return"
    DUPLICATE = "duplicate"
    LOW_RATING = "low rating"
    BEFORE_LOOKBACK = "before the lookback"
    ATTRIBUTED_IMPRESSION = "impression that was answered"
    PENDING_IMPRESSION = "impression still waiting"
    QUARANTINED_DAY = "quarantined day"
    OVER_CUSTOMER_LIMIT = "over the customer limit"


# Rows with these reasons are written to `rejected_rows`, and count towards `validation.max_bad_share`.
INVALID_REASONS = (
    RowReason.WRONG_CELL_COUNT,
    RowReason.NOT_JSON_OBJECT,
    RowReason.EMPTY_ID,
    RowReason.ID_TOO_LONG,
    RowReason.INVALID_TIMESTAMP,
    RowReason.UNKNOWN_OUTCOME,
    RowReason.EMPTY_OUTCOME,
)
