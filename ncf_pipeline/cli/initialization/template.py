"""Render the commented config that `ncf init` writes."""

import json
from dataclasses import dataclass, replace
from datetime import date

from ncf_pipeline.ingestion.inference.questions import SettingValue

HEADER = (
    "# Only source.uri is required. Relative paths are resolved from this file. docs/config.md describes every key."
)
COMMENT_COLUMN = 30


@dataclass(frozen=True)
class ConfigLine:
    """One setting. A line that is not enabled is written as a comment."""

    value: SettingValue | bool | date
    comment: str = ""
    is_enabled: bool = False


# The settings that every config shows, by dotted key.
DEFAULT_LINES = {
    "source.uri": ConfigLine(""),
    "source.table": ConfigLine("interaction_history"),
    "source.offers": ConfigLine("offers.csv", "the catalogue: offer_id, name, starts_at, ends_at, and any attributes"),
    "source.customers": ConfigLine("customers.csv", "customer_id and any attributes, for two_tower"),
    "source.exclusions": ConfigLine("opt_outs.csv", "customer_id and offer_id; an empty offer_id means every offer"),
    "source.tenant": ConfigLine(""),
    "source.encoding": ConfigLine("utf-8"),
    "source.time_format": ConfigLine("day-first", 'or "month-first", or a pattern such as "%d/%m/%Y"'),
    "source.header": ConfigLine(["customer_id", "offer_id", "occurred_at"], "for a file without a header row"),
    "source.anonymous_ids": ConfigLine([], "placeholder ids of guests"),
    "source.columns.customer_id": ConfigLine(""),
    "source.columns.offer_id": ConfigLine(""),
    "source.columns.occurred_at": ConfigLine(""),
    "source.columns.outcome": ConfigLine("", '"" declares that there is no such column'),
    "source.columns.rating": ConfigLine(""),
    "source.columns.quantity": ConfigLine("", "a negative quantity is a return"),
    "source.outcomes.positive": ConfigLine([], "each list extends the default values"),
    "source.outcomes.interest": ConfigLine(
        [], "product views and carts, which inform the model but are not its target"
    ),
    "source.outcomes.negative": ConfigLine([]),
    "source.outcomes.exposure": ConfigLine([]),
    "source.outcomes.suppress": ConfigLine(["opt_out"], "makes the customer ineligible for every offer"),
    "source.outcomes.ignore": ConfigLine([]),
    "source.outcomes.min_positive_rating": ConfigLine(4, "a lower rating is not a response"),
    "source.outcomes.attribution_days": ConfigLine(7, "the window in which a response is attributed to an impression"),
    "store.path": ConfigLine("ncf_store", is_enabled=True),
    "schedule.cadence": ConfigLine("1d", 'or "7d"', is_enabled=True),
    "schedule.timezone": ConfigLine(
        "UTC", "of partition boundaries, and of timestamps without an offset", is_enabled=True
    ),
    "schedule.start_date": ConfigLine(date(2000, 1, 1)),
    "schedule.auto_learn": ConfigLine(
        False, "true enables the schedule when `ncf ui` or the daemon starts", is_enabled=True
    ),
    "model.architecture": ConfigLine("auto", "or a name from docs/config.md, such as dot or neumf", is_enabled=True),
    "scoring.top_k": ConfigLine(20, is_enabled=True),
    "scoring.exclude_responded": ConfigLine(True, "false for products that customers buy repeatedly", is_enabled=True),
}


class ConfigTemplate:
    """The lines of a config, which start as `DEFAULT_LINES`."""

    def __init__(self) -> None:
        self._lines = dict(DEFAULT_LINES)
        self._notes: list[str] = []

    def set_value(self, key: str, value: SettingValue | date, is_enabled: bool = True) -> None:
        """Set the dotted `key`. A value that is not enabled never replaces one that is. Enabled tables are merged."""
        line = self._lines.get(key, ConfigLine(value))
        if is_enabled and line.is_enabled and isinstance(line.value, dict) and isinstance(value, dict):
            value = line.value | value
        if is_enabled or not line.is_enabled:
            self._lines[key] = replace(line, value=value, is_enabled=is_enabled)

    def add_note(self, note: str) -> None:
        """Add a comment at the top. `note` may contain line breaks and control characters from the source."""
        printable_note = "".join(character if character.isprintable() else " " for character in note)
        self._notes.append(f"# {printable_note}")

    def render_text(self) -> str:
        lines_by_section: dict[str, list[str]] = {}
        for key, line in self._lines.items():
            is_section = any(other_key.startswith(f"{key}.") for other_key in self._lines)
            if not is_section:
                section, _, name = key.rpartition(".")
                lines_by_section.setdefault(section, []).append(_render_line(name, line))
        sections = sorted(lines_by_section, key=lambda section: not section.startswith("source"))
        blocks = ["\n".join([f"[{section}]", *lines_by_section[section]]) for section in sections]
        return "\n\n".join(["\n".join([*self._notes, HEADER]), *blocks]) + "\n"


def format_toml_value(value: SettingValue | bool | date) -> str:
    """Return `value` as TOML. JSON's scalars and arrays are valid TOML once the DEL character is escaped."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, dict):
        entries = [f"{format_toml_value(key)} = {format_toml_value(item)}" for key, item in value.items()]
        return f"{{ {', '.join(entries)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _render_line(name: str, line: ConfigLine) -> str:
    text = f"{name} = {format_toml_value(line.value)}"
    if not line.is_enabled:
        text = f"# {text}"
    return f"{text:<{COMMENT_COLUMN}} # {line.comment}" if line.comment else text
