"""Print the gate's tables: python -m benchmarks.gate [--movietweetings DIRECTORY] [--only NAME...]"""

import argparse
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from benchmarks.gate import histories
from benchmarks.gate.faults import FAULTS, LIVE_ACCURACY_QUERY, Fault
from benchmarks.markdown import print_table_header, print_table_row
from benchmarks.project import DEMO_DIRECTORY, BenchmarkProject
from benchmarks.public_data import load_demo_history, load_movietweetings_history

NIGHT_COUNT = 30
GENERATED_LAST_DAY = date(2025, 3, 31)
DEMO_LAST_DAY = date(2017, 12, 31)
MOVIETWEETINGS_LAST_DAY = date(2013, 8, 31)
FIRST_FAULTY_DAY = date(2025, 3, 11)
FAULTY_NIGHT_COUNT = 10
REPAIRED_NIGHT_COUNT = 3


def run_night(project: BenchmarkProject, day: date) -> bool:
    """Run the partition of `day`, and return whether its version became the champion."""
    with suppress(RuntimeError):  # A rejection has a nonzero exit code.
        project.run_command("run", "--date", day)
    champions = project.fetch_frame("SELECT version FROM model_versions WHERE status = 'champion'")
    return champions.item().startswith(day.isoformat())


def report_healthy_feed(name: str, project: BenchmarkProject, last_day: date) -> None:
    """Run one first night, which is not counted, and `NIGHT_COUNT` more."""
    days = [last_day - timedelta(days=offset) for offset in range(NIGHT_COUNT, -1, -1)]
    _, *outcomes = [run_night(project, day) for day in days]
    rejections = project.fetch_frame("SELECT version, reason FROM model_versions WHERE status = 'rejected'")
    manifests = [project.read_manifest(path.name) for path in (project.store_directory / "versions").iterdir()]
    quarantine_count = sum(bool(manifest["quarantined_days"]) for manifest in manifests)
    baseline_count = sum(bool(manifest.get("served_baseline")) for manifest in manifests)
    print_table_row(name, *map(str, (sum(outcomes), len(rejections), quarantine_count, baseline_count)))
    for version, reason in rejections.rows():
        print(f"{version}: {reason}")


def report_fault(name: str, fault: Fault, seed: int) -> None:
    """Run one healthy night, the faulty ones, and some after the feed's repair, which corrects no earlier event."""
    day_offsets = range(FAULTY_NIGHT_COUNT + REPAIRED_NIGHT_COUNT)
    days = [FIRST_FAULTY_DAY + timedelta(days=offset) for offset in day_offsets]
    history = fault.inject_fault(fault.generate_history(seed), FIRST_FAULTY_DAY, days[FAULTY_NIGHT_COUNT - 1])
    project = BenchmarkProject(history)
    run_night(project, FIRST_FAULTY_DAY - timedelta(days=1))
    healthy_accuracy = project.fetch_frame(LIVE_ACCURACY_QUERY).item()
    outcomes = []
    accuracies = []
    for day in days:
        outcomes.append(run_night(project, day))
        accuracies.append(project.fetch_frame(LIVE_ACCURACY_QUERY).item())
    faulty_outcomes = outcomes[:FAULTY_NIGHT_COUNT]
    print_table_row(
        name,
        "none" if all(faulty_outcomes) else str(faulty_outcomes.index(False) + 1),
        f"{min(accuracies) / healthy_accuracy:.1%}",
        f"{sum(outcomes[FAULTY_NIGHT_COUNT:])} of {REPAIRED_NIGHT_COUNT}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movietweetings", type=Path, help="the directory of ratings.dat")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the rows to measure")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the generated histories")
    arguments = parser.parse_args()

    def report_if_selected(name: str, history: pl.DataFrame, last_day: date, **sections: dict[str, object]) -> None:
        if not arguments.only or name in arguments.only:
            report_healthy_feed(name, BenchmarkProject(history, **sections), last_day)

    print_table_header("healthy feed", "published", "rejected", "with a quarantine", "serving a baseline")
    report_if_selected("sale week", histories.generate_sale_week(arguments.seed), GENERATED_LAST_DAY)
    report_if_selected("catalogue turnover", histories.generate_catalog_turnover(arguments.seed), GENERATED_LAST_DAY)
    report_if_selected("steady growth", histories.generate_steady_growth(arguments.seed), GENERATED_LAST_DAY)
    report_if_selected("impressions", histories.generate_impressions_and_clicks(arguments.seed), GENERATED_LAST_DAY)
    if arguments.movietweetings:
        ratings = load_movietweetings_history(arguments.movietweetings)
        report_if_selected("MovieTweetings", ratings, MOVIETWEETINGS_LAST_DAY)
    demo_sections = {
        "source": {"offers": DEMO_DIRECTORY / "offers.parquet"},
        "schedule": {"timezone": "America/New_York"},
    }
    report_if_selected("demo", load_demo_history(), DEMO_LAST_DAY, **demo_sections)

    print()
    print_table_header("fault", "first rejected night", "lowest live accuracy", "published after the repair")
    for name, fault in FAULTS.items():
        if not arguments.only or name in arguments.only:
            report_fault(name, fault, arguments.seed)


if __name__ == "__main__":
    main()
