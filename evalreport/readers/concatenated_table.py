"""A view of several input tables as one table, with their rows concatenated in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.number_parsing import make_mixed_units_error
from evalreport.readers.tables.ranks import rank_texts
from evalreport.readers.tables.score_parsing import ParsedScores, parse_scores_and_unit
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value, suggest_name
from evalreport.utils.names import normalize_column_name

type ConcatenatedColumn = tuple[Column | None, ...]
"""The corresponding column of each table, or `None` where a table lacks it. Trailing tables may be omitted."""


class Categories(NamedTuple):
    codes: NDArray[np.intp]
    """For each row, the rank of its text among the distinct texts, or -1 if its table lacks the column."""
    first_rows: NDArray[np.intp]
    """For each code, the first row that has it."""


class ConcatenatedTable:
    """All row indices in this class count from the first row of the first table."""

    def __init__(self, tables: Sequence[InputTable]) -> None:
        self.tables = tuple(tables)
        self.row_offsets = np.cumsum([0, *(table.row_count for table in tables)])
        self.row_count = int(self.row_offsets[-1])
        limits.require_at_most(self.row_count, limits.MAX_ROWS, "rows in all inputs", "split the study")
        self._score_cache: dict[ConcatenatedColumn, ParsedScores] = {}

    def get_column(self, name: str) -> ConcatenatedColumn:
        return tuple(table.find_column(name) for table in self.tables)

    def require_column(self, name: str, purpose: str) -> ConcatenatedColumn:
        """Return the column, or raise an `InputError` that names `purpose` if no table has it."""
        columns = self.get_column(name)
        if not any(columns):
            headers = dict.fromkeys(column.header for table in self.tables for column in table.columns.values())
            locations = ", ".join(dict.fromkeys(table.location for table in self.tables[:3]))
            suggestion = suggest_name(normalize_column_name(name), headers)
            raise InputError(f"{locations}: no column {quote_value(name)} for {purpose}; {suggestion}")
        return columns

    def make_column(self, header: str, values: NDArray[np.float64]) -> ConcatenatedColumn:
        """Return `values`, an array over all rows, as a numeric column of each table."""
        return tuple(Column(header, pl.Series(values[self.get_row_slice(index)])) for index in range(len(self.tables)))

    def get_row_slice(self, table_index: int) -> slice:
        return slice(int(self.row_offsets[table_index]), int(self.row_offsets[table_index + 1]))

    def get_table_index(self, row: int) -> int:
        return int(np.searchsorted(self.row_offsets, row, side="right")) - 1

    def locate_row(self, row: int) -> str:
        """Return the row's location for an error message, such as `runs/new.csv:41`."""
        table_index = self.get_table_index(row)
        return self.tables[table_index].locate_row(int(row - self.row_offsets[table_index]))

    def factorize(self, columns: ConcatenatedColumn) -> Categories:
        """Encode the cells as integer codes that follow the sort order of their text."""
        texts = {table_index: column.text for table_index, column in enumerate(columns) if column}
        codes = np.full(self.row_count, -1, np.intp)
        for table_index, ranks in zip(texts, rank_texts(list(texts.values())), strict=True):
            codes[self.get_row_slice(table_index)] = ranks
        # The extra last element absorbs code -1.
        first_rows = np.full(int(codes.max()) + 2, self.row_count, np.intp)
        np.minimum.at(first_rows, codes, np.arange(self.row_count))
        return Categories(codes, first_rows[:-1])

    def factorize_rows(self, columns: ConcatenatedColumn, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], list[str]]:
        """Return the code of each of `rows`, or -1 if its table lacks the column, and the sorted distinct texts."""
        table_indices = np.searchsorted(self.row_offsets, rows, side="right") - 1
        order = np.argsort(table_indices, kind="stable")
        starts = np.searchsorted(table_indices[order], np.arange(len(self.tables) + 1))
        parts = [
            (positions, column.select_rows(rows[positions] - offset).text)
            for column, offset, positions in zip(columns, self.row_offsets, np.split(order, starts[1:]), strict=False)
            if column and len(positions)
        ]
        codes = np.full(len(rows), -1, np.intp)
        if not parts:
            return codes, []
        texts = pl.concat([texts for _, texts in parts])
        levels = texts.unique().sort()
        codes[np.concatenate([positions for positions, _ in parts])] = texts.cast(pl.Enum(levels)).to_physical()
        return codes, levels.to_list()

    def get_texts(self, columns: ConcatenatedColumn, rows: Sequence[int] | NDArray[np.intp]) -> list[str]:
        """Return the text in each of `rows`. It is empty for row -1 and in a table that lacks the column."""
        row_indices = np.asarray(rows, np.intp)
        table_indices = np.searchsorted(self.row_offsets, row_indices, side="right") - 1
        texts = np.full(len(row_indices), "", dtype=object)
        for table_index, column in enumerate(columns):
            if column and len(positions := np.flatnonzero(table_indices == table_index)):
                table_rows = row_indices[positions] - self.row_offsets[table_index]
                texts[positions] = column.select_rows(table_rows).text.to_numpy()
        return list(texts)

    def get_text(self, columns: ConcatenatedColumn, row: int) -> str:
        return self.get_texts(columns, [row])[0]

    def parse_scores(self, columns: ConcatenatedColumn) -> ParsedScores:
        """Return the cells parsed as scores. The arrays are cached, so callers must not modify them."""
        if columns not in self._score_cache:
            self._score_cache[columns] = self._parse_scores(columns)
        return self._score_cache[columns]

    def _parse_scores(self, columns: ConcatenatedColumn) -> ParsedScores:
        scores = ParsedScores.from_values(np.full(self.row_count, np.nan))
        units: list[tuple[InputTable, Column, str]] = []
        for table_index, (table, column) in enumerate(zip(self.tables, columns, strict=False)):
            rows = self.get_row_slice(table_index)
            if not column:
                # A tool's log omits a metric that does not apply; in any other table the scores are missing.
                scores.not_applicable[rows] = table.log is not None
                continue
            table_scores, unit = parse_scores_and_unit(table, column)
            excluded_rows = list(table.excluded_rows)
            table_scores.values[excluded_rows] = np.nan
            table_scores.not_applicable[excluded_rows] = table_scores.is_excluded[excluded_rows] = True
            for array, table_array in zip(scores, table_scores, strict=True):
                array[rows] = table_array
            if np.isfinite(table_scores.values).any():
                units.append((table, column, unit))
        _require_same_unit(units)
        return scores


def _require_same_unit(units: Sequence[tuple[InputTable, Column, str]]) -> None:
    if not units:
        return
    first_table, first_column, first_unit = units[0]
    for table, _, unit in units[1:]:
        if unit != first_unit:
            raise make_mixed_units_error(first_column, first_unit, first_table.location, unit, table.location)
