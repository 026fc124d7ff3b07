"""Classifies the field names of a record: case id, system, score name or score value."""

from collections.abc import Iterable

from evalreport.utils.names import normalize_column_name

_SYSTEM_FIELDS = ("system", "model", "model_name")
# Both tuples are in order of precedence.
SCORE_NAME_FIELDS = (
    "metric",
    "metric_name",
    "score_name",
    "scorer",
    "evaluator",
    "measure",
    "criterion",
    "name",
    "key",
)
SCORE_VALUE_FIELDS = ("score", "value", "metric_value", "score_value", "mean", "passed", "pass", "success")


def is_id_field(field: str) -> bool:
    normalized = normalize_column_name(field)
    return normalized == "id" or normalized.endswith("_id") or field.endswith(("Id", "ID"))


def is_system_field(field: str) -> bool:
    return normalize_column_name(field) in _SYSTEM_FIELDS


def find_name_value_fields(fields: Iterable[str]) -> tuple[str, str] | None:
    """Return the fields that hold a score's name and its value, such as ("metric", "value"), or None."""
    spellings = {normalize_column_name(field): field for field in fields}
    name_field = next((spellings[field] for field in SCORE_NAME_FIELDS if field in spellings), None)
    value_field = next((spellings[field] for field in SCORE_VALUE_FIELDS if field in spellings), None)
    if name_field and value_field:
        return name_field, value_field
    return None
