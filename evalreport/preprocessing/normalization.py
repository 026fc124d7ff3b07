"""The step after all readers, which gives every row its state: a response, a failed response, or excluded.

Readers only flatten their input and pass on what a tool states. Summary rows, retries and failure flags are resolved
here, so that they mean the same in every format.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.preprocessing.failed_rows import find_failed_rows
from evalreport.preprocessing.filters import filter_rows
from evalreport.preprocessing.ids import CaseIds, find_ids
from evalreport.preprocessing.repeats import find_repeat_column
from evalreport.preprocessing.retries import find_attempt_column, resolve_retries
from evalreport.preprocessing.roles import find_roles
from evalreport.preprocessing.summary_rows import reject_summary_rows
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.records import REPEAT_COLUMN
from evalreport.schema.records import Exclusion
from evalreport.stats.types import Bools, Ints
from evalreport.study.model import Study

EXCLUSION_CODES = {reason: code for code, reason in enumerate(Exclusion, 1)}
"""The code of each reason in an array over rows, in which 0 is a row that is not excluded."""


class NormalizedRows(NamedTuple):
    ids: CaseIds
    is_failed: Bools
    """For each row, whether its response failed, never ran or was excluded by its tool."""
    exclusion_codes: NDArray[np.int8]
    """For each row, the value of `EXCLUSION_CODES` for the reason to exclude it, or 0."""
    repeat_name: str | None
    repeat_column: ConcatenatedColumn
    structural_columns: list[str]
    """The columns that name systems, number repeats or attempts, mark failures or describe one named score."""
    diagnostics: list[Diagnostic]


def normalize_rows(study: Study, inputs: LoadedInputs) -> NormalizedRows:
    """Return the id and the state of every row of `inputs`."""
    table = inputs.table
    run_tables = table.tables[: inputs.cases_table_index]
    ids, id_diagnostics = find_ids(study, inputs)
    if not study.id and ids.discovered_column:
        study = replace(study, id=ids.discovered_column)
    reject_summary_rows(inputs, ids)
    repeat_name, repeat_diagnostics = find_repeat_column(study, inputs)
    repeat_column = table.get_column(repeat_name)[: len(run_tables)] if repeat_name else ()

    item_keys = [inputs.system_of_row.astype(np.intp, copy=False), ids.codes]
    repeat_keys = []
    if study.retries or find_attempt_column(study, table, len(run_tables)):
        model_column = table.get_column(study.model) if study.model else ()
        item_keys += [table.factorize(model_column).codes] if any(model_column) else []
        repeat_keys += [table.factorize(repeat_column).codes] if any(repeat_column) else []
        if study.where:
            # Only rows that `where` may select are attempts at one response, so every other row gets a unique key.
            may_fail = np.ones(table.row_count, bool)
            is_selected = filter_rows(study, inputs, ids, find_roles(study, inputs.systems), may_fail)
            item_keys.append(np.where(is_selected, -1, np.arange(table.row_count)))
    retries = resolve_retries(study, table, len(run_tables), [*item_keys, *repeat_keys])
    structural_columns = [inputs.system_column, repeat_name, *retries.attempt_columns]
    if retries.repeat_order is not None:
        repeat_name = repeat_name or next(iter(retries.attempt_columns), REPEAT_COLUMN)
        repeat_column = _make_repeat_column(table, retries.repeat_order, item_keys)[: len(run_tables)]

    exclusion_codes = np.zeros(table.row_count, np.int8)
    for row_offset, run_table in zip(table.row_offsets, run_tables, strict=False):
        for row, reason in run_table.excluded_rows.items():
            exclusion_codes[row_offset + row] = EXCLUSION_CODES[reason]
    is_excluded_by_tool = exclusion_codes > 0
    exclusion_codes[retries.is_superseded] = EXCLUSION_CODES[Exclusion.OTHER_ATTEMPT]

    failed_rows = find_failed_rows(study, inputs, is_counted=exclusion_codes == 0)
    structural_columns += [*failed_rows.columns, *(key for run_table in run_tables for key in run_table.score_fields)]
    structural_columns += dict.fromkeys(name for run_table in run_tables for name in run_table.path_columns)
    return NormalizedRows(
        ids=ids,
        is_failed=failed_rows.row_mask | is_excluded_by_tool,
        exclusion_codes=exclusion_codes,
        repeat_name=repeat_name,
        repeat_column=repeat_column,
        structural_columns=list(filter(None, structural_columns)),
        diagnostics=[*id_diagnostics, *retries.diagnostics, *failed_rows.diagnostics, *repeat_diagnostics],
    )


def _make_repeat_column(table: ConcatenatedTable, order: Ints, item_keys: list[Ints]) -> ConcatenatedColumn:
    """Return a column that numbers the rows of each item from 1. The rows of an item are adjacent in `order`."""
    table_of_row = np.searchsorted(table.row_offsets, order, side="right")
    sorted_keys = [table_of_row, *(key[order] for key in item_keys)]
    is_first = np.append(True, np.logical_or.reduce([np.diff(key) != 0 for key in sorted_keys]))
    positions = np.arange(len(order))
    numbers = np.zeros(table.row_count)
    numbers[order] = 1 + positions - np.maximum.accumulate(positions * is_first)
    return table.make_column(REPEAT_COLUMN, numbers)
