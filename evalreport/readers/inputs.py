"""Detects each input's format from its content and dispatches to the reader for that format."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, starmap
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from evalreport.numerals import get_natural_sort_key
from evalreport.readers.input_file import InputFile
from evalreport.readers.path_patterns import PathPattern, is_path_pattern
from evalreport.readers.records import EXCLUSION_KEY, ID_COLUMN, RunRecords
from evalreport.readers.tables.delimited import read_delimited
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.json_rows import is_json, read_json_rows
from evalreport.readers.tables.long_table import pivot_long_table
from evalreport.readers.tables.python_values import to_series
from evalreport.readers.tables.score_lists import expand_score_lists
from evalreport.readers.tables.table_builder import build_table_from_series
from evalreport.readers.tool_dispatch import read_log, read_log_directory
from evalreport.schema.records import Exclusion
from evalreport.utils.errors import InputError
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import EXCLUDED, NOT_APPLICABLE, is_id_column
lazy from evalreport.readers.fallback_ids import add_fallback_ids
lazy from evalreport.readers.pattern_suggestion import describe_pattern, has_file_per_case
lazy from evalreport.readers.small_files import read_small_files
lazy from evalreport.readers.tables.dataframes import read_parquet, read_parquet_directory
lazy from evalreport.readers.tables.python_objects import read_object
lazy from evalreport.readers.tables.spreadsheet import read_spreadsheet

_RUN_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xml", ".eval", ".gz"}
_HIDDEN_PREFIXES = (".", "_", "~$")
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\x03\x04"


class _ReadOptions(NamedTuple):
    id_names: Collection[str]
    requested_columns: Collection[str]
    record_path: str | None


def read_inputs(
    inputs: Sequence[tuple[object, str]],
    id_names: Collection[str],
    requested_columns: Collection[str],
    rows: str | None = None,
) -> list[list[InputTable]]:
    """Return the tables in each input.

    Args:
        inputs: Pairs of a path or Python object, and the label that names an object in error messages.
        id_names: The column names that identify a case.
        requested_columns: The columns that the study names. A tool's reader extracts long text only for these.
        rows: The dotted path to the records in a JSON document, if the user declared one.
    """
    options = _ReadOptions(id_names, requested_columns, rows)
    if len(inputs) < 2 or not all(isinstance(source, str | os.PathLike) for source, _ in inputs):
        return [_read_input(source, label, options) for source, label in inputs]
    # Parsing and hashing release the GIL. Error messages depend on context variables, so workers get a copy of them.
    context = copy_context()
    with ThreadPoolExecutor(max_workers=2) as executor:
        return list(executor.map(lambda pair: context.copy().run(_read_input, pair[0], pair[1], options), inputs))


def read_joined_files(
    paths: Sequence[Path], id_names: Collection[str], requested_columns: Collection[str], is_file_per_case: bool
) -> InputTable | None:
    """Return many small files as one table with a shard for each, or None if they must be read one by one."""
    options = _ReadOptions(id_names, requested_columns, None)
    return read_small_files(paths, lambda file: _read_file(file, options), is_file_per_case)


def is_single_json_object(table: InputTable, id_names: Collection[str]) -> bool:
    """Return whether the table came from one JSON object without an id, such as a settings file."""
    has_id = any(is_id_column(name, id_names) for name in table.columns)
    return table.row_count == 1 and not has_id and table.path is not None and table.path.suffix.lower() == ".json"


def _read_input(source: object, label: str, options: _ReadOptions) -> list[InputTable]:
    if not isinstance(source, str | os.PathLike):
        return [_pivot_named_scores(read_object(label, source, options.id_names), options)]
    path = Path(source)
    if is_path_pattern(path):
        pattern = PathPattern(path)
        if pattern.placeholders:
            raise InputError(f"{path}: only runs take placeholders; write * in place of {{{pattern.placeholders[0]}}}")
        return [table for match in pattern.require_matches() for table in _read_input(match.path, label, options)]
    return _read_directory(path, options) if path.is_dir() else _read_file(InputFile(path), options)


def _read_directory(directory: Path, options: _ReadOptions) -> list[InputTable]:
    """Read a tool's output directory, a partitioned Parquet dataset, or a directory with one run per file."""
    if logs := read_log_directory(directory, options.requested_columns):
        return [_convert_log_to_table(directory, log, ()) for log in logs]

    run_paths = [path for path in directory.iterdir() if _is_visible_file(path, directory) and _is_run_file(path)]
    run_paths.sort(key=lambda path: get_natural_sort_key(path.name))
    if set(run_paths) <= set(directory.glob("*.parquet")):
        part_paths = sorted(path for path in directory.rglob("*.parquet") if _is_visible_file(path, directory))
        if part_paths:
            part_files = [InputFile(path) for path in part_paths]
            log = _merge_parquet_logs(part_files, options)
            table = _convert_log_to_table(directory, log, ()) if log else read_parquet_directory(directory, part_files)
            table.path = directory
            table.files = tuple((file.path.name, file.sha256) for file in part_files)
            return [_pivot_named_scores(table, options)]
    if not run_paths:
        raise _make_no_run_files_error(directory)
    tables = [table for path in run_paths for table in _read_file(InputFile(path), options, in_directory=True)]
    # Settings and summary files are often stored next to the runs.
    return [table for table in tables if not is_single_json_object(table, options.id_names)] or tables


