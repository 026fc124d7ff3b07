"""Searches a JSON document for the paths at which it stores scored records."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from evalreport.readers.common.columns import flatten_fields
from evalreport.readers.common.json_values import JsonObject, to_number
from evalreport.readers.common.tool_file import parse_dataframe_json
from evalreport.readers.field_names import find_name_value_fields, is_id_field, is_system_field
from evalreport.readers.generic.nested import (
    ROOT_PATH,
    VERDICT_WORDS,
    WILDCARD,
    collect_ids,
    extract_records,
    find_id_field,
    get_nonempty_values,
    is_score_list,
    merge_verdict_lists,
    to_records,
)
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.utils import limits

_SAMPLE_SIZE = 50
_MAX_TOTALS_IN_MAP = 10


class RecordPath(NamedTuple):
    path: str
    record_count: int
    id_field: str | None

    def add_parent(self, segment: str, child_count: int = 1) -> RecordPath:
        """Return this path relative to the parent node. `child_count` is the number of children a wildcard matches."""
        path = segment if self.path == ROOT_PATH else f"{segment}.{self.path}"
        return RecordPath(path, self.record_count * child_count, self.id_field)


def find_record_paths(document: Any) -> list[RecordPath]:
    """Return the path of each list or map of records that contains something like a score."""
    return _PathSearch().find_paths(document, depth=0, under_wildcard=False)


class _PathSearch:
    """A memoized search. A node can be examined as a system, a suite and a section, which would be exponential."""

    def __init__(self) -> None:
        self._cache: dict[tuple[int, bool], list[RecordPath]] = {}

    def find_paths(self, node: Any, depth: int, under_wildcard: bool) -> list[RecordPath]:
        """Return the record paths relative to `node`."""
        if not isinstance(node, dict | list) or depth > limits.MAX_NESTING_DEPTH:
            return []
        cache_key = (id(node), under_wildcard)
        if cache_key not in self._cache:
            self._cache[cache_key] = list(self._search_node(node, depth, under_wildcard))
        return self._cache[cache_key]

    def _search_node(self, node: JsonObject | list[Any], depth: int, under_wildcard: bool) -> Iterator[RecordPath]:
        children = list(node.values() if isinstance(node, dict) else node)
        if self._contains_systems(node, children, depth) and (case_paths := self._find_case_paths(children[0], depth)):
            yield from (path.add_parent(WILDCARD, len(children)) for path in case_paths)
            return

        records = to_records(node) or []
        is_scored = bool(records) and _is_record_collection(node, under_wildcard) and has_scores(records)
        if is_scored:
            yield RecordPath(ROOT_PATH, len(records), find_id_field(records[0]))
        elif isinstance(node, dict):
            for key, child in node.items():
                yield from (path.add_parent(key) for path in self.find_paths(child, depth + 1, under_wildcard))

        # Records without ids may be test suites, each with a list of cases.
        if records and isinstance(node, list) and not any(map(is_id_field, records[0])):
            for path in self._find_case_paths(records[0], depth):
                # Inside a scored record, entries that have only a `name` are its checks, not cases.
                is_check_list = is_scored and path.id_field == "name"
                if path.id_field != ID_COLUMN and not is_check_list:
                    yield path.add_parent(WILDCARD, len(records))

    def _find_case_paths(self, child: Any, parent_depth: int) -> list[RecordPath]:
        """Return the paths in `child` whose records have ids."""
        return [path for path in self.find_paths(child, parent_depth + 1, under_wildcard=True) if path.id_field]

    def _contains_systems(self, node: Any, children: list[Any], depth: int) -> bool:
        """Return whether the children of `node` are systems that each contain the same cases."""
        if not children or not all(isinstance(child, dict | list) for child in children[:_SAMPLE_SIZE]):
            return False
        if parse_dataframe_json(node):
            return False
        if isinstance(node, list):
            first_item = node[0]
            if not isinstance(first_item, dict) or find_id_field(first_item):
                return False
            return any(map(is_system_field, first_item))

        case_paths = [path for child in children[:2] for path in self._find_case_paths(child, depth)[:1]]
        if len(case_paths) < 2:
            return False
        first, second = case_paths
        if first.path != second.path or first.id_field != second.id_field:
            return False
        first_ids = collect_ids(extract_records(children[0], first.path) or [])
        second_ids = collect_ids(extract_records(children[1], first.path) or [])
        has_shared_ids = 2 * len(first_ids & second_ids) > min(len(first_ids), len(second_ids))
        # The longer axis is the cases: a map of cases, each with a few judges' scores, is not a map of systems.
        return has_shared_ids and len(first_ids) > min(len(node), _SAMPLE_SIZE)


def _is_record_collection(node: Any, under_wildcard: bool) -> bool:
    """Return False for a map whose keys are section names or names of totals instead of case ids.

    `to_records(node)` must have succeeded, so a map's values are all scalars, all objects or all lists.
    """
    if not isinstance(node, dict) or parse_dataframe_json(node) or merge_verdict_lists(node):
        return True
    values = get_nonempty_values(node)[:_SAMPLE_SIZE]
    has_numbered_keys = len(node) > 1 and all(re.search(r"\d", key) for key in node)
    if not values or not isinstance(values[0], dict | list):
        return has_numbered_keys and (under_wildcard or len(node) > _MAX_TOTALS_IN_MAP)
    if is_score_list(values[0]):
        # A few long lists are columns or series, such as the loss at each step.
        has_more_cases_than_repeats = len(node) > max(map(len, values))
        is_pass_fail = all(isinstance(score, bool | str | None) for scores in values for score in scores)
        if len(node) > _MAX_TOTALS_IN_MAP:
            return has_numbered_keys or is_pass_fail
        return has_more_cases_than_repeats and is_pass_fail

    field_sets = [set(value if isinstance(value, dict) else value[0]) for value in values]
    similar_count = sum(bool(fields & field_sets[0]) for fields in field_sets)
    if len(field_sets) < 2 or 2 * similar_count <= len(field_sets) + 1:
        return False
    # A list with several ids is a list of cases, not the repeats of one case.
    record_lists = (value for value in values if isinstance(value, list) and to_records(value))
    return has_numbered_keys or not any(len(collect_ids(records)) > 1 for records in record_lists)


def _iter_named_scores(record: JsonObject) -> Iterator[tuple[str, Any]]:
    """Yield the value field and the value of each name-value pair in the lists of `record`."""
    for cell in record.values():
        for entry in cell if isinstance(cell, list) else ():
            if isinstance(entry, dict) and (fields := find_name_value_fields(entry)):
                yield fields[1], entry[fields[1]]


def has_scores(records: list[JsonObject]) -> bool:
    """Return whether the first or last records contain a number or a verdict outside their ids."""
    sample = records[:_SAMPLE_SIZE] + records[-_SAMPLE_SIZE:]
    for record in sample:
        for field, value in chain(flatten_fields(record), _iter_named_scores(record)):
            if is_id_field(field) or field == REPEAT_COLUMN:
                continue
            if to_number(value) is not None or (isinstance(value, str) and value.lower() in VERDICT_WORDS):
                return True
    return False
