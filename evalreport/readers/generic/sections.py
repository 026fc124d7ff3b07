"""Accounts for the sections of a JSON document other than its main records, so that no case or error is dropped."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from evalreport.readers.common.json_values import JsonObject, to_number
from evalreport.readers.generic.nested import (
    ROOT_PATH,
    VERDICT_WORDS,
    PathMatch,
    collect_ids,
    find_id_field,
    is_failure_key,
    iter_path_matches,
    list_verdict_keys,
    to_records,
)
from evalreport.readers.generic.path_search import has_scores
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.utils import limits

SECTION_COLUMN = "section"

_SAMPLE_SIZE = 200
_ID_SAMPLE_SIZE = 2000
_INTEGER = re.compile(r"[0-9]{1,15}")
_VARIABLE_PART = re.compile(r"[0-9a-f-]{8,}|\d+")


class _Entry(NamedTuple):
    """An item of a section that has no scores, such as an error."""

    id: str | None
    message: str | None


class _CaseProfile:
    """The ids and fields of the main records, by which other sections are recognized as cases."""

    def __init__(self, records: list[JsonObject]) -> None:
        self.id_field = find_id_field(records[0])
        self._records = records
        self.score_fields = {
            field
            for record in records[:_SAMPLE_SIZE]
            for field, value in record.items()
            if field not in (self.id_field, REPEAT_COLUMN) and _is_score(value)
        }
        self.is_score_map = records[0].keys() == {ID_COLUMN, "score"}
        sampled_ids = collect_ids(records[:: max(1, len(records) // _ID_SAMPLE_SIZE)])
        # A bare number is too common to identify a case by its pattern.
        self._id_patterns = {pattern for pattern in map(_get_id_pattern, sampled_ids) if "#" in pattern} - {"#"}

    @cached_property
    def ids(self) -> set[str]:
        return collect_ids(self._records)

    def has_id_pattern(self, value: object) -> bool:
        """Return whether `value` is a textual id of the records, or differs from one only in its digits."""
        if not isinstance(value, str) or value.isdigit():
            return False
        return value in self.ids or _get_id_pattern(value) in self._id_patterns

    def are_absent_numbers(self, values: Sequence[object]) -> bool:
        """Return whether `values` are the numbers that would make the records' numeric ids consecutive."""
        texts = set(map(str, values))
        if not self.ids or texts & self.ids or not all(map(_INTEGER.fullmatch, chain(texts, self.ids))):
            return False
        numbers = set(map(int, texts | self.ids))
        return max(numbers) - min(numbers) < len(numbers)


def read_sections(document: Any, paths: Sequence[str]) -> list[JsonObject] | None:
    """Return the records at `paths`, with the failures that are listed beside them, or None if there are none.

    With several paths, each record gets its path as `SECTION_COLUMN`, and as a prefix of its id if ids collide.
    """
    matches = [(path, match) for path in paths for match in iter_path_matches(document, path)]
    selected_nodes = {id(match.node) for _, match in matches}
    scored_sections = []
    unscored_sections = []
    for path, match in matches:
        records = to_records(match.node)
        if records and (len(paths) == 1 or has_scores(records)):
            scored_sections.append((path, match, records))
        elif len(paths) == 1:
            return None
        elif isinstance(match.node, dict | list):
            unscored_sections.append((path, match))
    if not scored_sections:
        return None

    id_field = find_id_field(scored_sections[0][2][0])
    all_records: list[JsonObject] = []
    for path, match, records in scored_sections:
        profile = _CaseProfile(records)
        for key, node in _list_siblings(match):
            if id(node) not in selected_nodes and (entries := _read_failures(key, node, profile)):
                records = _merge_entries(records, key, entries, profile.id_field)
        for record in records:
            if len(paths) > 1:
                record = {SECTION_COLUMN: path} | _rename_field(record, profile.id_field, id_field)
            all_records.append(match.system_field | record)
    if len(paths) > 1 and id_field:
        _prefix_colliding_ids(all_records, id_field)

    for path, match in unscored_sections:
        entries = _list_entries(match.node, _CaseProfile(scored_sections[0][2]))
        system = match.system_field.get("system")
        other_records = [record for record in all_records if system is not None and record.get("system") != system]
        system_records = [record for record in all_records if system is None or record.get("system") == system]
        merged_records = _merge_entries(system_records, "error", entries, id_field)
        all_records = other_records + [match.system_field | {SECTION_COLUMN: path} | row for row in merged_records]
    return all_records


