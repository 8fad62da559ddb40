"""The columns that were detected in a source."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DetectedSchema:
    """The columns of a source or of one fragment.

    Attributes:
        columns_by_role: The columns of each role that has any. It is empty if every file of the source is empty.
        unused_columns: The columns without a role.
        has_integer_ids: Whether every id column has an integer type.
    """

    columns_by_role: dict[str, list[str]] = field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()
    has_integer_ids: bool = True

    def merge_schema(self, other: DetectedSchema) -> DetectedSchema:
        """Return the union with `other`. A role that both have keeps the columns of this schema."""
        return DetectedSchema(
            columns_by_role=other.columns_by_role | self.columns_by_role,
            unused_columns=tuple(dict.fromkeys(self.unused_columns + other.unused_columns)),
            has_integer_ids=self.has_integer_ids and other.has_integer_ids,
        )
