"""Finds the repeat column, and assigns each response its repeat index."""

import numpy as np

from evalreport.numerals import get_natural_sort_key
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting, UnresolvedSettingsError
from evalreport.preprocessing.redaction import redact_repeat_labels
from evalreport.preprocessing.systems import LoadedInputs, System, get_column_basis
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.records import REPEAT_COLUMN
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Ints
from evalreport.study.model import REPEAT_COLUMNS, Study
from evalreport.utils.errors import format_list, format_option


def find_repeat_column(study: Study, inputs: LoadedInputs) -> tuple[str | None, list[Diagnostic]]:
    """Return the name of the declared or detected repeat column, or None, with diagnostics on how it was found."""
    if study.repeat:
        inputs.table.require_column(study.repeat, format_option("repeat"))
    name = study.repeat or _detect_repeat_column(study, inputs)
    if name is None:
        return None, []
    basis = get_column_basis(inputs, is_declared=bool(study.repeat))
    diagnostics: list[Diagnostic] = [ResolvedSetting("repeats", "", basis, name)]
    if basis == "certain":
        diagnostics.append(Note.REPEATS_FROM(column=name))
    return name, diagnostics


def _detect_repeat_column(study: Study, inputs: LoadedInputs) -> str | None:
    """Return the column with a standard repeat name. If there are several, only one may vary."""
    table = inputs.table
    reserved_names = (*study.id_columns, inputs.system_column, study.model)
    are_all_logs = all(run_table.log for run_table in table.tables[: inputs.cases_table_index])
    names = [REPEAT_COLUMN] if are_all_logs else REPEAT_COLUMNS
    columns = {name: table.get_column(name)[: inputs.cases_table_index] for name in names if name not in reserved_names}
    candidates = [name for name, column in columns.items() if any(column)]
    if len(candidates) > 1:
        varying_candidates = [name for name in candidates if len(table.factorize(columns[name]).first_rows) > 1]
        candidates = varying_candidates or candidates[:1]
    if len(candidates) > 1:
        question = (
            f"{table.tables[0].location}: each of {format_list(candidates)} could number the repeats; "
            f"choose with {format_option('repeat')}"
        )
        suggestions = [SuggestedOption("repeat", name) for name in candidates]
        raise UnresolvedSettingsError([UnresolvedSetting("repeats", "", question, suggestions)])
    return candidates[0] if candidates else None


class RepeatIndexer:
    """Assigns repeat indices from the repeat column, or from the file that a row came from."""

    def __init__(self, table: ConcatenatedTable, repeat_column: ConcatenatedColumn) -> None:
        self._table = table
        self._repeat_column = repeat_column
        self._codes = table.factorize(repeat_column).codes + 1 if any(repeat_column) else None

    def assign_indices(
        self, system: System, rows: Ints, items: Ints, max_responses: int
    ) -> tuple[Ints | int, list[str]]:
        """Return the repeat index of each of `rows`, or 0 for all of them, and the names of the repeats.

        `items` has the item of each row. `max_responses` is the largest response count of any system for one item.
        """
        are_files_repeats = len(system.table_indices) > 1 and not system.has_disjoint_tables
        if self._codes is None and not are_files_repeats:
            return 0, ["1"]
        labels = np.zeros(len(rows), np.intp) if self._codes is None else self._codes[rows]
        if are_files_repeats:
            # Combine the file and the repeat code into one integer.
            table_of_row = np.searchsorted(self._table.row_offsets, rows, side="right")
            labels = labels + table_of_row * (self._table.row_count + 1)
        _, first_indices, label_indices = np.unique(labels, return_index=True, return_inverse=True)
        label_count = len(first_indices)

        if are_files_repeats:
            names = _make_numeric_names(label_count)
        elif max_responses > 1 and label_count <= 2 * max_responses:
            names = self._table.get_texts(self._repeat_column, rows[first_indices])
        else:
            # The cases do not share labels, as with job numbers, so a label only orders the responses of its case.
            repeat_count = int(np.bincount(items).max())
            return _rank_labels_within_items(items, label_indices, label_count), _make_numeric_names(repeat_count)
        order = sorted(range(label_count), key=lambda index: get_natural_sort_key(names[index]))
        return np.argsort(order)[label_indices], redact_repeat_labels([names[index] for index in order])


def _make_numeric_names(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _rank_labels_within_items(items: Ints, label_indices: Ints, label_count: int) -> Ints:
    """Return the zero-based rank of each row's label among the distinct labels of its item."""
    pairs, pair_of_row = np.unique(items * label_count + label_indices, return_inverse=True)
    first_pair_of_item = np.searchsorted(pairs, pairs // label_count * label_count)
    ranks = np.arange(len(pairs)) - first_pair_of_item
    return ranks[pair_of_row]
