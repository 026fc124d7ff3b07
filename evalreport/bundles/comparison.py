"""Compares published results with recomputed ones, both as decoded JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple

from evalreport.bundles.legacy_results import is_key_of_legacy_format
from evalreport.numerals import format_filter
from evalreport.study.model import FORMAT_VERSION

type JsonObject = dict[str, Any]

# The dotted paths of values that must be present but cannot be recomputed: a bundle has different input files from
# its study, and declares the settings that the study left to be inferred. It omits excluded records.
_IGNORED_PATHS = (
    "format",
    "inputs",
    "known",
    "records",
    "metrics.scale_assumed",
    "metrics.direction_assumed",
    # A copy of a rule's filter, which is compared with the manifest.
    "sampling_advice.where",
)
# These identify a row of a table.
_ROW_ID_KEYS = ("name", "metric", "system", "candidate", "baseline", "slice", "id")
# Strings under any other key are prose, which may change between versions, or names that a bundle redacts.
_COMPARED_STRING_KEYS = (
    "verdict",
    "outcome",
    "grade",
    "method",
    "kind",
    "cases",
    "better",
    "worse",
    "missing",
    "gap",
    "first",
    "since",
    "last",
    "outcomes",
    "worse_cases",
    "statement",
    "cause",
    "status",
    "metric",
    "label",
    "statistic",
)
_MAX_QUOTED_CHARACTERS = 80


class Comparison(NamedTuple):
    checked_count: int
    mismatches: list[str]
    """A message for each value that differs."""


class _Location(NamedTuple):
    format_version: int
    path: str = ""
    """The keys from the root, joined by dots and without list indices."""
    description: str = ""
    """The location as a message shows it."""

    def append_key(self, key: str) -> _Location:
        return self._replace(path=f"{self.path}.{key}".lstrip("."), description=f"{self.description} {key}".lstrip())

    def append_description(self, text: str) -> _Location:
        return self._replace(description=f"{self.description} {text}")


def compare_results(published: JsonObject, recomputed: JsonObject) -> Comparison:
    """Return the number of values compared and the mismatches. Keys added by a later format are skipped."""
    outcomes = list(_compare_objects(_Location(published["format"]), published, recomputed))
    return Comparison(len(outcomes), [outcome for outcome in outcomes if outcome])


def _compare_objects(location: _Location, published: JsonObject, recomputed: JsonObject) -> Iterator[str | None]:
    """Yield as `_compare_values` does, with a message for each key that only one object has."""
    version = location.format_version
    for key in recomputed | published:
        child = location.append_key(key)
        if key not in recomputed:
            yield f"{child.description}: published, but not recomputed"
        elif key not in published:
            if version == FORMAT_VERSION or is_key_of_legacy_format(version, location.path, key):
                yield f"{child.description}: recomputed, but not published"
        elif child.path in _IGNORED_PATHS:
            continue
        elif key == "where":
            # The keys of a filter are column names, so it is compared as one value.
            yield _compare_leaves(child, published[key], recomputed[key])
        elif not location.path and _is_table(published[key], recomputed[key]):
            yield from _compare_tables(child, published[key], recomputed[key])
        else:
            yield from _compare_values(child, published[key], recomputed[key])


def _is_table(published: Any, recomputed: Any) -> bool:
    """Return whether both values are lists of objects, and not both empty."""
    if not (isinstance(published, list) and isinstance(recomputed, list)):
        return False
    rows = [*published, *recomputed]
    return bool(rows) and all(isinstance(row, dict) for row in rows)


def _compare_tables(
    location: _Location, published: list[JsonObject], recomputed: list[JsonObject]
) -> Iterator[str | None]:
    """Yield as `_compare_values` does, matching rows by their ids instead of their positions."""
    published_by_id, recomputed_by_id = _index_rows(published), _index_rows(recomputed)
    for row_id, row in published_by_id.items():
        row_location = location.append_description(f"({_describe_row(row)})")
        if row_id in recomputed_by_id:
            yield from _compare_objects(row_location, row, recomputed_by_id[row_id])
        else:
            yield f"{row_location.description}: published, but not recomputed"
    for row_id, row in recomputed_by_id.items():
        if row_id not in published_by_id:
            yield f"{location.description} ({_describe_row(row)}): recomputed, but not published"


def _index_rows(rows: list[JsonObject]) -> dict[tuple[str, int], JsonObject]:
    """Return `rows` keyed by their id and, since ids may repeat, its occurrence number."""
    occurrence_counts: Counter[str] = Counter()
    rows_by_id = {}
    for row in rows:
        row_id = json.dumps([row.get(key) for key in _ROW_ID_KEYS])
        occurrence_counts[row_id] += 1
        rows_by_id[row_id, occurrence_counts[row_id]] = row
    return rows_by_id


def _describe_row(row: JsonObject) -> str:
    """Return the row's metric, systems and slice, for a message."""
    parts = [str(row.get("metric", row.get("name", ""))), str(row.get("id", ""))]
    if row.get("system"):
        parts.append(str(row["system"]))
    elif "candidate" in row:
        parts.append(f"{row['candidate']} minus {row.get('baseline')}")
    if isinstance(row.get("slice"), dict):
        parts.append(format_filter({column: str(value) for column, value in row["slice"].items()}))
    return ", ".join(filter(None, parts))


def _compare_values(location: _Location, published: Any, recomputed: Any) -> Iterator[str | None]:
    """Yield a message for each nested value that differs, and None for each that matches."""
    key = location.path.rpartition(".")[2]
    if isinstance(published, dict) and isinstance(recomputed, dict):
        yield from _compare_objects(location, published, recomputed)
    elif isinstance(published, list) and isinstance(recomputed, list) and len(published) == len(recomputed):
        for number, elements in enumerate(zip(published, recomputed, strict=True), 1):
            yield from _compare_values(location.append_description(str(number)), *elements)
    elif key in _COMPARED_STRING_KEYS or not (_is_text(published) and _is_text(recomputed)):
        yield _compare_leaves(location, published, recomputed)


def _compare_leaves(location: _Location, published: Any, recomputed: Any) -> str | None:
    if _is_equal(published, recomputed):
        return None
    return f"{location.description}: published {_quote_json(published)}, recomputed {_quote_json(recomputed)}"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _is_equal(published: Any, recomputed: Any) -> bool:
    # `isinstance` would treat booleans as numbers.
    if type(published) in (int, float) and type(recomputed) in (int, float):
        return isclose(published, recomputed, rel_tol=1e-9, abs_tol=1e-12)
    return bool(published == recomputed)


def _quote_json(value: Any) -> str:
    return json.dumps(value)[:_MAX_QUOTED_CHARACTERS]