def find_other_sections(document: Any, path: str) -> dict[str, int]:
    """Return the number of entries at each path that could hold cases or errors, and that `path` does not read."""
    entry_counts: Counter[str] = Counter()
    visited_parents = set()
    for match in iter_path_matches(document, path):
        if not (records := to_records(match.node)):
            continue
        profile = _CaseProfile(records)
        merged_nodes = {id(node) for key, node in _list_siblings(match) if _is_merged(key, node, profile)}
        for parent_path, parent, used_keys in _list_parents(match, path, profile):
            if id(parent) in visited_parents:
                continue
            visited_parents.add(id(parent))
            for key, node in parent.items():
                if key not in used_keys and id(node) not in merged_nodes:
                    entry_counts.update(dict(_iter_sections(_join_path(parent_path, key), key, node, profile, depth=0)))
    return entry_counts


def list_merged_paths(document: Any, path: str) -> set[str]:
    """Return the paths of the sections of failures that `read_sections` merges into the records at `path`."""
    merged_paths = set()
    for match in iter_path_matches(document, path):
        if (siblings := _list_siblings(match)) and (records := to_records(match.node)):
            profile = _CaseProfile(records)
            parent_path = path if list_verdict_keys(match.node) else match.parents[-1].path
            merged_paths |= {_join_path(parent_path, key) for key, node in siblings if _is_merged(key, node, profile)}
    return merged_paths


def _is_merged(key: str, node: Any, profile: _CaseProfile) -> bool:
    """Return whether a sibling of the records is a section of failures that has no scores to lose."""
    return bool(_read_failures(key, node, profile)) and not _has_score_fields(node, profile)


def _list_parents(match: PathMatch, path: str, profile: _CaseProfile) -> list[tuple[str, JsonObject, set[str]]]:
    """Return each object on the way to the records, with its path and the keys that lead to them."""
    parents = [(parent.path, parent.node, {parent.key}) for parent in match.parents]
    if verdict_keys := list_verdict_keys(match.node):
        parents.append((path, match.node, set(verdict_keys)))
    elif isinstance(match.node, dict) and profile.id_field == ID_COLUMN:
        # In a map by case id, an entry that is itself keyed by case ids is a section and not a case.
        case_keys = {
            key
            for key, value in match.node.items()
            if _VARIABLE_PART.search(key)
            or not isinstance(value, dict)
            or not any(_VARIABLE_PART.search(field) and profile.has_id_pattern(field) for field in value)
        }
        parents.append((path, match.node, case_keys))
    return parents


def _list_siblings(match: PathMatch) -> list[tuple[str, Any]]:
    """Return the (key, value) pairs in the object that directly contains the records, other than the records."""
    if verdict_keys := list_verdict_keys(match.node):
        return [(key, node) for key, node in match.node.items() if key not in verdict_keys]
    if match.parents and match.parents[-1].node[match.parents[-1].key] is match.node:
        return [(key, node) for key, node in match.parents[-1].node.items() if node is not match.node]
    return []


def _iter_sections(path: str, key: str, node: Any, profile: _CaseProfile, depth: int) -> Iterator[tuple[str, int]]:
    """Yield the path and length of `node` if it could hold cases or errors, or else of such nodes within it."""
    if not node or not isinstance(node, dict | list) or depth > limits.MAX_NESTING_DEPTH:
        return
    if _could_hold_cases(key, node, profile):
        yield path, len(node)
    elif isinstance(node, dict):
        for child_key, child in node.items():
            yield from _iter_sections(f"{path}.{child_key}", child_key, child, profile, depth + 1)


def _could_hold_cases(key: str, node: JsonObject | list[Any], profile: _CaseProfile) -> bool:
    values = list(node.values()) if isinstance(node, dict) else node
    names = list(node)
    objects = [value for value in values if isinstance(value, dict)]
    if isinstance(node, list) and objects:
        has_case_id = any(profile.has_id_pattern(value) for item in objects[:_SAMPLE_SIZE] for value in item.values())
        return has_case_id or is_failure_key(key) or profile.id_field in objects[0] or has_scores(objects)
    if _has_unread_ids(names, profile):
        return True
    if isinstance(node, list):
        return is_failure_key(key)
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return False
    is_verdict_map = profile.is_score_map and all(map(_is_verdict, values))
    return is_verdict_map or (is_failure_key(key) and any(values)) or _has_score_fields(node, profile)


