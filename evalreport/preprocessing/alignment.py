"""Aligns the input rows into one grid for each system: a matrix of row indices, items by repeats.

An item is a case or, if the study declares `model`, a (case, model) pair. Items are sorted by id as text, so the
order of the input rows never affects a result.

Each run of a trend may have different cases. Its stored grid then covers only its own items, which keeps memory
proportional to the row count, and its grid over all items is computed on demand.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from evalreport.numerals import format_count
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting, UnresolvedSettingsError
from evalreport.preprocessing.expected_repeats import mask_expected_repeats
from evalreport.preprocessing.filters import check_dropped_systems, filter_rows
from evalreport.preprocessing.id_consistency import check_id_consistency
from evalreport.preprocessing.ids import CaseIds
from evalreport.preprocessing.lazy_sequence import LazySequence
from evalreport.preprocessing.normalization import EXCLUSION_CODES, NormalizedRows, normalize_rows
from evalreport.preprocessing.redaction import IdRedactor, redact_system_names
from evalreport.preprocessing.repeats import RepeatIndexer
from evalreport.preprocessing.roles import Roles, find_roles
from evalreport.preprocessing.systems import LoadedInputs, System, require_run_column
from evalreport.preprocessing.unpaired import require_unpaired_options, separate_ids_by_system
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.schema.messages import Note
from evalreport.schema.records import Exclusion
from evalreport.stats.types import Bools, Ints
from evalreport.study.model import Study
from evalreport.utils import limits
from evalreport.utils.errors import InputError, format_option, on_command_line, quote_value
lazy from evalreport.preprocessing.row_keys import RowKeys


class RowCounts(NamedTuple):
    """The input rows of one system."""

    total: int
    dropped_by_code: Ints
    """For each value of `EXCLUSION_CODES`, the number of rows that are not in the system's grid for that reason."""


