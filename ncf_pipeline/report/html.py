"""A version's report: one self-contained HTML page, which needs no network and contains no customer id."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import duckdb
import jinja2

from ncf_pipeline.database import OFFLINE_SETTINGS, Connection, fetch_arrow_table
from ncf_pipeline.model.evaluation.metric_names import (
    COVERAGE,
    HIT_RATE,
    LOG_LOSS,
    NDCG,
    RECALL,
)
from ncf_pipeline.report import plots
from ncf_pipeline.report.summary import build_summary_rows
from ncf_pipeline.store.filesystem import write_atomically
from ncf_pipeline.store.manifest import Manifest
from ncf_pipeline.store.model_store import ModelStore

RANKING_METRICS = [NDCG, RECALL, HIT_RATE]
LABELLED_METRICS = [LOG_LOSS, NDCG]


@dataclass(frozen=True)
class Report:
    path: Path
    figures: dict[str, str | None]  # data URIs by name; None where there is nothing to plot


def write_report(store: ModelStore, version_name: str | None) -> Report:
    """Write the report of `version_name`, or of the champion."""
    version = store.get_version(version_name)
    with duckdb.connect(store.warehouse_path, read_only=True, config=OFFLINE_SETTINGS) as connection:
        figures = _render_figures(connection, version.manifest)
        most_recommended = fetch_arrow_table(
            connection, "report/get_most_recommended", version=version.name
        ).to_pylist()
    template_text = (files(__package__) / "report.html").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template_text)
        .render(
            record=store.load_registry().get_version(version.name),
            manifest=version.manifest,
            summary_rows=build_summary_rows(version.manifest),
            figures=figures,
            most_recommended=most_recommended,
        )
    )
    path = store.get_report_path(version.name)
    path.parent.mkdir(exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return Report(path, figures)


def _render_figures(connection: Connection, manifest: Manifest) -> dict[str, str | None]:
    evaluation = manifest.evaluation
    metrics = evaluation.metrics if evaluation else ()
    calibration_curve = evaluation.calibration_curve if evaluation else ()
    primary_metric = evaluation.primary_metric if evaluation and evaluation.primary_metric else NDCG
    metric_names = RANKING_METRICS if primary_metric == NDCG else [primary_metric, *LABELLED_METRICS]

    def fetch_rows(sql_name: str, **parameters: str) -> plots.Rows:
        return fetch_arrow_table(connection, sql_name, version=manifest.inputs.version, **parameters).to_pylist()

    metric_history = fetch_rows("report/get_metric_history", primary_metric=primary_metric)
    return {
        "lift": plots.render_data_uri(plots.plot_metric_comparison, metrics, metric_names),
        "training": plots.render_data_uri(plots.plot_training_curves, fetch_rows("report/get_embedding_health")),
        "calibration": plots.render_data_uri(plots.plot_calibration, calibration_curve),
        "versions": plots.render_data_uri(plots.plot_version_history, metric_history),
        "embeddings": plots.render_data_uri(plots.plot_offer_embeddings, fetch_rows("report/get_offer_embeddings")),
        "coverage": plots.render_data_uri(plots.plot_metric_comparison, metrics, [COVERAGE]),
    }
