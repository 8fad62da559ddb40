"""`ncf init`: profile a source, list the settings that the user must decide, and write a commented config."""

import glob
import os
from argparse import Namespace
from pathlib import Path

from ncf_pipeline.cli.console import print_status
from ncf_pipeline.cli.initialization.description import print_profile
from ncf_pipeline.cli.initialization.source_profile import DEFAULT_ATTRIBUTION_DAYS, SourceProfile, inspect_source
from ncf_pipeline.cli.initialization.template import ConfigTemplate
from ncf_pipeline.config.loading import resolve_uri
from ncf_pipeline.config.schema import CatalogConfig, ColumnMapping, SourceConfig
from ncf_pipeline.errors import UsageError
from ncf_pipeline.ingestion.column_mapping import ID_ROLES
from ncf_pipeline.ingestion.extraction import build_history_spec
from ncf_pipeline.ingestion.inference.questions import Question
from ncf_pipeline.uris import redact_uri

PASSWORD_QUESTION = Question(
    "The password was omitted; set PGPASSWORD or the AWS keys, or write ${NAME} into source.uri."
)


def create_config(arguments: Namespace) -> None:
    config_path = Path(arguments.config or "ncf.toml")
    if config_path.exists():
        raise UsageError(
            f"{config_path} exists, and is never overwritten; move it, or name another file with --config."
        )
    template = ConfigTemplate()
    uri = _resolve_argument(arguments.source)
    template.set_value("source.uri", _get_config_uri(arguments.source, uri, config_path))
    catalog = None
    if arguments.offers is not None:
        catalog = CatalogConfig(_resolve_argument(arguments.offers))
        template.set_value("source.offers.uri", _get_config_uri(arguments.offers, catalog.uri, config_path))
    if arguments.table:
        template.set_value("source.table", arguments.table)
    template.set_value("source.encoding", arguments.encoding, is_enabled=arguments.encoding != "utf-8")
    columns_by_role = dict(map(_parse_column_argument, arguments.column))
    for role, column_name in columns_by_role.items():
        template.set_value(f"source.columns.{role}", column_name)

    columns = ColumnMapping(**columns_by_role)
    source = SourceConfig(uri, table=arguments.table, encoding=arguments.encoding, columns=columns, offers=catalog)
    profile, questions = inspect_source(source)
    if profile:
        print_profile(profile)
        _add_profile_settings(template, profile)
    if any(table and redact_uri(table.uri) != table.uri for table in (source, catalog)):
        questions.append(PASSWORD_QUESTION)
    for question in questions:
        note = _describe_question(question)
        print(note)
        template.add_note(note)
        for key, value in question.proposal.items():
            template.set_value(key, value, question.is_confident)
    with config_path.open("x", encoding="utf-8") as config_file:
        config_file.write(template.render_text())
    print_status(f"Wrote {config_path}. {_describe_next_step(questions)}")


def _parse_column_argument(argument: str) -> tuple[str, str]:
    role, separator, column_name = argument.partition("=")
    roles = build_history_spec(ColumnMapping()).roles
    if not separator or role not in roles or (role in ID_ROLES and not column_name):
        raise UsageError(f"--column must be ROLE=NAME, with one of the roles {', '.join(roles)}; got {argument!r}.")
    return role, column_name


def _resolve_argument(argument: str) -> str:
    """Return the absolute path or the URI of a source on the command line. A local one must exist."""
    if not argument.strip():
        raise UsageError("The source is empty; name a file, glob or directory, postgresql://… or s3://….")
    uri = resolve_uri(argument, Path.cwd())
    is_local_path = os.path.isabs(uri) and "${" not in uri
    if is_local_path and not os.path.exists(uri) and not glob.glob(os.path.expanduser(argument), recursive=True):
        raise UsageError(f"There is no file at {uri}; correct the path.")
    return uri


def _get_config_uri(source_argument: str, resolved_uri: str, config_path: Path) -> str:
    """Return the URI to write: a relative path stays relative, to the config file, and any secret is removed."""
    is_relative_path = os.path.isabs(resolved_uri) and not os.path.isabs(source_argument)
    if is_relative_path:
        return os.path.relpath(resolved_uri, config_path.absolute().parent)
    return redact_uri(resolved_uri)


def _add_profile_settings(template: ConfigTemplate, profile: SourceProfile) -> None:
    for role, (column_name, *_) in profile.schema.columns_by_role.items():
        template.set_value(f"source.columns.{role}", column_name, is_enabled=False)
    if profile.min_positive_rating is not None:
        template.set_value("source.outcomes.min_positive_rating", profile.min_positive_rating)
    if profile.time_range.earliest and profile.time_range.latest:
        template.set_value("schedule.start_date", profile.time_range.earliest.date())
    delays = profile.response_delays
    if delays and delays.suggested_attribution_days > DEFAULT_ATTRIBUTION_DAYS:
        template.set_value("source.outcomes.attribution_days", delays.suggested_attribution_days)


def _describe_question(question: Question) -> str:
    keys = ", ".join(question.proposal)
    if question.is_confident:
        return f"to review: {question.message} The proposed answer is set in {keys}."
    if question.proposal:
        return f"to decide: {question.message} A possible answer is commented out in {keys}."
    return f"to decide: {question.message}"


def _describe_next_step(questions: list[Question]) -> str:
    if not questions:
        return "Next: `ncf run`."
    action = "Review" if all(question.is_confident for question in questions) else "Resolve"
    return f"{action} the items above in it, then use `ncf run`."
