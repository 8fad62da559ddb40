"""The report's figures. Each `plot_` function returns None if it has nothing to show."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ncf_pipeline.model.evaluation.metric_names import ABLATION_RANKER, LOG_LOSS, MODEL_RANKER
from ncf_pipeline.store.manifest import EvaluationKind, MetricRecord

Rows = list[dict[str, Any]]

MODEL_COLOR = "#1f6fb2"
BASELINE_COLOR = "#9aa5ad"
COLORS_BY_RANKER = {MODEL_RANKER: MODEL_COLOR, ABLATION_RANKER: "#a9cbe8"}
UNGROUPED_COLOR = "#c5ccd1"
FIGURE_WIDTH_INCHES = 9
MAX_COLOR_GROUP_COUNT = 8
MAX_LABEL_LENGTH = 24
STYLE: Any = {
    "text.parse_math": False,  # Labels are users' text, and must not be parsed as mathtext.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
}


def render_data_uri(plot: Callable[..., Figure | None], *arguments: Any) -> str | None:
    """Return the figure of `plot(*arguments)` as a PNG data URI."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The default font lacks some scripts.
        figure = plot(*arguments)
        if not figure:
            return None
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def plot_metric_comparison(metrics: Sequence[MetricRecord], metric_names: list[str]) -> Figure | None:
    holdout_metrics = [record for record in metrics if record.evaluation is EvaluationKind.HOLDOUT]
    measured_names = [name for name in metric_names if any(record.metric == name for record in holdout_metrics)]
    if not measured_names:
        return None
    figure, subplots = _create_subplots(len(measured_names), height=2.6, left_margin=0.16)
    rankers = list(dict.fromkeys(record.ranker for record in holdout_metrics))[::-1]
    for name, axes in zip(measured_names, subplots, strict=True):
        for record in holdout_metrics:
            if record.metric != name:
                continue
            position = rankers.index(record.ranker)
            axes.barh(position, record.value, color=COLORS_BY_RANKER.get(record.ranker, BASELINE_COLOR), height=0.65)
            if record.ci_low is not None and record.ci_high is not None:
                axes.plot([record.ci_low, record.ci_high], [position, position], color="black", linewidth=1.2)
        axes.set_yticks(range(len(rankers)), rankers if axes is subplots[0] else [""] * len(rankers))
        axes.set_ylim(-0.6, len(rankers) - 0.4)
        axes.set_title(f"{name} (lower is better)" if name == LOG_LOSS else name)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def plot_training_curves(health_rows: Rows) -> Figure | None:
    if not health_rows:
        return None
    figure, (loss_axes, variance_axes, rank_axes) = _create_subplots(3, left_margin=0.07)
    customer_rows = [row for row in health_rows if row["table_name"] == "customer_embeddings"]
    offer_rows = [row for row in health_rows if row["table_name"] == "offer_embeddings"]
    _plot_by_epoch(loss_axes, "loss", {"loss": customer_rows})  # Both tables' rows have the same loss.
    for axes, column in ((variance_axes, "variance"), (rank_axes, "effective_rank")):
        _plot_by_epoch(axes, column, {"customers": customer_rows, "offers": offer_rows})
        _start_y_axis_at_zero(axes, headroom=1.15)
    variance_axes.legend(frameon=False)
    return figure


def plot_calibration(curve: Sequence[tuple[float, float]]) -> Figure | None:
    if not curve:
        return None
    figure, (axes,) = _create_subplots(1, height=3)
    predicted_rates, observed_rates = np.array(curve).T
    axis_limit = 1.05 * max(predicted_rates.max(), observed_rates.max())
    axes.plot([0, axis_limit], [0, axis_limit], color=BASELINE_COLOR, linestyle="--", label="perfect calibration")
    axes.plot(predicted_rates, observed_rates, marker="o", color=MODEL_COLOR, label="this version")
    axes.set(xlabel="mean score, by decile", ylabel="observed response rate")
    axes.legend(frameon=False)
    return figure