def _has_unread_ids(names: list[Any], profile: _CaseProfile) -> bool:
    """Return whether `names` single out some cases, as opposed to describing each of the records."""
    if set(map(str, names)) == profile.ids:
        return False
    return any(map(profile.has_id_pattern, names[:_SAMPLE_SIZE])) or profile.are_absent_numbers(names)


def _has_score_fields(node: JsonObject | list[Any], profile: _CaseProfile) -> bool:
    """Return whether an object in `node` has a score in one of the fields that hold the records' scores."""
    values = node.values() if isinstance(node, dict) else node
    return any(
        _is_score(value.get(field)) for value in values if isinstance(value, dict) for field in profile.score_fields
    )


def _read_failures(key: str, node: Any, profile: _CaseProfile) -> list[_Entry]:
    """Return the entries of a section such as `errors` or `skipped` if each certainly names a case, else none."""
    if not isinstance(node, dict | list) or not profile.id_field or not is_failure_key(key):
        return []
    if isinstance(node, dict):
        # The keys of a map could also be the names of settings or of counts.
        are_ids_numbers = all(map(str.isdigit, profile.ids))
        has_counts = all(isinstance(value, int | float) for value in node.values())
        for name in node:
            if not (profile.has_id_pattern(name) or (name.isdigit() and are_ids_numbers and not has_counts)):
                return []
    entries = _list_entries(node, profile)
    return entries if all(entry.id is not None for entry in entries) else []


def _list_entries(node: JsonObject | list[Any], profile: _CaseProfile) -> list[_Entry]:
    if isinstance(node, dict):
        return [_Entry(name, value if isinstance(value, str) else None) for name, value in node.items() if value]
    entries = []
    for item in node:
        case_id = item
        if isinstance(item, dict):
            case_id = item.get(profile.id_field, next(filter(profile.has_id_pattern, item.values()), None))
        # A bare string that contains a space is a message, unless it is a known id.
        is_message = isinstance(item, str) and " " in item and not profile.has_id_pattern(item)
        entries.append(_Entry(str(case_id) if isinstance(case_id, str | int) and not is_message else None, None))
    return entries


def _merge_entries(
    records: list[JsonObject], column: str, entries: list[_Entry], id_field: str | None
) -> list[JsonObject]:
    """Return `records` with `column` set for each entry's case, and a record without scores for each absent case."""
    messages = {entry.id or f"{column}-{number}": entry.message or column for number, entry in enumerate(entries, 1)}
    if not id_field:
        return records + [{column: message} for message in messages.values()]
    merged_records = []
    for record in records:
        message = messages.get(str(record.get(id_field)))
        merged_records.append(record | {column: message} if message and not record.get(column) else record)
    present_ids = {str(record.get(id_field)) for record in records}
    return merged_records + [
        {id_field: case_id, column: message} for case_id, message in messages.items() if case_id not in present_ids
    ]


def _prefix_colliding_ids(records: list[JsonObject], id_field: str) -> None:
    """Prefix every id with its section, in place, if two sections have an id in common."""
    keys = {(str(record.get("system")), str(record.get(id_field)), record[SECTION_COLUMN]) for record in records}
    if len({key[:2] for key in keys}) < len(keys):
        for record in records:
            record[id_field] = f"{record[SECTION_COLUMN]}/{record.get(id_field)}"


def _rename_field(record: JsonObject, old_name: str | None, new_name: str | None) -> JsonObject:
    return {new_name if new_name and field == old_name else field: value for field, value in record.items()}


def _join_path(parent_path: str, key: str) -> str:
    return key if parent_path in ("", ROOT_PATH) else f"{parent_path}.{key}"


def _get_id_pattern(text: str) -> str:
    return _VARIABLE_PART.sub("#", text)


def _is_verdict(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and value.lower() in VERDICT_WORDS)


def _is_score(value: object) -> bool:
    return _is_verdict(value) or to_number(value) is not None
