"""Finds the id column of each input table, and numbers the cases in the order of their ids."""

from typing import NamedTuple

import numpy as np

from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting, UnresolvedSettingsError
from evalreport.preprocessing.redaction import IdRedactor
from evalreport.preprocessing.systems import LoadedInputs, get_column_basis
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.inputs import is_single_json_object
from evalreport.readers.records import ID_COLUMN
from evalreport.readers.tables.input_table import Column, InputTable
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Ints
from evalreport.study.model import REPEAT_COLUMNS, Study
from evalreport.utils.column_names import has_id_like_name, infer_key_role
from evalreport.utils.errors import InputError, format_list, format_option, quote_value, suggest_name
from evalreport.utils.names import ID_COLUMNS, is_id_column, normalize_column_name
lazy from evalreport.preprocessing.row_keys import RowKeys
lazy from evalreport.readers.tables.shards import add_id_prefix, join_id_columns

_SAMPLE_ID_COUNT = 200


class CaseIds(NamedTuple):
    field: ConcatenatedColumn
    """The id column of each input table."""
    codes: Ints
    """For each row, the index of its id."""
    example_rows: Ints
    """For each distinct id, a row that contains it."""
    redactor: IdRedactor = IdRedactor()
    discovered_column: str | None = None
    """The id column, if it was found from the data instead of its name."""


def find_ids(study: Study, inputs: LoadedInputs) -> tuple[CaseIds, list[Diagnostic]]:
    """Return the id of every row. A single table without an id column uses its row numbers."""
    table = inputs.table
    candidates_by_table = [
        _find_id_candidates(study, input_table, is_cases_file=index == inputs.cases_table_index)
        for index, input_table in enumerate(table.tables)
    ]
    discovered_column = None
    if not all(candidates_by_table):
        input_table = table.tables[candidates_by_table.index([])]
        if _can_use_row_numbers(study, inputs, input_table):
            ids = _factorize_ids(table, (input_table.make_row_number_column(),) * len(table.tables))
            return ids, [ResolvedSetting("id", "", "certain"), Note.ROW_NUMBERS()]
        discovered_column = _discover_id_column(study, inputs, input_table)
        candidates_by_table = [
            [column] if (column := other.find_column(discovered_column)) else candidates
            for other, candidates in zip(table.tables, candidates_by_table, strict=True)
        ]
        if not all(candidates_by_table):
            raise _make_no_id_error(table.tables[candidates_by_table.index([])], [])

    id_columns = tuple(candidates[0] for candidates in candidates_by_table)
    ids = _factorize_ids(table, id_columns)
    _reject_empty_ids(table, ids)
    for rank in range(1, max(map(len, candidates_by_table))):
        alternative = tuple(candidates[rank] if rank < len(candidates) else None for candidates in candidates_by_table)
        _require_equivalent_ids(table, ids, alternative)

    prefixed_columns = _add_task_prefixes(inputs, _add_path_prefixes(table, id_columns))
    if prefixed_columns != id_columns:
        ids = _factorize_ids(table, prefixed_columns)

    headers = list(dict.fromkeys(normalize_column_name(column.header) for column in id_columns))
    id_count = len(ids.example_rows)
    sample_indices = np.linspace(0, id_count - 1, min(_SAMPLE_ID_COUNT, id_count), dtype=np.intp)
    sample_ids = table.get_texts(ids.field, ids.example_rows[sample_indices])
    shown_keys = set(map(normalize_column_name, study.show))
    prefix_keys = list(map(normalize_column_name, study.id_columns[:-1]))
    private_prefixes = [
        key for key in prefix_keys if not (key in shown_keys or has_id_like_name(key) or infer_key_role(key) == "id")
    ]
    redactor = IdRedactor(
        has_id_header=not private_prefixes and all(has_id_like_name(column.header) for column in id_columns),
        is_shown=not private_prefixes and headers[0] in shown_keys,
    )
    if study.position:
        position_column = table.require_column(study.position, "position")
        _require_equivalent_ids(table, ids, position_column)
        ids = CaseIds(ids.field, *table.factorize(position_column))

    basis = get_column_basis(inputs, is_declared=bool(study.id))
    diagnostics: list[Diagnostic] = [ResolvedSetting("id", "", basis, format_list([*prefix_keys, *headers]))]
    if not all(map(redactor.is_publishable, sample_ids)):
        diagnostics.append(Note.HASHED_IDS(column=(private_prefixes or headers)[0]))
    return ids._replace(redactor=redactor, discovered_column=discovered_column), diagnostics


def _factorize_ids(table: ConcatenatedTable, column: ConcatenatedColumn) -> CaseIds:
    return CaseIds(column, *table.factorize(column))


def _find_id_candidates(study: Study, table: InputTable, is_cases_file: bool) -> list[Column]:
    """Return the columns of `table` that could be its id column, in order of priority."""
    declared_columns = list(filter(None, map(table.find_column, study.id_columns)))
    if study.id and len(declared_columns) == len(study.id_columns):
        return [join_id_columns(declared_columns)] if len(declared_columns) > 1 else declared_columns
    if study.id and not is_cases_file:
        name = next(name for name in study.id_columns if not table.find_column(name))
        headers = [column.header for column in table.columns.values()]
        raise InputError(
            f"{table.location}: no column {quote_value(name)} for {format_option('id')}; {suggest_name(name, headers)}"
        )
    if table.log:
        return [table.columns[ID_COLUMN]]
    reserved_names = {
        normalize_column_name(name) for name in (study.cluster, study.repeat, study.system, *study.by) if name
    }
    matches = [column for name in ID_COLUMNS for key, column in table.columns.items() if is_id_column(key, [name])]
    candidates = [column for column in matches if normalize_column_name(column.header) not in reserved_names] or matches
    if candidates and is_id_column(candidates[0].header, ["case_id"]):
        return candidates[:1]
    return candidates


