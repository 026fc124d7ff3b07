"""The table type that every reader returns."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from evalreport.readers.records import ID_COLUMN, RunRecords
from evalreport.readers.tables.column import Column
from evalreport.schema.records import Exclusion
from evalreport.utils.names import normalize_column_name

__all__ = ["Column", "InputTable", "find_blank_rows", "make_padded_range"]


class InputTable(Struct, kw_only=True):
    location: str
    """The input's path or label, for error messages. It is never published."""
    row_count: int
    columns: dict[str, Column]
    """The columns by normalized name."""
    locate_row: Callable[[int], str]
    """Maps a row index to its location in the input, such as `runs/new.csv:41`."""
    files: tuple[tuple[str, str], ...] = ()
    """The base name and SHA-256 of each source file."""
    path: Path | None = None
    delimiter: str = ""
    is_spreadsheet: bool = False
    """Whether the format (CSV or xlsx) is one that people edit, and so may contain a title or a totals row."""
    has_header: bool = False
    """Whether a data frame or a mapping of columns declares the column names. In JSON, each record has its own."""
    unscored_rows: tuple[int, ...] = ()
    """In a tool's log, the rows of responses that errored or never ran."""
    excluded_rows: dict[int, Exclusion] = {}
    """In a tool's log, the reason for each row that the tool omits from its results on purpose."""
    named_score_columns: frozenset[str] = frozenset()
    """The columns whose names came from cells: those of a long table or of a list of named scores."""
    score_fields: dict[str, str] = {}
    """For each column that describes one named score, such as `accuracy_error`, the field's header: `error`."""
    document_paths: tuple[str, ...] = ()
    """If the systems found in a JSON document might instead be tasks, the path of each within the document."""
    shard_paths: tuple[Path, ...] = ()
    """If the table concatenates several files, their paths. `path` then only gives the run its name."""
    shard_ends: tuple[int, ...] = ()
    """If the table concatenates several files or sheets, the index after the last row of each."""
    path_columns: tuple[str, ...] = ()
    """The columns that came from the placeholders of a path pattern."""
    id_prefix_columns: tuple[str, ...] = ()
    """Those of `path_columns` that are part of the id."""
    log: RunRecords | None = None
    """The metadata that a tool declared, with `rows` emptied."""

    @property
    def paths(self) -> list[Path]:
        """The paths of the source files, which an output must not overwrite."""
        if self.shard_paths:
            return list(self.shard_paths)
        if self.path is None:
            return []
        if self.path.is_file() and len(self.files) == 1:
            return [self.path]
        file_names = {name for name, _ in self.files}
        candidates = self.path.rglob("*") if self.path.is_dir() else self.path.parent.iterdir()
        return sorted(path for path in candidates if path.name in file_names)

    def find_column(self, name: str) -> Column | None:
        return self.columns.get(normalize_column_name(name))

    def get_shard_indices(self) -> NDArray[np.intp]:
        """Return the index of each row's shard. A table from one file is one shard."""
        return np.searchsorted(self.shard_ends, np.arange(self.row_count), side="right")

    def append_unscored_rows(self, cells_by_column: Mapping[str, list[str]]) -> InputTable:
        """Return a copy with new rows, which are empty except in `cells_by_column`.

        A key of `cells_by_column` that the table lacks is ignored.
        """
        new_count = len(next(iter(cells_by_column.values())))
        columns = {}
        for key, column in self.columns.items():
            if key in cells_by_column:
                cells = pl.concat([column.text, pl.Series(cells_by_column[key], dtype=pl.String)])
            else:
                cells = column.cells.extend_constant(None if column.is_numeric else "", new_count)
            columns[key] = Column(column.header, cells)

        def locate_row(row: int) -> str:
            return self.locate_row(row) if row < self.row_count else f"{self.location}, a planned response"

        row_count = self.row_count + new_count
        unscored_rows = (*self.unscored_rows, *range(self.row_count, row_count))
        return replace(self, row_count=row_count, columns=columns, locate_row=locate_row, unscored_rows=unscored_rows)

    def make_row_number_column(self) -> Column:
        """Return an id column of row numbers, starting at 1."""
        return Column(ID_COLUMN, make_padded_range(1, self.row_count))

    def add_prefix(self, column: Column, prefix: str) -> Column:
        """Return a copy of `column` with `prefix` prepended to each cell that does not already start with it."""
        return Column(column.header, prefix + column.text.str.strip_prefix(prefix))

    def find_blank_rows(self, columns: Iterable[Column]) -> NDArray[np.intp]:
        """Return the indices of the rows in which all of `columns` are empty."""
        return find_blank_rows(columns, self.row_count)


def make_padded_range(first: int, last: int) -> pl.Series:
    """Return the integers from `first` to `last` inclusive as zero-padded strings, which sort in numeric order."""
    return pl.int_range(first, last + 1, eager=True).cast(pl.String).str.zfill(len(str(last)))


def find_blank_rows(columns: Iterable[Column], row_count: int) -> NDArray[np.intp]:
    """Return the indices of the rows in which all of `columns` are empty."""
    is_blank = np.ones(row_count, bool)
    for column in columns:
        is_blank &= column.empty_mask
        if not is_blank.any():
            break
    return np.flatnonzero(is_blank)
