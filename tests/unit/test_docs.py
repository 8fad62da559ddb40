"""The reference pages, against the code that they describe."""

import re

from ncf_pipeline.config.schema import list_config_keys
from scripts.generate_table_docs import render_table_reference
from tests.helpers.environment import REPOSITORY_ROOT


def test_config_reference_mentions_every_key():
    reference = (REPOSITORY_ROOT / "docs/config.md").read_text()
    undocumented_keys = []
    for key in list_config_keys():
        *_, name = key.split(".")
        # A key appears as `name`, `section.name` or [section.name].
        if not re.search(rf"[`.\[]{name}[`\]]", reference):
            undocumented_keys.append(key)
    assert undocumented_keys == []


def test_table_reference_matches_generated_text():
    assert (REPOSITORY_ROOT / "docs/tables.md").read_text() == render_table_reference()
