"""The types that an adapter returns, and the helpers that several adapters use."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from evalreport.readers.common.json_values import JsonObject, to_number
from evalreport.readers.common.tool_file import ToolFile
from evalreport.readers.records import HIGHER_IS_BETTER, LOWER_IS_BETTER, PROPORTION_METRIC, DeclaredMetric
from evalreport.schema.messages import Message
from evalreport.schema.records import Exclusion
from evalreport.utils.names import EXCLUDED, ID_COLUMNS, NOT_APPLICABLE, normalize_column_name

# Includes re-exports, so that most adapters need only this module.
__all__ = [
    "EXCLUDED",
    "HIGHER_IS_BETTER",
    "LOWER_IS_BETTER",
    "NOT_APPLICABLE",
    "PROPORTION_METRIC",
    "DeclaredMetric",
    "Exclusion",
    "Export",
    "JsonObject",
    "Response",
    "ToolFile",
    "find_dataset_id",
    "infer_direction",
    "is_score_column",
    "select_prefixed_fields",
    "to_number",
]


class Response(Struct, kw_only=True):
    """One system's result on one case."""

    scores: JsonObject = {}
    """The score of each metric. An absent one is missing, as None is, unless it is `NOT_APPLICABLE` or `EXCLUDED`."""
    id: Any = None
    question: Any = None
    """The case's input. Without an `id`, its hash is the id. With one, runs must agree on the question of each id."""
    failed: bool = False
    """If true, every score is missing."""
    exclusion: Exclusion | None = None
    """The reason, if the tool omits this response from its results on purpose."""
    attempt: int = 1
    """1 starts a new response. A higher number retries the preceding response with the same id."""
    system: str = ""
    fields: JsonObject = {}
    """Other columns, which a study can slice by, show or select as a metric."""


class Export(Struct):
    """The contents of one tool's file."""

    tool: str
    """The tool's display name."""
    responses: list[Response]
    declared_metrics: Mapping[str, DeclaredMetric] = {}
    """The direction and scale of the metrics for which the tool defines them."""
    primary_metric: str | None = None
    default_metrics: Collection[str] = ()
    """The metrics to report when the study names none. Empty means all."""
    has_repeats: bool = False
    """Whether responses with the same id are repeats, so that a case with fewer than the others is incomplete."""
    planned_repeats: int = 0
    """The number of responses that the tool planned for each case, if the file states it."""
    retries: Literal["last", "first"] | None = None
    """Which of a response's attempts the tool counts. If None, the user must declare `retries`."""
    reported_means: Mapping[str, Any] = {}
    """The tool's mean of each metric over the scored responses. A file whose scores do not match it is rejected."""
    reported_sums: Mapping[str, Any] = {}
    """As `reported_means`, for sums."""
    tolerance: float = 1e-6
    """The absolute tolerance for `reported_means` and `reported_sums`."""
    expected_count: int = 0
    """The number of responses that the tool planned, in equal shares for its systems. Absent ones are missing."""
    has_user_fields: bool = True
    """False if the tool defines every field, so that only `Response.failed` marks a failed call."""
    suspect_columns: Mapping[str, str] = {}
    """See `RunRecords.suspect_columns`."""
    notes: tuple[Message, ...] = ()


def select_prefixed_fields(row: JsonObject, prefix: str, keep_prefix_for: Collection[str] = ()) -> JsonObject:
    """Return the fields that start with `prefix`, with the prefix removed unless the field is in `keep_prefix_for`."""
    return {
        field if field in keep_prefix_for else field.removeprefix(prefix): value
        for field, value in row.items()
        if field.startswith(prefix)
    }


def find_dataset_id(fields: JsonObject) -> Any:
    """Return the value of an id column from the user's dataset, or None."""
    values = {normalize_column_name(field).replace("_", ""): value for field, value in fields.items()}
    for id_column in (*ID_COLUMNS, "dataset_item_id"):
        key = id_column.replace("_", "")
        if key in values:
            return values[key]
    return None


def is_score_column(values: Iterable[Any]) -> bool:
    """Return whether a column has a number, or is empty, as it is when a judge failed on every case."""
    present_values = [value for value in values if value is not None]
    return not present_values or any(to_number(value) is not None for value in present_values)


def infer_direction(verdicts: Iterable[tuple[Any, Any, Any]]) -> DeclaredMetric:
    """Return a metric with the direction that all (score, threshold, passed) triples imply, or with no direction."""
    implies_higher = set()
    for raw_score, raw_threshold, passed in verdicts:
        score, threshold = to_number(raw_score), to_number(raw_threshold)
        if score is not None and threshold is not None and passed is not None and score != threshold:
            implies_higher.add((score > threshold) == passed)
    if implies_higher == {True}:
        return HIGHER_IS_BETTER
    if implies_higher == {False}:
        return LOWER_IS_BETTER
    return DeclaredMetric()
