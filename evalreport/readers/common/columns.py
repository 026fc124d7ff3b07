"""The columns of a log that are not scores: text, usage and metadata."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from evalreport.readers.common.json_values import to_text
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN, CellValue
from evalreport.utils import limits
from evalreport.utils.names import normalize_column_name

QUESTION_HASH_COLUMN = "question_hash"
TEXT_COLUMNS = frozenset({"input", "output", "target"})
USAGE_COLUMNS = ("cost_usd", "latency_s", "tokens_in", "tokens_out")
STANDARD_COLUMNS = frozenset({ID_COLUMN, REPEAT_COLUMN, *TEXT_COLUMNS, *USAGE_COLUMNS})

_MAX_UNREQUESTED_TEXT_LENGTH = 80
_MAX_UNREQUESTED_COLUMNS = 100


def add_metadata_columns(
    rows: Sequence[dict[str, CellValue]],
    metadata_by_row: Sequence[Mapping[str, Any]],
    prefix: str,
    requested_columns: Collection[str],
    reserved_columns: Collection[str],
) -> set[str]:
    """Add each row's metadata fields to it as columns, and return the names of those columns.

    A field's column is `prefix.name` if `name` is reserved or the prefixed name is requested, and otherwise `name`.
    An unrequested field is added only if it is a short scalar in every row, so that no column is incomplete.
    """
    values_by_field: dict[str, dict[int, Any]] = {}
    for row_index, metadata in enumerate(metadata_by_row):
        for field, value in flatten_fields(metadata):
            values_by_field.setdefault(field, {})[row_index] = value

    reserved_keys = set(map(normalize_column_name, reserved_columns))
    requested_keys = set(map(normalize_column_name, requested_columns))
    required_columns = []
    optional_columns = []
    for field, values in values_by_field.items():
        prefixed_name = f"{prefix}.{field}"
        default_name = prefixed_name if normalize_column_name(field) in reserved_keys else field
        for name in (default_name, prefixed_name):
            if normalize_column_name(name) in requested_keys:
                required_columns.append((name, values))
        if all(map(_is_short_scalar, values.values())):
            optional_columns.append((default_name, values))
    # Of fields that differ only in letter case, only the first becomes a column, so prefer the requested spelling.
    required_columns.sort(key=lambda column: column[0] not in requested_columns)

    added_names: dict[str, str] = {}
    for name, values in required_columns + optional_columns[:_MAX_UNREQUESTED_COLUMNS]:
        key = normalize_column_name(name)
        if key in added_names:
            continue
        added_names[key] = name
        for row_index, value in values.items():
            rows[row_index][name] = to_text(value) if isinstance(value, list | dict) else value
    return set(added_names.values())


def add_text_columns(row: dict[str, CellValue], requested_columns: Collection[str], **texts: Any) -> None:
    """Add to `row` those of `texts` whose names are requested."""
    for name, value in texts.items():
        if name in requested_columns:
            row[name] = None if value is None else to_text(value)


def add_prefix_if_reserved(name: str, prefix: str, reserved_columns: Collection[str]) -> str:
    """Return `prefix.name` if `name` collides with one of the normalized `reserved_columns`, else `name`."""
    return f"{prefix}.{name}" if normalize_column_name(name) in reserved_columns else name


def flatten_fields(fields: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield (dotted path, value) for every field, including both a nested object and its members."""
    for key, value in fields.items():
        yield prefix + key, value
        if isinstance(value, dict) and depth < limits.MAX_NESTING_DEPTH:
            yield from flatten_fields(value, f"{prefix}{key}.", depth + 1)


def _is_short_scalar(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _MAX_UNREQUESTED_TEXT_LENGTH
    return not isinstance(value, list | dict)
