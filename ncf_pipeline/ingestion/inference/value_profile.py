"""Summaries of the columns in the table `sampled_cells`, which has a sample of the history or the whole catalogue."""

from dataclasses import dataclass
from functools import cached_property

from ncf_pipeline.database import Connection, execute_sql_file
from ncf_pipeline.ingestion.inference.vocabulary import FALSE_VALUES, TRUE_VALUES
from ncf_pipeline.ingestion.outcomes import normalize_outcome

# A scale from 0 to 100 is listed in full.
MAX_LISTED_VALUE_COUNT = 101
# A column is numeric despite a few cells such as n/a.
MIN_NUMBER_FRACTION = 0.9
MIN_REPETITION_COUNT = 5
MAX_CONFLICT_FRACTION = 0.02
# A value that is confined to fewer keys is no attribute. It is as likely an offer that nobody takes.
MIN_MINORITY_KEY_COUNT = 3
MIN_MINORITY_OFFER_FRACTION = 0.1


@dataclass(frozen=True)
class ValueCount:
    """A distinct value, the number that it spells if any, and its number of sampled rows."""

    text: str
    number: float | None
    row_count: int


@dataclass(frozen=True)
class ColumnProfile:
    """One column's sampled cells. The counts are of rows.

    Attributes:
        values: The distinct non-empty values, or none if there are more than `MAX_LISTED_VALUE_COUNT`.
        has_only_integers: Whether it has numbers, and all of them are whole.
    """

    name: str
    values: tuple[ValueCount, ...]
    empty_count: int
    filled_count: int
    number_count: int
    negative_count: int
    positive_count: int
    has_only_integers: bool

    @property
    def is_numeric(self) -> bool:
        return self.number_count >= max(1, MIN_NUMBER_FRACTION * self.filled_count)

    @cached_property
    def normalized_values(self) -> set[str]:
        return {normalize_outcome(value.text) for value in self.values}

    @cached_property
    def numbers(self) -> set[float]:
        return {value.number for value in self.values if value.number is not None}

    @property
    def is_flag(self) -> bool:
        """Whether nearly every value is true or false, and a true one occurs with a false one or with empty cells."""
        true_count = sum(value.row_count for value in self.select_values(TRUE_VALUES))
        false_count = sum(value.row_count for value in self.select_values(FALSE_VALUES))
        if not true_count or true_count + false_count < MIN_NUMBER_FRACTION * self.filled_count:
            return False
        if not self.numbers <= {-1, 0, 1}:
            return False
        return false_count > 0 or (self.empty_count > 0 and true_count == self.filled_count)

    def select_values(self, normalized_values: frozenset[str]) -> list[ValueCount]:
        return [value for value in self.values if normalize_outcome(value.text) in normalized_values]


@dataclass(frozen=True)
class Dependence:
    """How far one kind of key determines a column. The column's most frequent value is one class, and the rest another.

    Attributes:
        key_kind: "customer", "offer" or "hour" (of the week).
        repetition_count: The number of times that a key repeats its value, in the class where that is rarer.
        conflict_count: The number of times that a key has another value than its most frequent one.
        key_count: The number of keys.
        minority_key_count: The number of keys that have another value than the most frequent one.
    """

    key_kind: str
    repetition_count: int
    conflict_count: int
    key_count: int
    minority_key_count: int

    @property
    def is_functional(self) -> bool:
        min_key_count: float = MIN_MINORITY_KEY_COUNT
        if self.key_kind == "offer":
            min_key_count = max(min_key_count, MIN_MINORITY_OFFER_FRACTION * self.key_count)
        has_evidence = self.repetition_count >= MIN_REPETITION_COUNT and self.minority_key_count >= min_key_count
        return has_evidence and self.conflict_count <= MAX_CONFLICT_FRACTION * self.repetition_count


def profile_columns(connection: Connection) -> list[ColumnProfile]:
    """Return the profile of each column in `sampled_cells`, sorted by name."""
    rows = execute_sql_file(connection, "ingestion/profile_values", max_value_count=MAX_LISTED_VALUE_COUNT).fetchall()
    return [
        ColumnProfile(name, tuple(ValueCount(*value) for value in values), *counts) for name, values, *counts in rows
    ]


def is_fixed_attribute(connection: Connection, column: ColumnProfile) -> bool:
    """Return whether the customer, the offer or the hour of the week determines `column` in the history's sample."""
    rows = execute_sql_file(connection, "ingestion/measure_dependence", column=column.name).fetchall()
    return any(Dependence(*row).is_functional for row in rows)
