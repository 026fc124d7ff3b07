"""Reads the records that an unregistered tool nested in a JSON document."""

from collections.abc import Collection
from itertools import chain

from evalreport.readers.common.columns import flatten_fields
from evalreport.readers.common.json_values import JsonObject, reject_duplicate_keys, to_text
from evalreport.readers.common.tool_file import ToolFile
from evalreport.readers.detection import FilePreview, is_possible_system_array
from evalreport.readers.generic.nested import WILDCARD, collect_ids, extract_records, is_failure_key, iter_path_matches
from evalreport.readers.generic.path_search import RecordPath, find_record_paths
from evalreport.readers.generic.sections import find_other_sections, list_merged_paths, read_sections
from evalreport.readers.input_file import InputFile
from evalreport.readers.records import ID_COLUMN, CellValue, RunRecords
from evalreport.utils import limits
from evalreport.utils.errors import InputError, format_list, format_option, quote_value
from evalreport.utils.names import normalize_column_name

_MIN_RECORDS_WITHOUT_ID = 20
_MAX_SUGGESTED_SECTIONS = 100


def read_generic_records(
    input_file: InputFile,
    preview: FilePreview,
    requested_columns: Collection[str],
    rows_path: str | None,
    in_directory: bool,
) -> list[RunRecords] | None:
    """Return the file's records as one flat table.

    Returns None to defer to the plain table readers, which also report the errors in a malformed file.
    """
    file = ToolFile(input_file, preview, requested_columns)
    has_wildcard = (rows_path or "").startswith(WILDCARD)
    is_nested_array = preview.is_array and (has_wildcard or is_possible_system_array(preview))
    if not (preview.is_document or is_nested_array):
        return None
    paths = _select_record_paths(file, rows_path, in_directory)
    if not paths or not (records := read_sections(file.json, paths)):
        return None
    reject_duplicate_keys(input_file)
    ambiguous_paths = () if rows_path else _find_ambiguous_system_paths(file.json, paths[0], records)

    limits.require_at_most(len(records), limits.MAX_ROWS, f"{file.path}: records", "split the file")
    _check_field_count(records, file)
    rows = [_flatten_record(record) for record in records]
    _merge_column_spellings(rows)
    _check_field_count(rows, file)
    return [RunRecords(system="", rows=rows, metrics={}, is_generic=True, document_paths=ambiguous_paths)]


def _check_field_count(records: list[JsonObject], file: ToolFile) -> None:
    field_count = len(set().union(*records))
    limits.require_at_most(field_count, limits.MAX_COLUMNS, f"{file.path}: fields", "keep only those you need")


def _select_record_paths(file: ToolFile, rows_path: str | None, in_directory: bool) -> list[str]:
    """Return the dotted paths of the cases, or none if there are none. Raises InputError if they are ambiguous."""
    try:
        document = file.json
    except InputError:
        return []
    if rows_path and extract_records(document, rows_path):
        return [rows_path]
    requested_paths = [path.strip() for path in rows_path.split(",")] if rows_path else []
    present_paths = [
        path for path in requested_paths if any(match.node is not None for match in iter_path_matches(document, path))
    ]
    has_records = len(requested_paths) > 1 and bool(read_sections(document, requested_paths))
    if has_records and present_paths == requested_paths:
        return requested_paths

    candidates = sorted(find_record_paths(document), key=lambda candidate: -candidate.record_count)
    if in_directory:
        candidates = [] if rows_path and not has_records else list(filter(_is_case_list, candidates))
    if not candidates:
        return []
    entry_counts = _list_sections(document, candidates)
    # One run may lack a section that another has, such as its errors. A misspelled path leaves a section unread.
    if has_records and entry_counts.keys() <= set(present_paths):
        return requested_paths
    paths = list(entry_counts)
    if not rows_path and len(paths) == 1:
        return paths

    problem = f"no records at {quote_value(rows_path)}" if rows_path else "several paths could hold cases or errors"
    choices = format_list(f"{path} ({count:,})" for path, count in entry_counts.items())
    hint = f"choose one, as in {format_option('rows', paths[0])}"
    is_nested = any(other.startswith(f"{path}.") for path in paths[:_MAX_SUGGESTED_SECTIONS] for other in paths)
    if 1 < len(paths) <= _MAX_SUGGESTED_SECTIONS and not is_nested:
        hint = f"read them together with {format_option('rows', ','.join(paths))} or {hint}"
    raise InputError(f"{file.path}: {problem}. Records are at {choices}; {hint}")


def _list_sections(document: object, candidates: list[RecordPath]) -> dict[str, int]:
    """Return the number of entries at each path that could hold cases or errors, with the main path first."""
    # Errors can outnumber the results, and have numbers such as a status code.
    main = next((candidate for candidate in candidates if not is_failure_key(candidate.path)), candidates[0])
    entry_counts = {candidate.path: candidate.record_count for candidate in (main, *candidates)}
    for path, entry_count in find_other_sections(document, main.path).items():
        if not any(f"{candidate.path}.".startswith(f"{path}.") for candidate in candidates):
            entry_counts[path] = entry_count
    merged_paths = list_merged_paths(document, main.path)
    return {path: entry_count for path, entry_count in entry_counts.items() if path not in merged_paths}


def _is_case_list(candidate: RecordPath) -> bool:
    """Return whether the records are clearly cases, as opposed to settings or a summary."""
    return candidate.record_count >= _MIN_RECORDS_WITHOUT_ID or candidate.id_field not in (None, ID_COLUMN, "name")


def _find_ambiguous_system_paths(document: object, path: str, records: list[JsonObject]) -> tuple[str, ...]:
    """Return the path of each system if the systems could be tasks instead, else an empty tuple.

    Tasks that each number their cases share ids, as systems do. A question field or a key that ends in "baseline"
    resolves the ambiguity.
    """
    if WILDCARD not in path or not all(case_id.isdigit() for case_id in collect_ids(records)):
        return ()
    system_names = dict.fromkeys(str(record.get("system")) for record in records)
    has_question = bool({"question", "query", "input"} & set(map(normalize_column_name, records[0])))
    if has_question or any(name.lower().endswith("baseline") for name in system_names):
        return ()
    # These paths resolve only for the keys of a map. The items of a list name their model, which is unambiguous.
    system_paths = tuple(path.replace(WILDCARD, name, 1) for name in system_names)
    return system_paths if extract_records(document, system_paths[0]) else ()


def _flatten_record(record: JsonObject) -> dict[str, CellValue]:
    """Return the record's leaves by dotted path, with lists as JSON text."""
    return {
        name: to_text(value) if isinstance(value, list) else value
        for name, value in flatten_fields(record)
        if not isinstance(value, dict)
    }


def _merge_column_spellings(rows: list[dict[str, CellValue]]) -> None:
    """Rename every spelling of a column to the first, in place.

    A row with a value under two spellings retains both, and is rejected later as a duplicate column.
    """
    first_spellings: dict[str, str] = {}
    for name in dict.fromkeys(chain.from_iterable(rows)):
        first_spelling = first_spellings.setdefault(normalize_column_name(name), name)
        if name == first_spelling:
            continue
        for row in rows:
            if row.get(name) is None or row.get(first_spelling) is None:
                value = row.pop(name, None)
                row[first_spelling] = row.get(first_spelling) if value is None else value
