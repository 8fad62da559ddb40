"""A company's Dagster project with two models, assembled from the examples of `docs/dagster.md`."""

import re
import shutil
from pathlib import Path

from tests.helpers.data import generate_interactions
from tests.helpers.environment import REPOSITORY_ROOT
from tests.helpers.project import CliProject

MODEL_NAMES = ("brand_a", "brand_b")
CODE_BLOCK_PATTERN = re.compile(r"```\w+\n(.*?)```", re.DOTALL)


def read_example(first_line_text: str) -> str:
    """Return the one code block of the guide whose first line contains `first_line_text`."""
    blocks = CODE_BLOCK_PATTERN.findall((REPOSITORY_ROOT / "docs/dagster.md").read_text())
    (block,) = [block for block in blocks if first_line_text in block.partition("\n")[0]]
    return block


def create_model(directory: Path, name: str) -> CliProject:
    """Return the project of `{name}.toml`, which reads the directory's history and has its own store."""
    return CliProject(directory, config_name=f"{name}.toml", store_name=f"{name}_store")


def create_host_project(directory: Path) -> dict[str, CliProject]:
    """Write the modules `company`, `definitions` and `campaign`, and return the models by name."""
    models = {name: create_model(directory, name) for name in MODEL_NAMES}
    models["brand_a"].write_history(generate_interactions())
    shutil.copyfile(REPOSITORY_ROOT / "tests/fixtures/company.py", directory / "company.py")
    for file_name in ("definitions.py", "campaign.py"):
        (directory / file_name).write_text(read_example(file_name))
    return models
