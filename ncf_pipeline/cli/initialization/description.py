"""The summary of a source that `ncf init` prints."""

from ncf_pipeline.cli.initialization.source_profile import DEFAULT_ATTRIBUTION_DAYS, MAX_LISTED_VALUES, SourceProfile
from ncf_pipeline.ingestion.response_delays import ResponseDelays

LABEL_WIDTH = 10


def print_profile(profile: SourceProfile) -> None:
    role_descriptions = [f"{role} from {' or '.join(names)}" for role, names in profile.schema.columns_by_role.items()]
    descriptions_by_label = {
        "columns": "; ".join(role_descriptions),
        "not used": ", ".join(profile.schema.unused_columns),
        "rows": f"{profile.row_count:,}, of {profile.customer_count:,} customers and {profile.offer_count:,} offers",
        "dates": _describe_dates(profile),
        "outliers": profile.time_range.describe_outliers(),
        "ratings": _describe_ratings(profile.min_positive_rating),
        "outcomes": _describe_outcomes(profile),
        "delays": _describe_delays(profile.response_delays),
    }
    for label, description in descriptions_by_label.items():
        if description:
            print(f"{label:<{LABEL_WIDTH}}{description}")


def _describe_dates(profile: SourceProfile) -> str:
    time_range = profile.time_range
    if time_range.earliest and time_range.latest:
        description = f"{time_range.earliest.date()} to {time_range.latest.date()} (UTC)"
        if profile.undated_row_count:
            description += f"; {profile.undated_row_count:,} rows have none"
        return description
    if profile.row_count and "occurred_at" not in profile.schema.columns_by_role:
        return "none, so it trains as one partition, with recency and trend off"
    return ""


def _describe_outcomes(profile: SourceProfile) -> str:
    descriptions = [
        f"{outcome.value} ({profile.row_counts_by_outcome[outcome.value]:,}, {outcome.outcome_type or 'unknown'})"
        for outcome in profile.outcomes[:MAX_LISTED_VALUES]
    ]
    return ", ".join(descriptions) or "no column is mapped as the outcome"


def _describe_delays(delays: ResponseDelays | None) -> str:
    if delays is None:
        return ""
    return (
        f"{delays.late_fraction:.0%} of {delays.response_count:,} first responses after an impression took more than "
        f"{DEFAULT_ATTRIBUTION_DAYS} days; {delays.describe_suggestion()}"
    )


def _describe_ratings(min_positive_rating: float | None) -> str:
    return "" if min_positive_rating is None else f"a rating below {min_positive_rating:g} is not a response"