def _add_path_prefixes(table: ConcatenatedTable, id_columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Return `id_columns`, prefixed with the placeholders of path patterns in each table that has them as columns."""
    names = dict.fromkeys(name for input_table in table.tables for name in input_table.id_prefix_columns)
    if not names:
        return id_columns
    return tuple(
        add_id_prefix(id_column, list(filter(None, map(input_table.find_column, names))))
        for input_table, id_column in zip(table.tables, id_columns, strict=True)
    )


def _add_task_prefixes(inputs: LoadedInputs, id_columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Return `id_columns`, with "task/" before each id of a system that consists of several tasks."""
    columns = list(id_columns)
    for system in inputs.systems:
        if not system.has_disjoint_tables:
            continue
        for index in system.table_indices:
            input_table = inputs.table.tables[index]
            task = input_table.log.task if input_table.log else None
            columns[index] = input_table.add_prefix(columns[index], f"{task}/")
    return tuple(columns)


def _can_use_row_numbers(study: Study, inputs: LoadedInputs, table: InputTable) -> bool:
    """Return whether the rows of `table`, which has no id column, need not be matched with other rows."""
    if is_single_json_object(table, ID_COLUMNS):
        raise InputError(
            f"{table.location}: one JSON object with no id column; write a list with a record for each case, as "
            'to_json(orient="records") does'
        )
    # The tables made from the columns of one wide table share its `locate_row`.
    is_single_source = len({other.locate_row for other in inputs.table.tables}) == 1 and not inputs.system_column
    has_several_rows_per_case = study.repeat or study.model or any(map(table.find_column, REPEAT_COLUMNS))
    if table.shard_paths and table.row_count == len(table.shard_ends):
        raise InputError(f"{table.location}: no id column; if a file's name is its id, write {{id}} in place of *")
    return is_single_source and table.row_count > 1 and not has_several_rows_per_case


def _discover_id_column(study: Study, inputs: LoadedInputs, table: InputTable) -> str:
    """Return the name of the column that identifies the cases, or raise `InputError` at `table` if there is none."""
    if table.row_count == 1 or study.id:
        raise _make_no_id_error(table, [])
    row_keys = RowKeys(study, inputs)
    if name := row_keys.find_id_column():
        return name
    raise _make_no_id_error(table, row_keys.suggest_without_id())


def _make_no_id_error(table: InputTable, suggestions: list[SuggestedOption]) -> InputError:
    if suggestions:
        question = f"{table.location}: no id column, since no column is unique in each run. What tells the rows apart?"
        return UnresolvedSettingsError([UnresolvedSetting("id", "", question, suggestions)])
    headers = format_list(column.header for column in table.columns.values())
    return InputError(
        f"{table.location}: no id column, and rows are never paired by position; "
        f"name it with {format_option('id')}. The columns are {headers}"
    )


def _reject_empty_ids(table: ConcatenatedTable, ids: CaseIds) -> None:
    # Ids are sorted, so an empty one comes first.
    row = int(ids.example_rows[0])
    if not table.get_text(ids.field, row):
        raise InputError(f"{table.locate_row(row)}: the id is empty; give the row one, or delete it if it is a total")


def _require_equivalent_ids(table: ConcatenatedTable, ids: CaseIds, other_column: ConcatenatedColumn) -> None:
    """Raise `InputError` unless the values of `other_column` correspond one-to-one to the ids."""
    codes, example_rows = table.factorize(other_column)
    rows = np.flatnonzero(codes >= 0)
    id_codes = ids.codes[rows]
    other_codes = codes[rows]
    other_code_by_id = np.zeros(len(ids.example_rows), np.intp)
    other_code_by_id[id_codes] = other_codes
    id_by_other_code = ids.codes[example_rows]
    if (other_code_by_id[id_codes] != other_codes).any() or (id_by_other_code[other_codes] != id_codes).any():
        index = table.get_table_index(int(rows[0]))
        id_header, other_header = (column.header for column in (ids.field[index], other_column[index]) if column)
        question = (
            f"{table.tables[index].location}: both {id_header} and {other_header} could name the cases; "
            f"choose with {format_option('id')}"
        )
        # A column with fewer values than the pair would repeat an id, so it is offered as a part.
        pair_count = len(np.unique(id_codes * len(example_rows) + other_codes))
        value_counts = {id_header: len(np.unique(id_codes)), other_header: len(example_rows)}
        suggestions = [SuggestedOption("id", header) for header, count in value_counts.items() if count == pair_count]
        if not suggestions:
            suggestions = _suggest_ambiguous_ids(table, index, [id_header, other_header], pair_count)
        raise UnresolvedSettingsError([UnresolvedSetting("id", "", question, suggestions)])


def _suggest_ambiguous_ids(
    table: ConcatenatedTable, table_index: int, headers: list[str], pair_count: int
) -> list[SuggestedOption]:
    """Return each of two columns as the id if the runs pair them differently, else first both as a composite id."""
    suggestions = [SuggestedOption("id", header) for header in headers]
    if pair_count > table.tables[table_index].row_count:
        return suggestions
    return [SuggestedOption("id", headers[::-1]), *suggestions]
