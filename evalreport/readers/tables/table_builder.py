"""Builds an `InputTable` from parsed columns: concatenates batches, drops blank rows and validates headers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from evalreport.readers.tables.column import Column, clean_text
from evalreport.readers.tables.input_table import InputTable, find_blank_rows
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value
from evalreport.utils.names import normalize_column_name

_PANDAS_INDEX_NAME = re.compile(r"unnamed:_\d+|__index_level_\d+__")


class _ColumnBuilder:
    def __init__(self, header: str) -> None:
        self._header = " ".join(header.split())
        self._chunks: list[pl.Series] = []
        self._row_count = 0

    def append(self, cells: pl.Series) -> None:
        self._chunks.append(clean_text(cells) if cells.dtype == pl.String else cells)
        self._row_count += len(cells)

    def pad_to(self, row_count: int) -> None:
        if self._row_count < row_count:
            self.append(pl.repeat("", row_count - self._row_count, eager=True))

    def build(self) -> Column:
        return Column(self._header, pl.concat(self._chunks))


def concatenate_batches[Key](location: str, batches: Iterable[Mapping[Key, pl.Series]]) -> dict[Key, Column]:
    """Return one column for each key in `batches`, with its series' name as the header.

    A string column may be absent from some batches; its cells are then empty.
    """
    builders: dict[Key, _ColumnBuilder] = {}
    row_count = 0
    for batch in batches:
        check_column_count(location, len(builders.keys() | batch.keys()))
        for key, cells in batch.items():
            if key not in builders:
                builders[key] = _ColumnBuilder(cells.name)
            builders[key].pad_to(row_count)
            builders[key].append(cells)
        row_count += max(map(len, batch.values()), default=0)
        limits.require_at_most(row_count, limits.MAX_ROWS, f"{location}: rows", "split the study")
    for builder in builders.values():
        builder.pad_to(row_count)
    return {key: builder.build() for key, builder in builders.items()}


def check_column_count(location: str, column_count: int) -> None:
    limits.require_at_most(column_count, limits.MAX_COLUMNS, f"{location}: columns", "keep only those you need")


def build_table_from_series(
    location: str, series: Iterable[pl.Series], locate_row: Callable[[int], str] | None = None
) -> InputTable:
    """Return a table with one column for each of `series`; see `build_table`."""
    columns = concatenate_batches(location, [dict(enumerate(series))])
    return build_table(location, list(columns.values()), locate_row)


def build_table(location: str, columns: Sequence[Column], locate_row: Callable[[int], str] | None = None) -> InputTable:
    """Return a table of `columns` without blank rows. `locate_row` receives indices that include the blank rows."""
    if not columns:
        raise InputError(f"{location}: no rows; each row should hold a case's id and its scores")
    row_count = len(columns[0].cells)
    source_rows = None
    if len(blank_rows := find_blank_rows(columns, row_count)):
        source_rows = np.delete(np.arange(row_count), blank_rows)
        columns = [column.select_rows(source_rows) for column in columns]
        row_count = len(source_rows)
    if not row_count:
        raise InputError(f"{location}: a header but no rows; check that the run finished")

    def locate_table_row(row: int) -> str:
        source_row = row if source_rows is None else int(source_rows[row])
        return locate_row(source_row) if locate_row else f"{location}, row {source_row + 1}"

    columns_by_name = _index_by_name(location, columns, locate_table_row)
    return InputTable(location=location, row_count=row_count, columns=columns_by_name, locate_row=locate_table_row)


def _index_by_name(location: str, columns: Sequence[Column], locate_row: Callable[[int], str]) -> dict[str, Column]:
    """Return the columns by normalized name, without index columns that a data frame library wrote."""
    columns_by_name: dict[str, Column] = {}
    for index, column in enumerate(columns):
        name = normalize_column_name(column.header)
        if not name:
            # An unnamed first column is a data frame's index. Any other must be empty.
            if index > 0 and not column.empty_mask.all():
                row = int(column.empty_mask.argmin())
                raise InputError(f"{locate_row(row)}: column {index + 1} has a value but no header; name it")
        elif name in columns_by_name:
            raise InputError(f"{location}: two columns are named {quote_value(column.header)}; rename one")
        elif not _PANDAS_INDEX_NAME.fullmatch(name):
            columns_by_name[name] = column
    return columns_by_name
