"""A profile that passes every check."""

from ncf_pipeline.ingestion.profile import DataProfile, HistoryChange
from ncf_pipeline.ingestion.row_reasons import RowReason

VALID_PROFILE = DataProfile(
    row_counts={RowReason.USED: 1000},
    known_outcomes=("click",),
    daily_event_counts={},
    offer_count=2,
    engagement_count=2,
    interactions_hash="",
    history_change=HistoryChange(),
)