def _merge_parquet_logs(files: list[InputFile], options: _ReadOptions) -> RunRecords | None:
    """Return one run's records if a tool wrote every file, as Lighteval writes one for each task. Else return None."""
    logs = []
    for file in files:
        if not (file_logs := read_log(file, options.requested_columns)):
            return None
        logs += file_logs
    return replace(
        logs[0],
        rows=[row for log in logs for row in log.rows],
        metrics={name: metric for log in logs for name, metric in log.metrics.items()},
        notes=tuple(note for log in logs for note in log.notes),
    )


def _make_no_run_files_error(directory: Path) -> InputError:
    """Return the error for a directory without run files, with a pattern for those in its subdirectories."""
    paths = (path for path in directory.rglob("*") if path.suffix.lower() in _RUN_SUFFIXES)
    visible_paths = sorted(path for path in paths if _is_visible_file(path, directory))
    paths_by_shape = group_by_key(((len(path.parts), path.suffix), path) for path in visible_paths)
    if not paths_by_shape:
        return InputError(f"{directory}: the folder holds no run files; name the files themselves")
    run_paths = max(paths_by_shape.values(), key=len)
    proposal = describe_pattern(run_paths, has_file_per_case(run_paths))
    return InputError(f"{directory}: the folder holds no run files, but its subdirectories do. {proposal}")


def _is_visible_file(path: Path, directory: Path) -> bool:
    return path.is_file() and not any(part.startswith(_HIDDEN_PREFIXES) for part in path.relative_to(directory).parts)


def _is_run_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        # Most .txt files are notes, but trec_eval also writes its output as .txt.
        return bool(read_log(InputFile(path), (), in_directory=True))
    return suffix in _RUN_SUFFIXES


def _read_file(file: InputFile, options: _ReadOptions, in_directory: bool = False) -> list[InputTable]:
    path = file.path
    if logs := read_log(file, options.requested_columns, options.record_path, in_directory=in_directory):
        tables = [_convert_log_to_table(path, log, ((path.name, file.sha256),)) for log in logs]
        return [_pivot_named_scores(table, options, is_nested=True) for table in tables]
    if file.head.startswith(_PARQUET_MAGIC):
        table = read_parquet(file)
    elif file.head.startswith(_ZIP_MAGIC):
        table = read_spreadsheet(file, options.id_names, options.requested_columns)
    elif is_json(file.head):
        table = read_json_rows(file)
    else:
        table = read_delimited(file, options.id_names)
    table.path = path
    table.files = ((path.name, file.sha256),)
    return [_pivot_named_scores(table, options)]


def _pivot_named_scores(table: InputTable, options: _ReadOptions, is_nested: bool = False) -> InputTable:
    """Return `table` with a column for each named score. If it had any, or `is_nested`, it also gets fallback ids."""
    if table.log:
        return table
    table = expand_score_lists(table, options.requested_columns)
    if not table.named_score_columns:
        table = pivot_long_table(table, options.id_names, options.requested_columns)
    return add_fallback_ids(table, options.requested_columns) if is_nested or table.named_score_columns else table


def _convert_log_to_table(path: Path, log: RunRecords, file_hashes: tuple[tuple[str, str], ...]) -> InputTable:
    columns = {}
    for name in dict.fromkeys(chain.from_iterable(log.rows)):
        default = NOT_APPLICABLE if name in log.metrics else None
        columns[name] = [row.get(name, default) for row in log.rows]
    columns.pop(EXCLUSION_KEY, None)
    ids = None if log.is_generic else columns.get(ID_COLUMN)

    def locate_row(row: int) -> str:
        return f"{path}, case {ids[row]}" if ids else f"{path}, record {row + 1}"

    table = build_table_from_series(str(path), starmap(to_series, columns.items()), locate_row)
    table.path = path
    table.files = file_hashes + log.files
    table.unscored_rows = _find_unscored_rows(log)
    table.excluded_rows = _find_excluded_rows(log)
    table.document_paths = log.document_paths
    table.log = None if log.is_generic else replace(log, rows=[])
    return table


def _find_excluded_rows(log: RunRecords) -> dict[int, Exclusion]:
    """Return the reason for each row that the tool excludes, as a whole or in every metric, by row index."""
    reasons = {}
    for index, row in enumerate(log.rows if log.metrics else ()):
        if isinstance(reason := row.get(EXCLUSION_KEY), Exclusion):
            reasons[index] = reason
        elif all(row.get(name) == EXCLUDED for name in log.metrics):
            reasons[index] = Exclusion.BY_TOOL
    return reasons


def _find_unscored_rows(log: RunRecords) -> tuple[int, ...]:
    """Return the indices of the rows that have no value for any of the log's metrics."""
    if not log.metrics:
        return ()
    indices: Sequence[int] = range(len(log.rows))
    for name in log.metrics:
        indices = [index for index in indices if log.rows[index].get(name) is None]
    return tuple(indices)
