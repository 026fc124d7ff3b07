"""Extracts the records at a dotted path in a JSON document."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalreport.readers.common.json_values import JsonObject
from evalreport.readers.common.tool_file import parse_dataframe_json
from evalreport.readers.field_names import is_id_field, is_system_field
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN

ROOT_PATH = "."
WILDCARD = "*"
VERDICT_WORDS = ("pass", "passed", "fail", "failed", "correct", "incorrect", "yes", "no", "win", "tie", "loss")

_FAILURE_KEY = re.compile(r"(?<![A-Za-z])(?i:err|fail|exception|skip|timeout|timed)|Err|Fail|Exception|Skip|Timeout")


class Parent(NamedTuple):
    """An object on the way to a node."""

    path: str
    node: JsonObject
    key: str
    """The key that leads toward the node."""


class PathMatch(NamedTuple):
    node: Any
    system_field: JsonObject
    """`{"system": name}` if a wildcard matched a system, else empty."""
    parents: tuple[Parent, ...]
    """From the root down, without the objects whose keys a wildcard matched."""


def extract_records(node: Any, path: str) -> list[JsonObject] | None:
    """Return the concatenated records at `path`, or None if any node that it matches has none."""
    all_records = []
    for match in iter_path_matches(node, path):
        if not (records := to_records(match.node)):
            return None
        all_records += [match.system_field | record for record in records]
    return all_records or None


def iter_path_matches(node: Any, path: str, prefix: str = "") -> Iterator[PathMatch]:
    """Yield each node at `path` within `node`, which is itself at `prefix`. An absent node is None.

    A `*` segment matches each item of a list, or each key of a map. The key becomes the record's `system`.
    """
    segment, _, remaining_path = path.partition(".")
    if path in ("", ROOT_PATH):
        yield PathMatch(node, {}, ())
    elif segment == WILDCARD and isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            system_field = _get_system_field(key, child, remaining_path)
            for match in iter_path_matches(child, remaining_path, f"{prefix}{WILDCARD}."):
                yield match._replace(system_field=system_field | match.system_field)
    elif isinstance(node, list) and segment in map(str, range(len(node))):
        yield from iter_path_matches(node[int(segment)], remaining_path, f"{prefix}{segment}.")
    elif isinstance(node, dict) and (keys := [key for key in node if f"{path}.".startswith(f"{key}.")]):
        # A key may itself contain dots, so use the longest key that is a prefix of the path.
        parent = Parent(prefix.removesuffix("."), node, max(keys, key=len))
        for match in iter_path_matches(node[parent.key], path[len(parent.key) + 1 :], f"{prefix}{parent.key}."):
            yield match._replace(parents=(parent, *match.parents))
    else:
        yield PathMatch(None, {}, ())


def to_records(node: Any) -> list[JsonObject] | None:
    """Return a list of objects, a saved data frame, lists by verdict or a map by case id as records, or None."""
    if isinstance(node, list):
        return node if node and all(isinstance(item, dict) for item in node) else None
    if not isinstance(node, dict) or not node:
        return None
    if records := parse_dataframe_json(node) or merge_verdict_lists(node):
        return records

    values = get_nonempty_values(node)
    if all(isinstance(value, dict) for value in values):
        return [{ID_COLUMN: case_id} | (fields or {}) for case_id, fields in node.items()]
    if all(isinstance(value, list) and to_records(value) for value in values):
        repeats_by_id: dict[str, list[JsonObject]] = {case_id: repeats or [{}] for case_id, repeats in node.items()}
        return [
            {ID_COLUMN: case_id, REPEAT_COLUMN: repeat_number} | record
            for case_id, repeats in repeats_by_id.items()
            for repeat_number, record in enumerate(repeats, 1)
        ]
    if not any(map(is_id_field, node)) and all(map(is_score_list, values)):
        return [
            {ID_COLUMN: case_id, REPEAT_COLUMN: repeat_number, "score": score}
            for case_id, scores in node.items()
            for repeat_number, score in enumerate(scores or [None], 1)
        ]
    if not any(isinstance(value, dict | list) for value in values):
        return [{ID_COLUMN: case_id, "score": score} for case_id, score in node.items()]
    return None


def is_score_list(value: Any) -> bool:
    """Return whether `value` is a list of booleans, numbers, verdict words and nulls, such as one case's repeats."""
    return isinstance(value, list) and all(
        isinstance(item, int | float | None) or (isinstance(item, str) and item.lower() in VERDICT_WORDS)
        for item in value
    )


def merge_verdict_lists(node: JsonObject) -> list[JsonObject] | None:
    """Return sections such as `passed` and `failed` as one list with a `verdict` field, or None.

    Either section alone would score 100% or 0%.
    """
    keys = list_verdict_keys(node)
    return [{"verdict": key} | record for key in keys for record in to_records(node[key]) or ()] or None


def list_verdict_keys(node: Any) -> list[str]:
    """Return the keys such as `passed` and `failed`, if there are several and each holds records with the same id."""
    if not isinstance(node, dict):
        return []
    keys = [key for key, value in node.items() if key.lower() in VERDICT_WORDS and isinstance(value, dict | list)]
    if len(keys) < 2:
        return []
    sections = [node[key] for key in keys if node[key]]
    # A map of plain values holds the totals of its verdict.
    if not all(isinstance(item, dict) for section in sections for item in _list_items(section)):
        return []
    id_fields = {find_id_field((to_records(section) or [{}])[0]) for section in sections}
    return keys if len(id_fields) == 1 and None not in id_fields else []


def is_failure_key(key: str) -> bool:
    """Return whether a word of `key` denotes calls that failed or never ran, as in `errors` or `skippedTests`."""
    return bool(_FAILURE_KEY.search(key))


def get_nonempty_values(node: JsonObject) -> list[Any]:
    return [value for value in node.values() if value not in (None, [], {})]


def find_id_field(record: JsonObject) -> str | None:
    """Return the field that identifies the record. `name` counts only if it is more than a name-value pair."""
    fallback = "name" if "name" in record and len(record) > 2 else None
    return next(filter(is_id_field, record), fallback)


def collect_ids(records: list[JsonObject]) -> set[str]:
    id_field = find_id_field(records[0]) if records else None
    if not id_field:
        return set()
    return {str(record.get(id_field)) for record in records}


def _list_items(node: JsonObject | list[Any]) -> list[Any]:
    return list(node.values()) if isinstance(node, dict) else node


def _get_system_field(key: str | int, child: Any, remaining_path: str) -> JsonObject:
    """Return `{"system": name}` from a map's key or from a list item's model field, or an empty dict."""
    if isinstance(key, str):
        return {"system": key}
    if remaining_path and isinstance(child, dict):
        for field, value in child.items():
            if is_system_field(field):
                return {"system": value}
    return {}
