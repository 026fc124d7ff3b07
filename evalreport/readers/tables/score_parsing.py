"""Parses cells as scores: numbers, formatted numbers, pass/fail words and missing values."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.readers.tables.column import MAX_SCORE_BYTES, Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.number_parsing import parse_formatted_numbers, reject_ambiguous_dots, strip_units
from evalreport.utils.names import EXCLUDED, NOT_APPLICABLE

VERDICT_WORDS = {"pass": 1, "passed": 1, "correct": 1, "fail": 0, "failed": 0, "incorrect": 0}
PASS_FAIL_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, **VERDICT_WORDS}
MISSING_VALUE_WORDS = ("", "nan", "null", "none", "na", "n/a", "#n/a")
_MATCH_OUTCOME_WORDS = {"win": 1, "won": 1, "tie": 0.5, "tied": 0.5, "draw": 0.5, "loss": 0, "lose": 0, "lost": 0}

# These pairs have other meanings too, so a pair counts only in a column that contains nothing else.
_PASS_FAIL_SYMBOLS = (("y", "n"), ("t", "f"), ("c", "i"), ("✓", "✗"), ("✔", "✘"), ("✅", "❌"), ("success", "failure"))
_SYMBOL_SAMPLE_SIZE = 100
# Larger values would overflow when cubed to compute skewness.
_MAX_MAGNITUDE = 1e90


class ScoreFormat(IntEnum):
    NUMBER = 0
    PERCENT = 1
    WORD = 2
    """A boolean such as true, no or Y, which does not imply that higher is better."""
    VERDICT = 3
    """A word such as pass or incorrect, which implies that higher is better."""


class ParsedScores(NamedTuple):
    values: NDArray[np.float64]
    """NaN where the score is missing or not applicable, and infinite where the cell is not a valid score."""
    not_applicable: NDArray[np.bool_]
    formats: NDArray[np.int8]
    """The `ScoreFormat` of each cell."""
    is_excluded: NDArray[np.bool_]
    """The scores that a tool omits on purpose. They are also `not_applicable`."""

    @classmethod
    def from_values(cls, values: NDArray[np.float64]) -> ParsedScores:
        """Return `values` as plain numbers, all of which apply."""
        return cls(values, np.zeros(len(values), bool), np.zeros(len(values), np.int8), np.zeros(len(values), bool))


def parse_column_scores(table: InputTable, column: Column) -> ParsedScores:
    return parse_scores_and_unit(table, column)[0]


def parse_scores_and_unit(table: InputTable, column: Column) -> tuple[ParsedScores, str]:
    """Return the column's scores, and the unit that its cells carry, such as "ms", or ""."""
    numbers = column.cells.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    scores = ParsedScores.from_values(values)
    unit = ""
    if not column.is_numeric:
        if numbers.has_nulls():
            unit = _parse_text_cells(table, column, np.flatnonzero(numbers.is_null().to_numpy()), scores)
        if table.is_spreadsheet and table.delimiter != ",":
            reject_ambiguous_dots(table, column, numbers)
    values[np.abs(values) > _MAX_MAGNITUDE] = np.inf
    scores.formats[~np.isfinite(values)] = ScoreFormat.NUMBER
    return scores, unit


def _parse_text_cells(table: InputTable, column: Column, rows: NDArray[np.intp], scores: ParsedScores) -> str:
    """Parse the cells in `rows`, which are not float literals, into `scores`. Return their unit, or ""."""
    scores.values[rows] = np.inf
    rows = rows[(column.cells.str.len_bytes() <= MAX_SCORE_BYTES).to_numpy()[rows]]
    if not len(rows):
        return ""
    cells = column.cells.gather(rows)
    is_word = _parse_words(column, rows, cells, scores)
    if is_word.all():
        return ""

    rows, cells = rows[~is_word], cells.filter(~is_word)
    cells, unit = strip_units(table, column, rows, cells, scores.values)
    scores.formats[rows[cells.str.ends_with("%").to_numpy()]] = ScoreFormat.PERCENT
    parse_formatted_numbers(table, column, rows, cells, scores.values)
    return unit


def _parse_words(column: Column, rows: NDArray[np.intp], cells: pl.Series, scores: ParsedScores) -> NDArray[np.bool_]:
    """Parse the known words among `cells`, which are in `rows`, into `scores`. Return which cells were known words."""
    word_values = {
        NOT_APPLICABLE: np.nan,
        EXCLUDED: np.nan,
        **dict.fromkeys(MISSING_VALUE_WORDS, np.nan),
        **PASS_FAIL_WORDS,
        **_MATCH_OUTCOME_WORDS,
        **_detect_pass_fail_symbols(column.cells),
    }
    words = list(word_values)
    verdict_words = VERDICT_WORDS | _MATCH_OUTCOME_WORDS
    word_formats = [ScoreFormat.VERDICT if word in verdict_words else ScoreFormat.WORD for word in words]

    unknown_code = len(words)
    codes = cells.str.to_lowercase().cast(pl.Enum(words), strict=False).to_physical().fill_null(unknown_code).to_numpy()
    scores.values[rows] = np.array([*word_values.values(), np.inf])[codes]
    scores.formats[rows] = np.array([*word_formats, ScoreFormat.NUMBER])[codes]
    scores.is_excluded[rows] = codes == words.index(EXCLUDED)
    scores.not_applicable[rows] = (codes == words.index(NOT_APPLICABLE)) | scores.is_excluded[rows]
    is_word: NDArray[np.bool_] = codes != unknown_code
    return is_word


def _detect_pass_fail_symbols(cells: pl.Series) -> dict[str, int]:
    """Return the values of the symbol pair that covers a sample of the non-empty cells, or an empty dictionary."""
    sample = cells.filter(cells != "").head(_SYMBOL_SAMPLE_SIZE).str.to_lowercase()
    symbols = set(sample.to_list()) - set(MISSING_VALUE_WORDS)
    for pass_symbol, fail_symbol in _PASS_FAIL_SYMBOLS:
        if symbols <= {pass_symbol, fail_symbol}:
            return {pass_symbol: 1, fail_symbol: 0}
    return {}
