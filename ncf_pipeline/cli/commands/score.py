"""`ncf score` and `ncf explain`.

Imports dominate the run time of both, so each function imports the libraries that it needs.
"""

import json
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ncf_pipeline.cli.console import load_cli_config, open_store, print_status
from ncf_pipeline.config.loading import resolve_uri
from ncf_pipeline.config.schema import PipelineConfig, TableSourceConfig
from ncf_pipeline.database import Connection, connect_duckdb, fetch_arrow_table
from ncf_pipeline.errors import PipelineError
from ncf_pipeline.export.files import RESULT_TABLE, export_result, get_output_format, validate_output_path
from ncf_pipeline.ids import normalize_id
from ncf_pipeline.store.artifacts import PAIRS_FILE, SCORER_FILE

if TYPE_CHECKING:
    import pyarrow as pa

    from ncf_pipeline.serving.api import Model
    from ncf_pipeline.serving.explanations import Explanation

# The large files of a version that each command reads.
SCORE_FILES = (SCORER_FILE,)
EXPLAIN_FILES = (SCORER_FILE, PAIRS_FILE)
MAX_DISPLAYED_SHAP_VALUES = 10


def score_pairs(arguments: Namespace) -> None:
    """Write one row for each row of the pairs file, in the same order."""
    config = load_cli_config(arguments)
    validate_output_path(arguments.out, config, input_paths=[arguments.pairs])
    output_format = get_output_format(arguments.out)
    model = load_model(config, arguments.version, SCORE_FILES)
    with TemporaryDirectory() as temporary_directory, connect_duckdb(Path(temporary_directory)) as connection:
        pairs = _load_pairs(connection, arguments.pairs, config, Path(temporary_directory))
        scores = model.score(pairs["customer_id"], pairs["offer_id"])
        scores = _clear_invalid_scores(scores, pairs["is_valid"])
        connection.register(RESULT_TABLE, scores)
        export_result(connection, output_format, arguments.out, Path(temporary_directory))
    print_status(f"Wrote {len(scores):,} scores from {model.version} to {arguments.out}.")
    if invalid_row_count := scores["score"].null_count:
        print_status(f"The score is empty in {invalid_row_count:,} row(s) with a missing id or too many cells.")


def explain_pair(arguments: Namespace) -> None:
    model = load_model(load_cli_config(arguments), arguments.version, EXPLAIN_FILES)
    explanation = model.explain(normalize_id(arguments.customer), normalize_id(arguments.offer))
    if arguments.format == "json":
        print(json.dumps(asdict(explanation), indent=1, ensure_ascii=False))
    else:
        _print_explanation(explanation)


def load_model(config: PipelineConfig, version_name: str | None, file_names: tuple[str, ...]) -> Model:
    """Load the version `version_name`, or else the champion.

    The checksums of `file_names` are verified on another thread while PyTorch is imported.
    """
    store = open_store(config)
    version = store.get_version(version_name)
    with ThreadPoolExecutor(max_workers=1) as executor:
        verifications = [
            executor.submit(version.get_verified_path, name) for name in file_names if version.has_file(name)
        ]
        from ncf_pipeline.serving.api import Model

        for verification in verifications:
            verification.result()
    return Model(store, version)


def _load_pairs(connection: Connection, uri: str, config: PipelineConfig, temporary_directory: Path) -> pa.Table:
    """Return `customer_id`, `offer_id` and `is_valid` of each data row of the source at `uri`."""
    from ncf_pipeline.ingestion.column_mapping import ID_ROLES, TableSpec, select_id_columns
    from ncf_pipeline.ingestion.loader import ReadOptions, load_source_table
    from ncf_pipeline.ingestion.readers.base import ReadContext

    source = TableSourceConfig(resolve_uri(uri, Path.cwd()))
    table_spec = TableSpec("pairs", ID_ROLES, preferred_columns=select_id_columns(config.source.columns))
    context = ReadContext(connection, source, table_spec, temporary_directory)
    schema = load_source_table(context, "raw_pairs", ReadOptions(default_timezone="UTC"))
    if not schema.columns_by_role:
        raise PipelineError(f"{uri} is empty; it needs the columns customer_id and offer_id.")
    return fetch_arrow_table(connection, "scoring/select_input_pairs")


def _clear_invalid_scores(scores: pa.Table, is_valid: pa.ChunkedArray) -> pa.Table:
    """Set `score` and `source` to null in the rows where `is_valid` is false."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for name in ("score", "source"):
        values = pc.if_else(is_valid, scores[name], pa.scalar(None, scores[name].type))
        scores = scores.set_column(scores.schema.get_field_index(name), name, values)
    return scores


def _print_explanation(explanation: Explanation) -> None:
    print(f"score {explanation.score:.4f} ({explanation.source}, version {explanation.version})\n")
    print("\n".join(f"- {reason}" for reason in explanation.reasons))

    shap_values = explanation.shap_values
    features = sorted(shap_values, key=lambda feature: abs(shap_values[feature]), reverse=True)
    displayed_features = [feature for feature in features[:MAX_DISPLAYED_SHAP_VALUES] if shap_values[feature] != 0]
    other_features = features[len(displayed_features) :]
    print("\nSHAP values, in logits")
    _print_contribution("base value", explanation.base_value)
    for feature in displayed_features:
        _print_contribution(feature, shap_values[feature])
    _print_contribution(f"{len(other_features)} others", sum(shap_values[feature] for feature in other_features))
    _print_contribution("logit", explanation.logit)


def _print_contribution(label: str, value: float) -> None:
    print(f"  {label:<16}{value:+8.3f}")
