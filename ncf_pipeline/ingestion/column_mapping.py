"""Map a source's columns to roles. A role is a field of `ColumnMapping`, such as `customer_id` or `occurred_at`."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ncf_pipeline.config.schema import ColumnMapping
from ncf_pipeline.errors import UsageError

ID_ROLES = ("customer_id", "offer_id")
MAX_ID_LENGTH = 256
TIMESTAMP_ROLES = ("occurred_at", "recorded_at", "starts_at", "ends_at")
# For each role, the column names to try, in order of precedence.
DEFAULT_COLUMN_ALIASES = {
    "customer_id": ("customer_id", "user_id", "customer", "user", "household_id", "visitor_id", "member_id"),
    "offer_id": ("offer_id", "item_id", "offer", "item", "product_id", "sku"),
    "occurred_at": (
        "occurred_at",
        "timestamp",
        "event_time",
        "event_timestamp",
        "datetime",
        "event_date",
        "date",
        "ts",
    ),
    "outcome": ("outcome", "label", "outcome_type_key", "interaction_type", "event_type", "event", "action"),
    "recorded_at": ("recorded_at",),
    "event_id": ("event_id", "interaction_id", "id"),
    "tenant": ("tenant_id", "tenant"),
    "rating": ("rating", "stars", "star_rating"),
    "quantity": ("quantity", "qty"),
    "name": ("name", "offer_name", "title", "product_name", "item_name"),
    "starts_at": ("starts_at", "start_date", "start_at", "starts", "valid_from", "start"),
    "ends_at": ("ends_at", "end_date", "end_at", "ends", "valid_to", "valid_until", "expires_at", "end", "expiry_date"),
}
# Names that often, but not always, hold a role. They are proposed to the user, and never matched silently.
PROPOSED_COLUMN_ALIASES = {
    "customer_id": (
        "client_id",
        "account_id",
        "buyer_id",
        "reviewer_id",
        "email",
        "user_pseudo_id",
        "distinct_id",
        "profile_id",
        "customer_number",
        "customer_no",
    ),
    "offer_id": (
        "coupon_id",
        "article_id",
        "movie_id",
        "book_id",
        "stock_code",
        "product_code",
        "asin",
        "product",
        "coupon_code",
        "campaign_id",
    ),
    "occurred_at": ("created_at", "time", "sent_at", "received_at", "issued_at"),
}
# Normalized names of a column, and of the column that is read where it is empty. A decisioning platform's export
# leaves outcomeTypeKey empty on an impression.
FALLBACK_COLUMNS = {"outcometypekey": "interactiontype"}
# If an optional role has no column and an unused column's normalized name matches the role's pattern, the user must
# configure the role. Ignoring that column could give wrong results without an error.
UNMAPPED_COLUMN_PATTERNS = {
    "occurred_at": ".",
    "offer_id": "offer|item|product|sku|coupon",
    "starts_at": "^(start|begin)(s|ing)?(on|day|time|date)|(offer|campaign|promo)start|(available|effective)from",
    "ends_at": "expir|until|deadline|thru$|bleto$|lastday|^end(s|ing)?(on|day|time|date)|(offer|campaign|promo)end",
}
# A header whose first cells match this pattern is probably a data row.
DATA_VALUE_PATTERN = re.compile(r"\d\d|^\d|@")
INSPECTED_HEADER_CELL_COUNT = 2
MAX_LISTED_COLUMNS = 30
MAX_LISTED_NAME_LENGTH = 40


class MissingColumnError(UsageError):
    """A table has no column for some roles.

    Attributes:
        table_spec: The table's roles.
        proposals: For each of those roles, the column that probably holds it, or None.
    """

    def __init__(self, message: str, table_spec: TableSpec, proposals: dict[str, str | None]) -> None:
        super().__init__(message)
        self.table_spec = table_spec
        self.proposals = proposals


def split_words(text: str) -> list[str]:
    """Return the lowercase words of a name or value, in any of snake_case, camelCase and dotted paths."""
    spaced_text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", text))
    return re.findall(r"[^\W_]+", spaced_text.casefold())


def get_last_segment(path: str) -> str:
    """Return the innermost key of a dotted `path`, or the name of a top-level column."""
    _, _, last_segment = path.rpartition(".")
    return last_segment


def normalize_column_name(name: str) -> str:
    """Return `name` without case and separators, or unchanged if it consists of separators."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name).casefold()) or name


def find_columns_by_name(name: str, column_names: Collection[str]) -> list[str]:
    """Return the items of `column_names` that equal `name` after normalization."""
    normalized_name = normalize_column_name(name)
    return [column for column in column_names if normalize_column_name(column) == normalized_name]


def _list_path_suffixes(name: str) -> list[str]:
    segments = name.split(".")
    return [normalize_column_name("".join(segments[index:])) for index in range(len(segments))]


def _list_word_suffixes(name: str) -> list[str]:
    words = split_words(name)
    return ["".join(words[index:]) for index in range(len(words))]


def select_id_columns(columns: ColumnMapping) -> ColumnMapping:
    """Return the history's configured id columns, whose names other tables are likely to share."""
    return ColumnMapping(customer_id=columns.customer_id, offer_id=columns.offer_id)