@dataclass(frozen=True)
class AlignedDataset:
    """The input rows, indexed by system, item and repeat."""

    table: ConcatenatedTable
    systems: list[str]
    roles: Roles
    system_items: list[Ints] | None
    """For each system, the items that it is expected to have. None if every system is expected to have all items."""
    system_grids: list[Ints]
    """For each system, a matrix of its expected items by repeats: the row in `table`, or -1 for no response."""
    expected_repeats: list[Bools] | None
    """For each system, the cells of its grid at which a response is expected. None if all are."""
    repeat_names: list[list[str]]
    models: list[str]
    id_field: ConcatenatedColumn
    id_redactor: IdRedactor
    id_rows: Ints
    """For each case, a row that contains its id."""
    cases_table_index: int | None
    cases_file_rows: Ints | None
    """For each case, its row in the cases file."""
    is_failed_row: Bools
    """For each row, whether its response failed or never ran. An empty cell in such a row means unknown."""
    exclusion_codes: NDArray[np.int8]
    """For each row, the value of `EXCLUSION_CODES` for the reason to exclude it, or 0."""
    row_counts: list[RowCounts]
    structural_columns: list[str]
    """The columns that name systems, number repeats or attempts, mark failures or describe one named score."""
    diagnostics: list[Diagnostic]
    counts_failed_costs: bool = True
    """Whether a failed row keeps its value in a column of money or tokens."""

    @property
    def case_count(self) -> int:
        return len(self.id_rows)

    @property
    def items_per_case(self) -> int:
        return len(self.models) or 1

    @property
    def item_count(self) -> int:
        return self.case_count * self.items_per_case

    @cached_property
    def grids(self) -> Sequence[Ints]:
        """`system_grids`, expanded to all items."""
        return self.expand_each_system(self.system_grids, -1)

    def get_expected_items(self, system: int) -> Ints:
        """Return the indices of the items that `system` is expected to have."""
        return np.arange(self.item_count) if self.system_items is None else self.system_items[system]

    def restrict_to_system[Array: NDArray[Any]](self, system: int, values: Array) -> Array:
        """Return the entries of `values`, an array over all items, for the expected items of `system`."""
        return values if self.system_items is None else cast(Array, values[self.system_items[system]])

    def expand_to_all_items[Array: NDArray[Any]](self, system: int, values: Array, fill: float) -> Array:
        """Return `values`, an array over the expected items of `system`, padded with `fill` to cover all items."""
        if self.system_items is None:
            return values
        expanded = np.full((self.item_count, *values.shape[1:]), fill, values.dtype)
        expanded[self.system_items[system]] = values
        return cast(Array, expanded)

    def expand_each_system[Array: NDArray[Any]](self, arrays: Sequence[Array], fill: float) -> Sequence[Array]:
        """Return `expand_to_all_items` of each system's array, computed on access."""
        if self.system_items is None:
            return arrays
        return LazySequence(len(arrays), lambda system: self.expand_to_all_items(system, arrays[system], fill))

    def reduce_across_systems[Array: NDArray[Any]](self, grids: Iterable[Array], ufunc: np.ufunc, fill: float) -> Array:
        """Return, for each item, `ufunc` reduced over all systems and repeats, starting from `fill`."""
        result = None
        for system, grid in enumerate(grids):
            if result is None:
                result = np.full(self.item_count, fill, grid.dtype)
            items = slice(None) if self.system_items is None else self.system_items[system]
            result[items] = ufunc(result[items], ufunc.reduce(grid, axis=1))
        return cast(Array, result)

    def count_cases(self, items: Ints) -> int:
        """Return the number of distinct cases among `items`, which must be sorted."""
        if not self.models or not len(items):
            return len(items)
        return 1 + int(np.count_nonzero(np.diff(items // self.items_per_case)))

    def get_redacted_ids(self, items: Ints) -> list[str]:
        """Return the case id of each item, in the form that may be published."""
        return self.id_redactor.redact(self.get_raw_ids(items))

    def get_raw_ids(self, items: Ints) -> list[str]:
        """Return the case id of each item, as it is in the input."""
        return self.table.get_texts(self.id_field, self.id_rows[items // self.items_per_case])

    def get_item_labels(self, items: Ints) -> list[str]:
        """Return the redacted case id of each item, followed by its model if the study has models."""
        ids = self.get_redacted_ids(items)
        if not self.models:
            return ids
        return [
            f"{case_id} ({self.models[model]})" for case_id, model in zip(ids, items % len(self.models), strict=True)
        ]

    def is_in_cases_file(self, column: ConcatenatedColumn) -> bool:
        return self.cases_table_index is not None and column[self.cases_table_index] is not None

    def get_source_rows(self, column: ConcatenatedColumn, system_items_only: bool = False) -> Sequence[Ints]:
        """Return the grids of rows that supply `column`: one for the cases file if it has it, else one per system."""
        if self.cases_file_rows is not None and self.is_in_cases_file(column):
            return [np.repeat(self.cases_file_rows, self.items_per_case)[:, None]]
        return self.system_grids if system_items_only else self.grids


class _SystemResponses(NamedTuple):
    """The selected rows of one system, and the item of each row."""

    system: System
    rows: Ints
    items: Ints


def align_dataset(study: Study, inputs: LoadedInputs) -> AlignedDataset:
    """Return the rows that the study selects, indexed by system, item and repeat."""
    if not study.paired:
        require_unpaired_options(study)
    table = inputs.table
    normalized = normalize_rows(study, inputs)
    if len(inputs.systems) == 1 and (study.baseline or study.has_limits or any(rule.paired for rule in study.rules)):
        _ask_for_system_column(study, inputs, normalized.ids)
    roles = find_roles(study, inputs.systems)
    exclusion_codes = normalized.exclusion_codes
    is_superseded = exclusion_codes == EXCLUSION_CODES[Exclusion.OTHER_ATTEMPT]
    row_mask = filter_rows(study, inputs, normalized.ids, roles, normalized.is_failed)
    exclusion_codes[~row_mask] = EXCLUSION_CODES[Exclusion.WHERE]
    row_mask &= ~is_superseded
    if study.paired:
        ids, consistency_diagnostics = check_id_consistency(study, inputs, normalized.ids, row_mask)
    else:
        ids, consistency_diagnostics = separate_ids_by_system(inputs, normalized.ids), [Note.UNPAIRED()]
    diagnostics = [*inputs.diagnostics, *normalized.diagnostics, *consistency_diagnostics]

    systems, rows_by_system, system_diagnostics = _select_systems(study, inputs, roles, row_mask)
    diagnostics += system_diagnostics
    if len(systems) < len(inputs.systems):
        roles = find_roles(study, systems)

    # The cases are the selected ids of the cases file if there is one, else the selected ids of the runs.
    is_selected_id = np.zeros(len(ids.example_rows), bool)
    cases_file_rows = None
    if inputs.cases_table_index is None:
        is_selected_id[ids.codes if row_mask.all() else ids.codes[row_mask]] = True
    else:
        cases_file_rows = _find_cases_file_rows(table, ids, inputs.cases_table_index)
        is_listed = cases_file_rows >= 0
        is_selected_id[is_listed] = row_mask[cases_file_rows[is_listed]]
        diagnostics += _check_unlisted_ids(study, table, ids, is_listed, inputs.cases_table_index, rows_by_system)
        exclusion_codes[row_mask & ~is_selected_id[ids.codes]] = EXCLUSION_CODES[Exclusion.WHERE]
        exclusion_codes[row_mask & ~is_listed[ids.codes]] = EXCLUSION_CODES[Exclusion.UNLISTED]
        row_mask &= is_selected_id[ids.codes]
        rows_by_system = [rows[row_mask[rows]] for rows in rows_by_system]
        cases_file_rows = cases_file_rows[is_selected_id]

    model_of_row, models = _find_models(study, inputs, row_mask)
    items_per_case = len(models) or 1
    item_count = int(is_selected_id.sum()) * items_per_case
    item_of_row = ids.codes if is_selected_id.all() else (np.cumsum(is_selected_id) - 1)[ids.codes]
    if models:
        item_of_row = item_of_row * items_per_case + model_of_row
    responses = [
        _SystemResponses(system, rows, item_of_row[rows]) for system, rows in zip(systems, rows_by_system, strict=True)
    ]

    system_items = None
    if not study.paired and len(systems) > 1:
        system_items = [np.unique(items) for _, _, items in responses]
    elif study.trend and cases_file_rows is None:
        system_items = _infer_expected_trend_items([items for _, _, items in responses], items_per_case)
        if all(len(items) == item_count for items in system_items):
            system_items = None

    grids, repeat_names = _build_grids(study, inputs, ids, responses, normalized, item_count, system_items)
    # The variance between repeats needs two responses to each case.
    expected_repeats = mask_expected_repeats(grids, system_items, item_count, min_repeats=2 if study.fixed_cases else 1)
    if expected_repeats is None:
        diagnostics += _check_repeat_counts(table, ids, systems, grids)
    else:
        min_count = min(int(mask.sum(axis=1).min()) for mask in expected_repeats)
        diagnostics.append(Note.REPEATS_VARY_BY_CASE(min_count=min_count, max_count=max(map(len, repeat_names))))

    return AlignedDataset(
        table=table,
        systems=[system.name for system in systems],
        roles=roles,
        system_items=system_items,
        system_grids=grids,
        expected_repeats=expected_repeats,
        repeat_names=repeat_names,
        models=models,
        id_field=ids.field,
        id_redactor=ids.redactor,
        id_rows=ids.example_rows[is_selected_id],
        cases_table_index=inputs.cases_table_index,
        cases_file_rows=cases_file_rows,
        is_failed_row=normalized.is_failed,
        exclusion_codes=exclusion_codes,
        row_counts=_count_rows(inputs, systems, row_mask, exclusion_codes),
        structural_columns=normalized.structural_columns,
        diagnostics=diagnostics,
    )


def _ask_for_system_column(study: Study, inputs: LoadedInputs, ids: CaseIds) -> None:
    """Raise `UnresolvedSettingsError` if a column could split the only system into those that the study compares."""
    row_keys = RowKeys(study, inputs)
    id_codes = ids.codes[inputs.system_of_row >= 0]
    suggestions = row_keys.suggest_for_duplicates(_get_id_names(study, ids), id_codes) or row_keys.suggest_without_id()
    if suggestions := [suggestion for suggestion in suggestions if suggestion.key == "system"]:
        question = f"{inputs.table.tables[0].location}: a comparison needs two systems. Which column names them?"
        raise UnresolvedSettingsError([UnresolvedSetting("systems", "", question, suggestions)])


def _get_id_names(study: Study, ids: CaseIds) -> list[str]:
    return list(study.id_columns) or [column.header for column in ids.field[:1] if column]


def _count_rows(
    inputs: LoadedInputs, systems: list[System], row_mask: Bools, exclusion_codes: NDArray[np.int8]
) -> list[RowCounts]:
    """Return the row counts of each of `systems`. `row_mask` marks the rows that are in a grid."""
    # Index 0 is the cases file.
    totals = np.bincount(inputs.system_of_row + 1, minlength=len(inputs.systems) + 1)
    dropped_counts = np.zeros((len(totals), len(EXCLUSION_CODES) + 1), np.intp)
    np.add.at(dropped_counts, (inputs.system_of_row[~row_mask] + 1, exclusion_codes[~row_mask]), 1)
    index_by_system = {system: index for index, system in enumerate(inputs.systems, 1)}
    return [RowCounts(int(totals[index]), dropped_counts[index]) for index in map(index_by_system.__getitem__, systems)]


def _select_systems(
    study: Study, inputs: LoadedInputs, roles: Roles, row_mask: Bools
) -> tuple[list[System], list[Ints], list[Diagnostic]]:
    """Return the systems that have a selected row, the selected rows of each, and notes on the dropped systems."""
    rows_by_system = [
        np.flatnonzero(row_mask & (inputs.system_of_row == index)) for index in range(len(inputs.systems))
    ]
    diagnostics = check_dropped_systems(study, inputs, roles, [len(rows) > 0 for rows in rows_by_system])
    indices = [index for index, rows in enumerate(rows_by_system) if len(rows)]
    if study.trend and study.baseline and study.candidate:
        indices.sort(key=lambda index: inputs.systems[index].name != roles.baseline)
    return [inputs.systems[index] for index in indices], [rows_by_system[index] for index in indices], diagnostics


def _infer_expected_trend_items(items_by_run: list[Ints], items_per_case: int) -> list[Ints]:
    """Return the expected items of each run. A run with no new case inherits those of the previous run."""
    expected_items = []
    expected_cases = np.zeros(0, np.intp)
    for items in items_by_run:
        run_cases = np.unique(items // items_per_case)
        if not np.isin(run_cases, expected_cases, assume_unique=True).all():
            expected_cases = run_cases
        expected_items.append((expected_cases[:, None] * items_per_case + np.arange(items_per_case)).ravel())
    return expected_items


def _build_grids(
    study: Study,
    inputs: LoadedInputs,
    ids: CaseIds,
    responses: list[_SystemResponses],
    normalized: NormalizedRows,
    item_count: int,
    system_items: list[Ints] | None,
) -> tuple[list[Ints], list[list[str]]]:
    """Return each system's grid of row indices, and the names of its repeats."""
    table = inputs.table
    indexer = RepeatIndexer(table, normalized.repeat_column)
    max_responses = 1
    if normalized.repeat_name:
        max_responses = max(int(np.bincount(items).max(initial=0)) for _, _, items in responses)

    grids = []
    repeat_names = []
    cell_count = 0
    for index, (system, rows, items) in enumerate(responses):
        if not len(rows):
            raise InputError(
                f"{system.name}: none of its ids is among the chosen cases; check the ids and {format_option('where')}"
            )
        if system_items is None:
            item_indices, grid_height = items, item_count
        else:
            item_indices, grid_height = np.searchsorted(system_items[index], items), len(system_items[index])
        # Under a budget, files with no case in common are batches of one run, and not its repeats.
        if study.budget and _are_tables_disjoint(table, rows, item_indices):
            system = system._replace(has_disjoint_tables=True)
        repeat_indices, names = indexer.assign_indices(system, rows, item_indices, max_responses)
        cell_count += grid_height * len(names)
        limits.require_at_most(cell_count, limits.MAX_CELLS, "cases × systems × repeats", "split the study")
        grid = np.full((grid_height, len(names)), -1)
        grid[item_indices, repeat_indices] = rows
        if np.count_nonzero(grid >= 0) < len(rows):
            cell_indices = item_indices * len(names) + repeat_indices
            selected_rows = np.concatenate([response.rows for response in responses])
            raise _make_duplicate_id_error(
                study, inputs, ids, selected_rows, rows, cell_indices, normalized.repeat_name
            )
        grids.append(grid)
        repeat_names.append(names)
    return grids, repeat_names


def _check_repeat_counts(
    table: ConcatenatedTable, ids: CaseIds, systems: list[System], grids: list[Ints]
) -> list[Diagnostic]:
    """Return notes if under 10% of a system's items have its last repeat, or two systems differ in repeat count."""
    notes: list[Diagnostic] = []
    repeat_counts = []
    for system, grid in zip(systems, grids, strict=True):
        item_count, repeat_count = grid.shape
        repeat_counts.append((system.name, repeat_count))
        last_repeat_rows = grid[:, -1]
        if repeat_count > 1 and 0 < np.count_nonzero(last_repeat_rows >= 0) < item_count / 10:
            [case_id] = ids.redactor.redact(table.get_texts(ids.field, [int(last_repeat_rows.max())]))
            notes.append(Note.MAX_REPEATS(system=system.name, count=repeat_count, case=case_id))
    if len(grids) == 2 and grids[0].shape[1] != grids[1].shape[1]:
        notes.append(Note.UNEVEN_REPEATS(counts=repeat_counts))
    return notes


def _are_tables_disjoint(table: ConcatenatedTable, rows: Ints, items: Ints) -> bool:
    """Return whether each item's rows all come from one input table."""
    table_of_row = np.searchsorted(table.row_offsets, rows, side="right")
    table_of_item = np.zeros(items.max() + 1, np.intp)
    table_of_item[items] = table_of_row
    return bool((table_of_item[items] == table_of_row).all())


def _find_cases_file_rows(table: ConcatenatedTable, ids: CaseIds, cases_table_index: int) -> Ints:
    """Return each id's row in the cases file, or -1 if it is not listed there."""
    rows = np.arange(table.row_count)[table.get_row_slice(cases_table_index)]
    row_of_id = np.full(len(ids.example_rows), -1)
    row_of_id[ids.codes[rows]] = rows
    if np.count_nonzero(row_of_id >= 0) < len(rows):
        first_row, duplicate_row = _find_first_duplicate(rows, ids.codes[rows])
        case_id = quote_value(table.get_text(ids.field, duplicate_row))
        raise InputError(
            f"{table.locate_row(duplicate_row)}: the id {case_id} is also at {table.locate_row(first_row)}; "
            "list each case once"
        )
    return row_of_id


def _check_unlisted_ids(
    study: Study,
    table: ConcatenatedTable,
    ids: CaseIds,
    is_listed: Bools,
    cases_table_index: int,
    rows_by_system: list[Ints],
) -> list[Diagnostic]:
    """Return diagnostics for the ids that the runs have and the cases file lacks."""
    location = table.tables[cases_table_index].location
    run_row_count = int(table.row_offsets[cases_table_index])
    if not is_listed[ids.codes[:run_row_count]].any():
        run_id, listed_id = map(quote_value, table.get_texts(ids.field, [0, run_row_count]))
        raise InputError(
            f"{location}: no id in common with the runs ({listed_id} here, {run_id} there); "
            f"check {format_option('cases')} and {format_option('id')}"
        )
    if is_listed.all():
        return []
    example_ids = ids.redactor.redact(table.get_texts(ids.field, ids.example_rows[~is_listed][:3]))
    diagnostics: list[Diagnostic] = [Note.UNLISTED_IDS(count=int(np.count_nonzero(~is_listed)), some=example_ids)]

    # Only an id that could have been compared can hide a regression. A trend's verdict uses its last two runs.
    compared_runs = rows_by_system[-2:] if study.trend else rows_by_system
    run_count_by_id = sum(np.bincount(ids.codes[rows], minlength=len(is_listed)) > 0 for rows in compared_runs)
    comparable_count = int(np.count_nonzero(~is_listed & (run_count_by_id >= min(2, len(rows_by_system)))))
    if comparable_count and not study.unlisted:
        question = (
            f"Which cases count? {location} does not list {format_count(comparable_count, 'id')} of the runs, "
            "where a regression could hide. Add them to it, or leave them out on purpose:"
        )
        diagnostics.append(UnresolvedSetting("cases", "", question, [SuggestedOption("unlisted", "skip")], "verdict"))
    return diagnostics


def _find_models(study: Study, inputs: LoadedInputs, row_mask: Bools) -> tuple[Ints, list[str]]:
    """Return each row's model index and the sorted, redacted model names. Both are empty without `study.model`."""
    if not study.model:
        return np.zeros(0, np.intp), []
    table = inputs.table
    column = require_run_column(inputs, study.model, "model")
    codes, example_rows = table.factorize(column)
    limits.require_at_most(
        len(example_rows),
        limits.MAX_SYSTEMS,
        f"models in {quote_value(study.model)}",
        f"check {format_option('model')}",
    )
    is_used = np.bincount(codes[row_mask & (codes >= 0)], minlength=len(example_rows)) > 0
    raw_names = table.get_texts(column, example_rows[is_used])
    if "" in raw_names:
        raise InputError(f"{table.locate_row(example_rows[0])}: {study.model} is empty; each row needs its model")
    names = redact_system_names(raw_names)
    name_index_of_row = (np.cumsum(is_used) - 1)[codes]
    rank_of_name = np.argsort(np.argsort(names))
    return rank_of_name[name_index_of_row], sorted(names)


def _find_first_duplicate(rows: Ints, keys: Ints) -> tuple[int, int]:
    """Return the first and second rows of the key that is repeated earliest."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first_occurrences = first_indices[inverse]
    duplicate_index = int((first_occurrences != np.arange(len(keys))).argmax())
    return int(rows[first_occurrences[duplicate_index]]), int(rows[duplicate_index])


def _make_duplicate_id_error(
    study: Study,
    inputs: LoadedInputs,
    ids: CaseIds,
    selected_rows: Ints,
    rows: Ints,
    cell_indices: Ints,
    repeat_column: str | None,
) -> InputError:
    """Return the error for two of one system's `rows` that map to the same cell. `selected_rows` are of all systems."""
    table = inputs.table
    first_row, duplicate_row = _find_first_duplicate(rows, cell_indices)
    system_column = table.get_column("system")
    system_name = table.get_text(system_column, duplicate_row)
    if len(table.tables) > 1 and system_name != table.get_text(system_column, first_row):
        if all(system_name in column.text for column in system_column if column):
            condition = f"system={system_name}" if on_command_line.get() else {"system": system_name}
            hint = f"compare one of them with {format_option('where', condition)}"
        else:
            hint = f"compare them all with {format_option('system', 'system')}"
        location = table.tables[table.get_table_index(duplicate_row)].location
        return InputError(f"{location}: holds several systems; {hint}")

    case_id = quote_value(table.get_text(ids.field, duplicate_row))
    table_index = table.get_table_index(duplicate_row)
    input_table, row_offset = table.tables[table_index], table.row_offsets[table_index]
    if input_table.shard_paths and any(first_row < row_offset + end <= duplicate_row for end in input_table.shard_ends):
        return InputError(
            f"{table.locate_row(duplicate_row)}: the id {case_id} is also at {table.locate_row(first_row)}, but files "
            f"that differ only at a * of {input_table.location} are shards of one run. In place of *, write {{repeat}} "
            "if they repeat the same cases, {system} if they are runs, or a name such as {subset} if their ids restart"
        )
    qualifier = f" with the same {repeat_column}" if repeat_column else ""
    row_keys, id_codes = RowKeys(study, inputs, selected_rows), ids.codes[selected_rows]
    suggestions = row_keys.suggest_for_duplicates(_get_id_names(study, ids), id_codes)
    advice = "say which column tells them apart" if suggestions else "say which row counts if one is a retry"
    are_most_duplicates = row_keys.are_most_rows_duplicates(id_codes)
    if not (suggestions and are_most_duplicates):
        policies = ("repeats", "last", "first") if are_most_duplicates else ("last", "first")
        suggestions += [SuggestedOption("retries", policy) for policy in policies]
    question = (
        f"{table.locate_row(duplicate_row)}: the id {case_id} is repeated{qualifier} "
        f"(first at {table.locate_row(first_row)}); remove one row, or {advice}:"
    )
    return UnresolvedSettingsError([UnresolvedSetting("id", "", question, suggestions)])
