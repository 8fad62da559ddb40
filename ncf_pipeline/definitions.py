"""The module that Dagster loads. It uses the config that `NCF_CONFIG` names, or `./ncf.toml`, or the demo's."""

from ncf_pipeline.config.loading import find_config
from ncf_pipeline.orchestration.definitions import build_definitions

defs = build_definitions(find_config())
