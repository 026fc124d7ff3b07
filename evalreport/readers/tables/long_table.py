"""Pivots a long table, which has a row for each score of a response, to a row for each response."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from evalreport.readers.field_names import find_name_value_fields, is_id_field
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.named_scores import (
    MIN_DENSITY,
    ScoreNames,
    encode_score_names,
    index_entries,
    pivot_entries,
    select_entries,
)
from evalreport.utils.column_names import ATTEMPT_COLUMNS, is_failure_column
from evalreport.utils.errors import InputError
from evalreport.utils.names import is_id_column, normalize_column_name

_RESPONSE_COLUMNS = ("system", "model", "repeat", "epoch", "trial", *ATTEMPT_COLUMNS)
"""The columns that distinguish several responses to one case."""


class _Grouping(NamedTuple):
    """The rows of the long table, grouped by response."""

    key_columns: Sequence[Column]
    group_of_row: NDArray[np.int32]
    first_rows: NDArray[np.int32]
    """The first row of each group, in ascending order."""


def pivot_long_table(table: InputTable, id_names: Collection[str], requested_columns: Collection[str]) -> InputTable:
    """Return `table` with a column for each score name.

    It is returned unchanged if it is not a long table, or if the study requests its name or value column.
    """
    fields = find_name_value_fields(table.columns)
    if not fields or table.columns[fields[0]].is_numeric:
        return table
    name_column, value_column = (table.columns[field] for field in fields)
    score_names = encode_score_names(name_column.cells)
    if not score_names:
        return table
    score_keys = set(map(normalize_column_name, score_names.names))
    requested_keys = set(map(normalize_column_name, requested_columns))
    if (requested_keys - score_keys) & set(fields):
        return table
    is_single_name_requested = len(score_keys) == 1 and score_keys <= requested_keys - table.columns.keys()
    if len(score_keys) < 2 and not is_single_name_requested:
        return table

    other_columns = {key: column for key, column in table.columns.items() if key not in fields}
    result = _find_grouping(table.location, other_columns, score_names, id_names, requested_keys - score_keys)
    if result is None:
        return table
    grouping, entry_grid = result
    if len(unnamed_rows := np.flatnonzero(score_names.codes < 0)):
        unnamed_scores = unnamed_rows[~value_column.empty_mask[unnamed_rows]]
        if len(unnamed_scores):
            raise InputError(
                f"{table.locate_row(int(unnamed_scores[0]))}: {name_column.header} is empty, but "
                f"{value_column.header} is not; name the metric of every score"
            )

    columns = {}
    varying_columns = []
    for key, column in other_columns.items():
        first_cells = select_entries(column.header, column, grouping.first_rows)
        if column in grouping.key_columns or first_cells.cells.gather(grouping.group_of_row).equals(column.cells):
            columns[key] = first_cells
            continue
        varying_columns.append(column)
        # A row without a score name describes the whole response, as the record of a failed call does.
        if len(unnamed_rows) and is_failure_column(column.header):
            columns[key] = select_entries(column.header, column, entry_grid[-1])
    value_column = Column(value_column.header, value_column.cells.rechunk())
    value_columns = [value_column] * len(score_names.names)
    pivoted = pivot_entries(
        table.location, score_names.names, entry_grid, value_columns, varying_columns, columns, value_column.header
    )
    first_rows, locate_long_row = grouping.first_rows, table.locate_row
    return replace(
        table,
        row_count=len(first_rows),
        columns=columns | pivoted.scores | pivoted.field_columns,
        locate_row=lambda row: locate_long_row(int(first_rows[row])),
        named_score_columns=frozenset(pivoted.scores),
        score_fields=pivoted.field_headers,
    )


def _find_grouping(
    location: str,
    columns: dict[str, Column],
    score_names: ScoreNames,
    id_names: Collection[str],
    requested_keys: Collection[str],
) -> tuple[_Grouping, NDArray[np.int32]] | None:
    """Return the grouping by the first key that identifies a response, with its `index_entries`, or None."""
    row_count, name_count = len(score_names.codes), len(score_names.names)
    requested_columns = [column for key, column in columns.items() if key in requested_keys]
    response_columns = [column for key, column in columns.items() if key in _RESPONSE_COLUMNS]
    standard_ids = [column for column in columns.values() if is_id_column(column.header, id_names)]
    named_ids = [*standard_ids, *(column for column in columns.values() if is_id_field(column.header))]
    id_columns = [*named_ids, *requested_columns]

    # A requested column may be the repeat number, which is part of the key, or per-score text, which is not.
    keys = [(column, *response_columns) for column in id_columns]
    keys += [(column, *response_columns, *requested_columns) for column in id_columns]
    if not named_ids:
        keys += [(column, *response_columns) for column in columns.values()]
    for key_columns in dict.fromkeys(keys):
        grouping = _group_rows(key_columns)
        group_count = len(grouping.first_rows)
        if group_count == row_count and name_count > 1:
            continue
        # A column that is not an id identifies the case only if each of its values has nearly all the score names.
        if key_columns[0] not in id_columns and row_count < MIN_DENSITY * name_count * group_count:
            continue
        entry_grid = index_entries(location, score_names, grouping.group_of_row, group_count)
        if entry_grid is not None:
            return grouping, entry_grid
    if not standard_ids:
        return None

    # A score that occurs twice starts a second row with the same id, which is a duplicate or a retry as in any table.
    key_columns = (standard_ids[0], *response_columns, *requested_columns)
    entries = pl.DataFrame({"group": _group_rows(key_columns).group_of_row, "name": score_names.codes})
    occurrences = entries.select(pl.int_range(pl.len()).over("group", "name")).to_series()
    grouping = _group_rows((*key_columns, Column("occurrence", occurrences)))
    if len(grouping.first_rows) == row_count:
        return None
    entry_grid = index_entries(location, score_names, grouping.group_of_row, len(grouping.first_rows))
    return None if entry_grid is None else (grouping, entry_grid)


def _group_rows(key_columns: Sequence[Column]) -> _Grouping:
    """Return the groups of rows that are equal in all `key_columns`, numbered in order of first appearance."""
    keys = pl.DataFrame({str(index): column.cells for index, column in enumerate(dict.fromkeys(key_columns))})
    # The rows of a response are usually adjacent, so only the first row of each run of equal keys is hashed.
    is_run_start = keys.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series().scatter(0, True)
    run_starts = is_run_start.arg_true().to_numpy().astype(np.int32)
    run_keys = keys.filter(is_run_start)
    first_runs = run_keys.with_row_index("run").select(pl.col("run").first().over(keys.columns)).to_series().to_numpy()
    is_first_run = first_runs == np.arange(len(first_runs))
    group_of_run = (np.cumsum(is_first_run, dtype=np.int32) - 1)[first_runs]
    group_of_row = np.repeat(group_of_run, np.diff(run_starts, append=len(keys)))
    return _Grouping(key_columns, group_of_row, run_starts[is_first_run])
