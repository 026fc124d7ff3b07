"""Rejects a row of totals or averages, which would otherwise be scored as a case."""

import numpy as np

from evalreport.preprocessing.ids import CaseIds
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.score_parsing import parse_column_scores
from evalreport.stats.types import Ints
from evalreport.utils.column_names import SUMMARY_ROW_IDS, is_summary_row_id
from evalreport.utils.errors import InputError, quote_value

# An average is often rounded to two decimals.
_ROUNDING_TOLERANCE = 0.005


def reject_summary_rows(inputs: LoadedInputs, ids: CaseIds) -> None:
    """Raise `InputError` for a row with an id such as "Total" that ends a spreadsheet or aggregates the other rows."""
    for index, (table, id_field) in enumerate(zip(inputs.table.tables, ids.field, strict=True)):
        # `ids` may have a prefix from a path pattern, which the table's own column lacks.
        id_column = id_field and table.find_column(id_field.header)
        if table.log or not id_column or id_column.is_numeric:
            continue
        for shard_end in table.shard_ends or (table.row_count,):
            if table.is_spreadsheet and is_summary_row_id(last_id := id_column.cells[shard_end - 1]):
                raise InputError(
                    f"{table.locate_row(shard_end - 1)}: the last row, {quote_value(last_id)}, looks like a summary; "
                    "delete it, or move it up if it is a case"
                )
        labelled_rows = id_column.find_rows(SUMMARY_ROW_IDS)
        systems = inputs.system_of_row[inputs.table.get_row_slice(index)]
        if not len(labelled_rows):
            continue
        groups = systems + len(inputs.systems) * table.get_shard_indices()
        _, first_indices = np.unique(groups[labelled_rows], return_index=True)
        for row in labelled_rows[first_indices].tolist():
            other_rows = np.setdiff1d(np.flatnonzero(groups == groups[row]), labelled_rows)
            if header := _find_aggregated_column(table, row, other_rows):
                raise InputError(
                    f"{table.locate_row(row)}: the row {quote_value(id_column.cells[row])} looks like a summary, "
                    f"since its {header} is the sum or the mean of the others; delete it, or rename it if it is a case"
                )


def _find_aggregated_column(table: InputTable, row: int, other_rows: Ints) -> str | None:
    """Return the header of a column in which `row` has the sum or the mean of `other_rows`, and none has its value."""
    for column in table.columns.values():
        try:
            values = parse_column_scores(table, column).values
        except InputError:
            continue
        other_values = values[other_rows][np.isfinite(values[other_rows])]
        if len(other_values) < 2 or not np.isfinite(values[row]) or values[row] in other_values:
            continue
        tolerance = _ROUNDING_TOLERANCE * min(1, np.ptp(other_values))
        if np.isclose(values[row], [other_values.sum(), other_values.mean()], atol=tolerance).any():
            return column.header
    return None
