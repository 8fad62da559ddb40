"""The lines that a finished run prints."""

from ncf_pipeline.partitions import get_latest_completed_partition
from ncf_pipeline.report.summary import build_summary_rows
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.options import RunOptions
from ncf_pipeline.steps.results import PublicationResult, StepResults


def format_run_summary(
    context: RunContext, options: RunOptions, results: StepResults, publication: PublicationResult
) -> list[str]:
    """Return the run's outcome in one line, followed by one labelled line for each detail."""
    new_version = publication.new_version
    rows = build_summary_rows(context.store.open_version(new_version).manifest) if new_version else []
    rows += [("warning", warning) for warning in results.warnings]
    if options.is_default_date and (age_warning := _describe_data_age(context)):
        rows.append(("warning", age_warning))
    if publication.were_lists_refreshed:
        rows.append(("lists", "The eligibility rules changed, so the champion's lists were refreshed."))
    if new_version:
        rows.append(("report", str(context.store.get_report_path(new_version))))
    return [_describe_outcome(context, options, results, publication), *(f"  {label:<9}{text}" for label, text in rows)]


def _describe_data_age(context: RunContext) -> str | None:
    last_day = context.partition.last_day
    age_days = (get_latest_completed_partition(context.config.schedule).last_day - last_day).days
    if age_days <= 0:
        return None
    return f"There is no event after {last_day}, so the data is {age_days:,} day(s) behind. Eligibility is as of today."


def _describe_outcome(
    context: RunContext, options: RunOptions, results: StepResults, publication: PublicationResult
) -> str:
    champion_status = (
        f"The champion is still {publication.champion}." if publication.champion else "There is no champion."
    )
    if results.skip:
        return f"No new version for {context.partition.last_day}: {results.skip.reason}."
    if results.rejection:
        repetition = "" if publication.new_version else ", as before"
        return f"Rejected {results.version}{repetition}: {results.rejection.reason}. {champion_status}"
    if not options.publish:
        promotion = f"`ncf promote {results.version}` makes it live"
        return f"Built {results.version} as a challenger; {promotion}. {champion_status}"
    if publication.champion == results.version:
        return f"Published {results.version} as the champion."
    return f"Built {results.version}, a backfill. {champion_status}"