@dataclass(frozen=True)
class TableSpec:
    """The roles to read from one source table.

    Attributes:
        config_key: The table's section of the config, such as "source.offers", for error messages.
        required_roles: The roles that must have a column.
        optional_roles: The roles that may have a column.
        configured_columns: The columns that the user named. Each must exist.
        preferred_columns: Column names to try before the default aliases. They need not exist.
        may_quote_header: Whether an error may list the first row, which holds cell values if the header is missing.
    """

    config_key: str
    required_roles: tuple[str, ...]
    optional_roles: tuple[str, ...] = ()
    configured_columns: ColumnMapping = ColumnMapping()
    preferred_columns: ColumnMapping = ColumnMapping()
    may_quote_header: bool = True

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required_roles + self.optional_roles

    @property
    def is_configurable(self) -> bool:
        """Whether the config has settings for this table. It has none for the pairs of `ncf score`."""
        return self.config_key.startswith("source")

    def match_columns(self, column_names: Collection[str]) -> dict[str, list[str]]:
        """Return the columns of each role that has any. A row's value is the first non-empty one among them."""
        columns_by_role = {}
        for role in self.roles:
            if columns := self._match_role(role, column_names):
                columns_by_role[role] = columns
        return columns_by_role

    def find_missing_columns(self, column_names: Collection[str]) -> list[str]:
        """Return the required or configured roles that have no column in `column_names`."""
        columns_by_role = self.match_columns(column_names)
        expected_roles = [role for role in self.roles if role in self.required_roles or self._get_configured_name(role)]
        return [role for role in expected_roles if role not in columns_by_role]

    def find_unmapped_columns(self, matched_roles: Collection[str], unused_columns: Collection[str]) -> list[str]:
        """Return the unconfigured optional roles outside `matched_roles` that one of `unused_columns` may hold."""
        normalized_names = [normalize_column_name(name) for name in unused_columns]
        unmapped_roles = []
        for role in self.optional_roles:
            if role in matched_roles or self._get_configured_name(role) is not None:
                continue
            pattern = UNMAPPED_COLUMN_PATTERNS.get(role)
            if pattern and any(re.search(pattern, name) for name in normalized_names):
                unmapped_roles.append(role)
        return unmapped_roles

    def build_missing_column_error(
        self, missing_roles: Sequence[str], column_names: Sequence[str], source_name: str
    ) -> MissingColumnError:
        """Return the error for the source `source_name`, whose `column_names` include none for `missing_roles`."""
        missing_columns = " or ".join(map(self._describe_expected_column, missing_roles))
        is_data_row = any(map(DATA_VALUE_PATTERN.search, column_names[:INSPECTED_HEADER_CELL_COUNT]))
        if is_data_row:
            # The cells may be customer ids, so they are not quoted.
            header_description = "its first row is not a header"
        elif not self.may_quote_header:
            header_description = f"its first row has {len(column_names)} other cell(s)"
        else:
            listed_names = [name[:MAX_LISTED_NAME_LENGTH] for name in column_names[:MAX_LISTED_COLUMNS] if name]
            header_description = f"its columns are {', '.join(listed_names)}"
        fix = self._describe_fix(missing_roles, is_data_row)
        message = f"{source_name} has no column {missing_columns} ({header_description}); {fix}."
        proposals = {role: None if is_data_row else self.propose_column(role, column_names) for role in missing_roles}
        candidates = [f'{role} = "{column}"' for role, column in proposals.items() if column]
        if candidates and self.is_configurable:
            message += f" Probably {', '.join(candidates)}."
        return MissingColumnError(message, self, proposals)

    def propose_column(self, role: str, column_names: Sequence[str]) -> str | None:
        """Return the unused column whose last path segment, or else whose last words, are an alias of `role`."""
        used_columns = {name for columns in self.match_columns(column_names).values() for name in columns}
        unused_columns = sorted(set(column_names) - used_columns, key=lambda name: (len(name), name))
        aliases = [*DEFAULT_COLUMN_ALIASES[role], *PROPOSED_COLUMN_ALIASES.get(role, ())]
        for list_suffixes in (_list_path_suffixes, _list_word_suffixes):
            for alias in map(normalize_column_name, aliases):
                if matches := [name for name in unused_columns if alias in list_suffixes(name)]:
                    return matches[0]
        return None

    def _get_configured_name(self, role: str) -> str | None:
        return getattr(self.configured_columns, role)

    def _list_candidate_names(self, role: str) -> list[str]:
        """Return the column names to try for `role`, in order of precedence."""
        configured_name = self._get_configured_name(role)
        if configured_name is not None:
            return [configured_name] if configured_name else []
        candidates = [getattr(self.preferred_columns, role), *DEFAULT_COLUMN_ALIASES[role]]
        is_primary_key = self.required_roles == (role,)
        if is_primary_key:
            candidates.append("id")
        configured_names = filter(None, map(self._get_configured_name, self.roles))
        reserved_names = set(map(normalize_column_name, configured_names))
        return [name for name in candidates if name and normalize_column_name(name) not in reserved_names]

    def _match_role(self, role: str, column_names: Collection[str]) -> list[str]:
        for candidate in self._list_candidate_names(role):
            is_exact_match = candidate == self._get_configured_name(role) and candidate in column_names
            columns = [candidate] if is_exact_match else find_columns_by_name(candidate, column_names)
            if not columns:
                continue
            if fallback_name := FALLBACK_COLUMNS.get(normalize_column_name(candidate)):
                columns += find_columns_by_name(fallback_name, column_names)
            return columns
        return []

    def _describe_expected_column(self, role: str) -> str:
        configured_name = self._get_configured_name(role)
        return repr(configured_name) if configured_name else f"for {role}"

    def _describe_fix(self, missing_roles: Sequence[str], is_data_row: bool) -> str:
        if not self.is_configurable:
            return f"it needs a header with {' and '.join(self.required_roles)}"
        if is_data_row:
            fix = f"list the column names in {self.config_key}.header"
        else:
            fix = "set " + " and ".join(f"{self.config_key}.columns.{role}" for role in missing_roles)
        optional_roles = [
            role for role in missing_roles if role in self.optional_roles and not self._get_configured_name(role)
        ]
        if optional_roles:
            fix += f', or set {" or ".join(optional_roles)} to "" if there is no such column'
        return fix
