"""Reads the runs that a path pattern names, with a column for each of its placeholders."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalreport.numerals import get_natural_sort_key
from evalreport.readers.inputs import read_inputs, read_joined_files
from evalreport.readers.path_patterns import PathMatch, PathPattern
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.readers.tables import shards
from evalreport.readers.tables.input_table import InputTable
from evalreport.study.model import REPEAT_COLUMNS, SYSTEM_COLUMNS, Run, Study
from evalreport.utils.column_names import ATTEMPT_COLUMNS
from evalreport.utils.errors import InputError, format_option, quote_value
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import ID_COLUMNS, is_id_column, normalize_column_name

type LogReconciler = Callable[[list[InputTable]], list[InputTable]]
"""Returns one run's tables without the logs that a retry superseded."""

# As part of the id, these would count each repeat of a case as a new case, and narrow every interval.
_LIKELY_REPEAT_NAMES = ("seed", "run", "rep", "repeats", "repetition", "replicate", "iteration", "rollout", "try")


class Placeholders(NamedTuple):
    """The placeholders of a pattern, by role."""

    system: str | None
    repeat: str | None
    case_id: str | None
    id_prefixes: list[str]


def classify_placeholders(study: Study, pattern: PathPattern) -> Placeholders:
    """Return the role of each placeholder, from the study's column keys or else from its name."""
    remaining = {normalize_column_name(name): name for name in pattern.placeholders}

    def take_first(*names: str | None) -> str | None:
        keys = (normalize_column_name(name) for name in names if name)
        return next((remaining.pop(key) for key in keys if key in remaining), None)

    take_first(study.model)
    repeat = take_first(study.repeat, *REPEAT_COLUMNS)
    system = take_first(study.system) if study.system else take_first(*SYSTEM_COLUMNS)
    case_id = take_first(*study.id_columns[-1:], "case_id", "id", "case")
    take_first(*ATTEMPT_COLUMNS)
    name = take_first(*_LIKELY_REPEAT_NAMES, *REPEAT_COLUMNS)
    if name and repeat:
        raise InputError(f"{pattern}: both {{{repeat}}} and {{{name}}} could number the repeats; rename one")
    if name:
        raise InputError(
            f"{pattern}: {{{name}}} would be part of the id, so each of its values would count as new cases. If the "
            f"files repeat the same cases, write {{repeat}} or give {format_option('repeat', name)}. Otherwise write "
            "{system} for separate runs, or {subset} for different cases"
        )
    return Placeholders(system, repeat, case_id, list(remaining.values()))


def read_pattern_run(
    study: Study, run: Run, pattern: PathPattern, reconcile_logs: LogReconciler
) -> dict[str | None, list[InputTable]]:
    """Return the tables that `pattern` matches by run name: that of `run`, or each value of the system placeholder."""
    reader = _PatternReader(study, pattern, reconcile_logs)
    matches = pattern.require_matches()
    system = reader.placeholders.system
    if system:
        matches_by_system = group_by_key((match.values[system], match) for match in matches)
        if run.role and len(matches_by_system) > 1:
            raise InputError(f"{pattern}: holds {len(matches_by_system)} systems; pass it alone, and name the baseline")
        prefix = f"{run.name}: " if run.name else ""
        return {
            prefix + name: reader.read_shards(system_matches, is_one_system=True)
            for name, system_matches in matches_by_system.items()
        }

    is_one_system = bool(run.name or run.role)
    if is_one_system or pattern.placeholders or study.system:
        return {run.name: reader.read_shards(matches, is_one_system)}
    # With no name and no placeholder, the pattern may also list runs, as a shell's wildcard does.
    if not (study.trend and len(study.runs) == 1):
        if (table := reader.read_joined(matches)) and not _have_common_ids([table], reader.id_names):
            return {None: [reader.add_columns(table, matches)]}
        tables = reader.read_separately(matches)
        if not _have_common_ids([table for table, _ in tables], reader.id_names):
            return {None: reader.merge_tables(tables, is_one_system=False)}
        return {None: [table for table, _ in tables]}
    return {None: [table for table, _ in reader.read_separately(matches)]}


def _have_common_ids(tables: Sequence[InputTable], id_names: Collection[str]) -> bool:
    """Return whether most ids occur in several files. Without a known id column, the first column is compared."""
    file_counts: Counter[tuple[object, str]] = Counter()
    for table in tables:
        columns = list(table.columns.values())
        id_column = next((column for column in columns if is_id_column(column.header, id_names)), columns[0])
        task = table.log and table.log.task
        distinct_pairs = set(zip(table.get_shard_indices().tolist(), id_column.text, strict=True))
        file_counts.update((task, case_id) for _, case_id in distinct_pairs)
    return 2 * sum(count for count in file_counts.values() if count > 1) > file_counts.total()