def plot_version_history(history_rows: Rows) -> Figure | None:
    versions = list(dict.fromkeys(row["version"] for row in history_rows))
    if len(versions) < 2:
        return None
    figure, subplots = _create_subplots(2, height=3, left_margin=0.07)
    for panel, axes in zip(("quality", "drift"), subplots, strict=True):
        for name in dict.fromkeys(row["name"] for row in history_rows if row["panel"] == panel):
            rows = [row for row in history_rows if row["name"] == name]
            positions = [versions.index(row["version"]) for row in rows]
            axes.plot(positions, [row["value"] for row in rows], marker=".", label=name)
        # Labels for more than the first and the last version would overlap.
        axes.set_xticks([0, len(versions) - 1], [versions[0], versions[-1]])
        margin = 0.12 * len(versions)
        axes.set(title=panel, xlim=(-margin, len(versions) - 1 + margin))
        _start_y_axis_at_zero(axes, headroom=1.35)
        if axes.lines:
            axes.legend(frameon=False, ncols=2, fontsize=8, loc="upper center")
    return figure


def plot_offer_embeddings(offer_rows: Rows) -> Figure | None:
    if len(offer_rows) < 3 or len(offer_rows[0]["embedding"]) < 2:
        return None
    points = _project_to_two_dimensions(np.array([row["embedding"] for row in offer_rows]))
    figure, (axes,) = _create_subplots(1, height=5, left_margin=0.02)
    groups = _choose_color_groups([row["attributes"] or [] for row in offer_rows])
    marker_size = 10 if len(offer_rows) > 200 else 30

    def scatter_group(group: str | None, **style: Any) -> None:
        x, y = points[[offer_group == group for offer_group in groups]].T
        axes.scatter(x, y, s=marker_size, linewidths=0, **style)

    scatter_group(None, color=UNGROUPED_COLOR)
    named_groups = [group for group, _ in Counter(groups).most_common() if group]
    for group in named_groups:
        _, _, value = group.partition("=")
        # Matplotlib omits a label that starts with an underscore.
        scatter_group(group, label=value[:MAX_LABEL_LENGTH].lstrip("_"))
    axes.set(xticks=[], yticks=[], position=(0.02, 0.03, 0.76, 0.94))
    if named_groups:
        column, _, _ = named_groups[0].partition("=")
        title = column[:MAX_LABEL_LENGTH]
        axes.legend(title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), markerscale=2, fontsize=8)
    return figure


def _create_subplots(count: int, height: float = 2.7, left_margin: float = 0.09) -> tuple[Figure, list[Axes]]:
    figure = Figure((FIGURE_WIDTH_INCHES, height), dpi=100)
    margins = {"left": left_margin, "right": 0.97, "top": 1 - 0.3 / height, "bottom": 0.55 / height, "wspace": 0.36}
    (subplots,) = figure.subplots(1, count, squeeze=False, gridspec_kw=margins)
    return figure, list(subplots)


def _plot_by_epoch(axes: Axes, column: str, rows_by_label: dict[str, Rows]) -> None:
    for label, rows in rows_by_label.items():
        axes.plot([row["epoch"] for row in rows], [row[column] for row in rows], marker=".", label=label)
    axes.set(title=column.replace("_", " "), xlabel="epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _start_y_axis_at_zero(axes: Axes, headroom: float) -> None:
    _, upper_limit = axes.get_ylim()
    axes.set_ylim(0, headroom * upper_limit)


def _project_to_two_dimensions(vectors: np.ndarray) -> np.ndarray:
    """Return the first two principal components of the normalized `vectors`."""
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    centered = unit_vectors - unit_vectors.mean(0)
    eigenvectors = np.linalg.eigh(centered.T @ centered).eigenvectors
    return centered @ eigenvectors[:, [-1, -2]]


def _choose_color_groups(attribute_lists: list[list[str]]) -> list[str | None]:
    """Return each offer's "column=value", in the column whose most common values divide the offers most evenly."""
    counts = Counter(attribute for attributes in attribute_lists for attribute in attributes)
    attributes_by_column: dict[str, list[str]] = {}
    for attribute, _ in counts.most_common():
        column, _, _ = attribute.partition("=")
        attributes_by_column.setdefault(column, []).append(attribute)
    candidates = [attributes[:MAX_COLOR_GROUP_COUNT] for attributes in attributes_by_column.values()]
    groups = max(
        candidates, key=lambda attributes: sum(counts[attribute] ** 0.5 for attribute in attributes), default=[]
    )
    return [next((group for group in groups if group in attributes), None) for attributes in attribute_lists]
