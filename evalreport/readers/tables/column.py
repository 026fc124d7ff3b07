"""A table column, and the text normalization that decides when two cells are equal."""

from collections.abc import Collection
from functools import cached_property
from unicodedata import is_normalized, normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.utils.names import to_cell_text

MAX_SCORE_BYTES = 100
"""A longer cell is free text and is never parsed as a score."""
_MAX_NORMALIZED_BYTES = 2000
_WHITESPACE = " \t\r\n\u00a0\u202f\u200b\ufeff"


class Column:
    """A header and its cells, which are either numbers or strings that `clean_text` has processed."""

    def __init__(self, header: str, cells: pl.Series) -> None:
        self.header = header
        self.cells = cells
        self.is_numeric = cells.dtype != pl.String

    @cached_property
    def text(self) -> pl.Series:
        """The cells as non-null strings in Unicode NFC."""
        if self.is_numeric:
            return _format_numbers(self.cells)
        return _normalize_unicode(self.cells, _MAX_NORMALIZED_BYTES)

    @property
    def empty_mask(self) -> NDArray[np.bool_]:
        return np.isnan(self.cells.to_numpy()) if self.is_numeric else (self.cells == "").to_numpy()

    @property
    def fingerprints(self) -> NDArray[np.uint64]:
        """A hash of each cell's text, or 0 for an empty cell. Never publish them: they vary with the Polars version."""
        texts = self.text if self.is_numeric else self.cells
        hashes = _normalize_unicode(texts, MAX_SCORE_BYTES).hash().to_numpy()
        return np.where((texts == "").to_numpy(), np.uint64(0), hashes)

    def find_rows(self, texts: Collection[str]) -> NDArray[np.intp]:
        """Return the indices of the cells that equal one of `texts`."""
        return np.flatnonzero(self.text.is_in(list(texts)).to_numpy())

    def select_rows(self, rows: NDArray[np.intp]) -> Column:
        return Column(self.header, self.cells.gather(rows))


def clean_text(cells: pl.Series) -> pl.Series:
    """Return the strings with nulls as "", line endings as LF, and no leading or trailing whitespace."""
    if cells.has_nulls():
        cells = cells.fill_null("")
    if _is_printable_ascii(cells):
        return cells
    if cells.str.contains("\r", literal=True).any():
        cells = cells.str.replace_all("\r\n?", "\n")
    return cells.str.strip_chars(_WHITESPACE)


def _is_printable_ascii(cells: pl.Series) -> bool:
    """Return whether the cells are short, and ASCII without whitespace. This is five times faster than stripping."""
    if cells.estimated_size() > MAX_SCORE_BYTES * len(cells):
        return False
    codes = np.frombuffer(cells.str.join().cast(pl.Binary).item(), np.uint8)
    return not len(codes) or bool(codes.min() > ord(" ") and codes.max() <= ord("~"))


def _normalize_unicode(cells: pl.Series, max_bytes: int) -> pl.Series:
    """Return the cells with those of at most `max_bytes` in NFC. Normalizing long text would be slow."""
    is_short = cells.str.len_bytes() <= max_bytes
    short_cells = cells if is_short.all() else cells.filter(is_short)
    non_ascii_cells = short_cells.filter(short_cells.str.len_bytes() != short_cells.str.len_chars())
    if non_ascii_cells.is_empty():
        return cells
    replacements = {
        cell: normalize("NFC", cell) for cell in non_ascii_cells.unique().to_list() if not is_normalized("NFC", cell)
    }
    return cells.replace(replacements) if replacements else cells


def _format_numbers(numbers: pl.Series) -> pl.Series:
    """Format numbers as Python does, but without a trailing ".0", so that a data frame's 7.0 matches the id "7"."""
    texts = numbers.cast(pl.String)
    if numbers.dtype.is_float():
        texts = texts.str.strip_suffix(".0")
        # Polars and Python format NaN, infinities and scientific notation differently.
        magnitudes = np.abs(numbers.to_numpy())
        special_rows = np.flatnonzero((magnitudes != 0) & ~((magnitudes >= 1e-4) & (magnitudes < 1e15)))
        special_texts = [to_cell_text(number) for number in numbers.gather(special_rows).to_list()]
        texts = texts.scatter(special_rows, pl.Series(special_texts, dtype=pl.String))
    return texts.fill_null("")