class _PatternReader:
    def __init__(self, study: Study, pattern: PathPattern, reconcile_logs: LogReconciler) -> None:
        self._study = study
        self._pattern = pattern
        self._reconcile_logs = reconcile_logs
        self.placeholders = classify_placeholders(study, pattern)
        self.id_names = (*study.id_columns, *ID_COLUMNS)

    def read_shards(self, matches: Sequence[PathMatch], is_one_system: bool) -> list[InputTable]:
        """Return the files as one table or, if they are a tool's logs, as one for each task and system."""
        if table := self.read_joined(matches):
            return [self.add_columns(table, matches)]
        return self.merge_tables(self.read_separately(matches), is_one_system)

    def read_joined(self, matches: Sequence[PathMatch]) -> InputTable | None:
        study, paths = self._study, [match.path for match in matches]
        if study.rows:
            return None
        has_id_placeholder = any(is_id_column(name, self.id_names) for name in self._pattern.placeholders)
        is_file_per_case = bool(self.placeholders.case_id) or has_id_placeholder
        return read_joined_files(paths, self.id_names, study.referenced_columns, is_file_per_case)

    def read_separately(self, matches: Sequence[PathMatch]) -> list[tuple[InputTable, PathMatch]]:
        sources = [(match.path, str(match.path)) for match in matches]
        tables_by_match = read_inputs(sources, self.id_names, self._study.referenced_columns, self._study.rows)
        pairs = [(table, match) for tables, match in zip(tables_by_match, matches, strict=True) for table in tables]
        retained_ids = set(map(id, self._reconcile_logs([table for table, _ in pairs])))
        return [(table, match) for table, match in pairs if id(table) in retained_ids]

    def merge_tables(self, pairs: Sequence[tuple[InputTable, PathMatch]], is_one_system: bool) -> list[InputTable]:
        counts_by_input = Counter((match.path, table.log.task) for table, match in pairs if table.log)
        uses_logged_systems = not is_one_system or max(counts_by_input.values(), default=0) > 1

        def get_group_key(table: InputTable) -> object:
            return table.log and (table.log.task, table.log.system if uses_logged_systems else "")

        merged_tables = []
        for group in group_by_key((get_group_key(table), (table, match)) for table, match in pairs).values():
            table = shards.concatenate_shards(str(self._pattern), [table for table, _ in group])
            merged_tables.append(self.add_columns(table, [match for _, match in group]))
        return merged_tables

    def add_columns(self, table: InputTable, matches: Sequence[PathMatch]) -> InputTable:
        """Return `table`, which has a shard for each of `matches`, with the placeholders as columns."""
        pattern, placeholders = self._pattern, self.placeholders
        table.location = str(pattern)
        table.path = self._get_name_path()
        for name in pattern.placeholders:
            values = [match.values[name] for match in matches]
            if name == placeholders.repeat:
                self._add_repeat_column(table, name, values)
                continue
            if (column := table.find_column(name)) and shards.varies_within_shard(table, column):
                raise InputError(
                    f"{pattern}: the files have a column {quote_value(name)} with values of its own; "
                    f"give {{{name}}} another name, or write * in its place"
                )
            table.columns[normalize_column_name(name)] = shards.make_shard_column(table, name, values)

        table.path_columns = tuple(pattern.placeholders)
        table.id_prefix_columns = tuple(placeholders.id_prefixes)
        if placeholders.case_id or table.row_count == len(matches):
            self._identify_cases_by_path(table)
        if table.log and table.id_prefix_columns:
            # The responses that the logs planned are counted by id, before the ids of other tables get their prefix.
            prefix_columns = [column for name in table.id_prefix_columns if (column := table.find_column(name))]
            table.columns[ID_COLUMN] = shards.add_id_prefix(table.columns[ID_COLUMN], prefix_columns)
        return table

    def _get_name_path(self) -> Path:
        """Return the path from which an unnamed run takes its name."""
        base_directory = self._pattern.base_directory
        if len(self._study.runs) == 1 and base_directory.name:
            return base_directory
        return self._pattern.get_literal_path()

    def _add_repeat_column(self, table: InputTable, name: str, values: list[str]) -> None:
        """Add the repeat column or, if the files number repeats of their own, combine both numberings in theirs."""
        column = shards.make_shard_column(table, name, values)
        file_column_name = next((key for key in (name, *REPEAT_COLUMNS) if table.find_column(key)), None)
        file_column = table.find_column(file_column_name) if file_column_name else None
        if table.log:
            # A log's repeats count from 1.
            file_column = table.columns.get(REPEAT_COLUMN)
            epochs = np.array(file_column.text.to_list() if file_column else [1] * table.row_count, float).astype(int)
            epoch_count = max(table.log.planned_repeats, int(epochs.max()))
            ranks = {value: rank for rank, value in enumerate(sorted(set(values), key=get_natural_sort_key))}
            numbers = np.array([ranks[value] for value in values])[table.get_shard_indices()] * epoch_count + epochs
            table.columns[normalize_column_name(name)] = table.columns[REPEAT_COLUMN] = shards.make_text_column(
                REPEAT_COLUMN, list(map(str, numbers.tolist()))
            )
            table.log = replace(table.log, planned_repeats=table.log.planned_repeats and len(ranks) * epoch_count)
        elif file_column_name and file_column:
            combined = shards.join_columns(file_column.header, [column, file_column], ".")
            table.columns[normalize_column_name(file_column_name)] = combined
        else:
            table.columns[normalize_column_name(name)] = column

    def _identify_cases_by_path(self, table: InputTable) -> None:
        """Complete the table of a file per case: its id column, and its entry in the list of inputs."""
        has_id_column = any(is_id_column(key, self.id_names) for key in table.columns)
        name = self.placeholders.case_id
        if not name and not has_id_column and table.id_prefix_columns:
            *id_prefixes, name = table.id_prefix_columns
            table.id_prefix_columns = tuple(id_prefixes)
        if name and not self._study.id:
            table.columns[ID_COLUMN] = shards.join_columns(ID_COLUMN, [table.columns[normalize_column_name(name)]], "")
        # The file names are ids, which may be private, so one digest stands for all the files.
        digest = hashlib.sha256("".join(sha256 for _, sha256 in table.files).encode())
        table.files = ((self._pattern.path.name, digest.hexdigest()),)
