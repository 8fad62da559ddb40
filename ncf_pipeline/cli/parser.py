"""The commands and their options. This module imports only the standard library, so that `ncf --help` is fast."""

import argparse
from datetime import date
from enum import StrEnum
from pathlib import Path

# argparse has no public name for the result of `add_subparsers`.
type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

DESCRIPTION = "From an interaction history to versioned embeddings and offer scores."
EXIT_CODE_HELP = (
    "Exit status: 0 success, or nothing to do; 1 failure or rejected version; 2 invalid arguments or config."
)
CONFIG_HELP = "default: $NCF_CONFIG, or ./ncf.toml, or else the embedded demo"
VERSION_HELP = "default: the champion"
DEFAULT_UI_PORT = 3000
MAX_PORT = 65535


class Command(StrEnum):
    """The commands. Each has its options in `build_parser`, and its handler in `main._import_handler`."""

    INIT = "init"
    RUN = "run"
    UI = "ui"
    SQL = "sql"
    VERSIONS = "versions"
    SCORE = "score"
    EXPLAIN = "explain"
    REPORT = "report"
    PROMOTE = "promote"
    ROLLBACK = "rollback"
    FORGET = "forget"
    EXPORT = "export"


def parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a date such as 2026-03-09, got {text!r}") from None


def parse_port(text: str) -> int:
    error = argparse.ArgumentTypeError(f"must be an integer from 1 to {MAX_PORT}, got {text!r}")
    try:
        port = int(text)
    except ValueError:
        raise error from None
    if not 1 <= port <= MAX_PORT:
        raise error
    return port


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result has the selected `Command` in `command`."""
    parser = argparse.ArgumentParser("ncf", description=DESCRIPTION, epilog=EXIT_CODE_HELP)
    parser.add_argument("--config", metavar="FILE", help=CONFIG_HELP)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _add_pipeline_commands(subparsers)
    _add_query_commands(subparsers)
    _add_version_commands(subparsers)
    return parser


def add_command(subparsers: Subparsers, command: Command, summary: str) -> argparse.ArgumentParser:
    """Add `command` with its one-line `summary`, and return its parser."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = subparsers.add_parser(command.value, help=summary, description=description)
    # SUPPRESS keeps the value of a --config that precedes the command.
    parser.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help=CONFIG_HELP)
    parser.set_defaults(command=command)
    return parser


def _add_pipeline_commands(subparsers: Subparsers) -> None:
    init = add_command(subparsers, Command.INIT, "profile a source, and write a commented ncf.toml")
    init.add_argument("source", help="a file, glob or directory; postgresql://...; s3://...")
    init.add_argument("--table", help="the table or sheet, if it is not interaction_history")
    init.add_argument("--offers", metavar="CATALOGUE", help="the offer catalogue, to profile it too")
    init.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the history's column for a role, such as customer_id=Kundennr; may be repeated",
    )
    init.add_argument("--encoding", default="utf-8", help="the encoding of a text file, such as cp1252 or utf-16")

    run = add_command(subparsers, Command.RUN, "build and publish a version")
    run.add_argument(
        "--date", type=parse_date, metavar="DAY", help="default: the latest completed partition with events"
    )
    run.add_argument(
        "--to", type=parse_date, metavar="DAY", help="run every partition from --date to this day, oldest first"
    )
    run.add_argument("--accept-rewrite", action="store_true", help="accept changed past events, and retrain in full")
    run.add_argument(
        "--accept-check",
        action="append",
        default=[],
        metavar="NAME",
        help="accept the failure of this check; repeatable",
    )
    run.add_argument(
        "--no-publish", action="store_true", help="build a challenger that goes live only with `ncf promote`"
    )

    add_command(subparsers, Command.EXPORT, "bring every configured export up to the store's revision")

    ui = add_command(subparsers, Command.UI, "start Dagster's UI and daemon, on loopback")
    ui.add_argument("--port", type=parse_port, default=DEFAULT_UI_PORT)


def _add_query_commands(subparsers: Subparsers) -> None:
    sql = add_command(subparsers, Command.SQL, "query the published tables, read-only")
    sql.add_argument("query", help="a SELECT statement, or - to read it from standard input")
    sql.add_argument(
        "--format", choices=("table", "csv", "json", "parquet"), help="default: table, or the extension of --out"
    )
    sql.add_argument("--out", type=Path, metavar="FILE", help="write to this .csv, .parquet or .json file")

    add_command(subparsers, Command.VERSIONS, "list the versions, their status and their primary metric")

    score = add_command(subparsers, Command.SCORE, "score any pairs of customer_id and offer_id")
    score.add_argument("pairs", help="a CSV, Parquet, JSON or Excel file")
    score.add_argument("--out", type=Path, metavar="FILE", required=True, help="a .csv, .parquet or .json file")
    score.add_argument("--version", help=VERSION_HELP)

    explain = add_command(subparsers, Command.EXPLAIN, "explain the score of one pair")
    explain.add_argument("customer")
    explain.add_argument("offer")
    explain.add_argument("--version", help=VERSION_HELP)
    explain.add_argument("--format", choices=("table", "json"), default="table")


def _add_version_commands(subparsers: Subparsers) -> None:
    report = add_command(subparsers, Command.REPORT, "open a version's report in the browser")
    report.add_argument("version_name", nargs="?", metavar="VERSION", help="default: the champion, or else the latest")
    report.add_argument("--version", help="the same as VERSION")

    promote = add_command(subparsers, Command.PROMOTE, "make a version the champion")
    promote.add_argument("version")

    add_command(subparsers, Command.ROLLBACK, "restore the previous champion")

    forget = add_command(subparsers, Command.FORGET, "erase customers from the store, its exports and later runs")
    forget.add_argument("customers", nargs="+", metavar="CUSTOMER")
