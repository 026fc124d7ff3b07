"""Pivots named scores to one column per name.

A named score is a name-value pair such as `{"name": "accuracy", "score": 1}`. It is either a row of a long table or an
entry of a list in a cell; both are called entries here.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.readers.field_names import is_id_field
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.table_builder import check_column_count
from evalreport.utils import limits
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import normalize_column_name

MAX_SCORE_NAMES = 200
MIN_DENSITY = 0.8
"""The fraction of (response, score name) pairs that must be present if nothing else shows that names are metrics."""

_SAMPLE_SIZE = 2000


class ScoreNames(NamedTuple):
    names: list[str]
    """The most frequent spelling of each name, in order of first appearance."""
    codes: NDArray[np.int16]
    """For each entry, its index in `names`, or -1 if its name is empty."""


class PivotedScores(NamedTuple):
    """Columns by normalized name."""

    scores: dict[str, Column]
    field_columns: dict[str, Column]
    """The other fields of each score, such as `accuracy_error`."""
    field_headers: dict[str, str]
    """The value for `InputTable.score_fields`."""


def encode_score_names(cells: pl.Series) -> ScoreNames | None:
    """Return the names in `cells`, with the spellings of a header merged, or None past `MAX_SCORE_NAMES`."""
    if cells.head(_SAMPLE_SIZE).n_unique() > MAX_SCORE_NAMES + 1:
        return None
    spellings = cells.head(_SAMPLE_SIZE).unique(maintain_order=True)
    encoded = cells.cast(pl.Enum(spellings), strict=False)
    if encoded.has_nulls():
        spellings = cells.unique(maintain_order=True)
        if len(spellings) > MAX_SCORE_NAMES + 1:
            return None
        encoded = cells.cast(pl.Enum(spellings))
    spelling_codes = encoded.to_physical().to_numpy()
    counts = dict(zip(spellings, np.bincount(spelling_codes).tolist(), strict=True))
    spellings_by_key = group_by_key((normalize_column_name(text), text) for text in spellings if text)
    names = [" ".join(max(texts, key=counts.__getitem__).split()) for texts in spellings_by_key.values()]
    keys = list(spellings_by_key)
    codes = np.array([keys.index(normalize_column_name(text)) if text else -1 for text in spellings], np.int16)
    return ScoreNames(names, codes[spelling_codes])


def index_entries(
    location: str, score_names: ScoreNames, row_of_entry: NDArray[np.int32], row_count: int
) -> NDArray[np.int32] | None:
    """Return a matrix of names by rows with the index of each entry or -1, or None if a row has a name twice.

    The matrix has an additional last line, for one unnamed entry of each row.
    """
    name_count = len(score_names.names)
    limits.require_at_most(name_count * row_count, limits.MAX_CELLS, f"{location}: cells", "keep fewer metrics")
    entry_grid = np.full((name_count + 1, row_count), -1, np.int32)
    entry_grid[score_names.codes, row_of_entry] = np.arange(len(row_of_entry), dtype=np.int32)
    has_duplicates = np.count_nonzero(entry_grid[:-1] >= 0) < np.count_nonzero(score_names.codes >= 0)
    return None if has_duplicates else entry_grid


def pivot_entries(
    location: str,
    names: Sequence[str],
    entry_grid: NDArray[np.int32],
    value_columns: Sequence[Column],
    field_columns: Sequence[Column],
    used_keys: Collection[str],
    prefix: str,
) -> PivotedScores:
    """Return a column for each of `names`, and one for each field that any entry of that name has.

    Args:
        location: The input's name in error messages.
        names: The score names.
        entry_grid: The result of `index_entries`.
        value_columns: For each name, the column of the entries that holds its value.
        field_columns: The columns of the entries that describe a score.
        used_keys: The normalized names of the table's other columns.
        prefix: It precedes a name that is among `used_keys`.
    """
    pivoted = PivotedScores({}, {}, {})
    headers = [f"{prefix}.{name}" if normalize_column_name(name) in used_keys else name for name in names]
    for header, entries, value_column in zip(headers, entry_grid, value_columns, strict=False):
        pivoted.scores[normalize_column_name(header)] = select_entries(header, value_column, entries)
    for header, entries, value_column in zip(headers, entry_grid, value_columns, strict=False):
        for field in field_columns:
            if field is value_column or is_id_field(field.header):
                continue
            column = select_entries(f"{header}_{field.header}", field, entries)
            if column.empty_mask.all():
                continue
            while (key := normalize_column_name(column.header)) in (
                *used_keys,
                *pivoted.scores,
                *pivoted.field_columns,
            ):
                column.header += "_"
            pivoted.field_columns[key] = column
            pivoted.field_headers[key] = field.header
        check_column_count(location, len(pivoted.scores) + len(pivoted.field_columns))
    return pivoted


def select_entries(header: str, column: Column, entries: NDArray[np.int32]) -> Column:
    """Return the cells of `column` at `entries`, and an empty cell for each -1."""
    if entries.min() >= 0:
        return Column(header, column.cells.gather(entries))
    indices = pl.Series(entries).replace(-1, None)
    cells = column.cells.gather(indices)
    return Column(header, cells if column.is_numeric else cells.fill_null(""))
