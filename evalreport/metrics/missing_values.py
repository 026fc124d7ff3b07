"""Missing-value markers: sentinels such as -1, 999 or "Failed" that a column of scores uses for "no score"."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from evalreport.metrics.score_map import apply_score_map
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.tables.score_parsing import ParsedScores, ScoreFormat
from evalreport.stats.types import Bools, Floats, Scale
from evalreport.study.model import NO_COLUMN, Study
from evalreport.utils.errors import quote_value
from evalreport.utils.names import normalize_column_name


def is_pass_fail(values: Floats) -> bool:
    """Return whether every value is 0, 1 or NaN."""
    return not ((values != 0) & (values != 1) & ~np.isnan(values)).any()


def get_declared_markers(study: Study, column_name: str) -> list[str]:
    """Return the study's `missing_values` that apply to the column: `VALUE` and `COLUMN=VALUE` entries."""
    aliases = [column_name, *(name for name, spec in study.metrics.items() if spec.column == column_name)]
    alias_keys = set(map(normalize_column_name, aliases))
    markers = []
    for entry in study.missing_values or ():
        entry_column, _, marker = entry.rpartition("=")
        if not entry_column or normalize_column_name(entry_column) in alias_keys:
            markers.append(marker)
    return markers


def read_scores_without_markers(
    study: Study,
    table: ConcatenatedTable,
    column_name: str,
    source: ConcatenatedColumn,
    score_map: Mapping[str, float] | None = None,
) -> ParsedScores:
    """Return the parsed scores of `source`, with `score_map` applied, and NaN for each declared marker."""
    scores = apply_score_map(table, source, table.parse_scores(source), score_map or {})
    markers = get_declared_markers(study, column_name)
    if not markers or not np.isfinite(scores.values).any():
        return scores
    values = scores.values.copy()

    # Text that is not a score is parsed as infinity.
    text_rows = np.flatnonzero(np.isinf(values) | (scores.formats >= ScoreFormat.WORD))
    marker_texts = {marker.casefold() for marker in markers}
    is_marker = [text.casefold() in marker_texts for text in table.get_texts(source, text_rows)]
    values[text_rows[is_marker]] = np.nan

    for marker in markers:
        with suppress(ValueError):
            marker_value = float(marker.replace("−", "-"))
            values[(values == marker_value) & (scores.formats < ScoreFormat.WORD)] = np.nan
    formats = np.where(np.isnan(values), 0, scores.formats).astype(np.int8)
    return scores._replace(values=values, formats=formats)


def find_undeclared_markers(
    study: Study,
    table: ConcatenatedTable,
    column_name: str,
    source: ConcatenatedColumn,
    row_mask: Bools,
    scale: Scale | None,
) -> list[UnresolvedSetting]:
    """Return a question if any value in the rows of `row_mask` looks like a marker, else an empty list.

    Suspects are pass/fail words among graded scores and, unless `scale` is declared, numeric sentinels.
    """
    declared_markers = get_declared_markers(study, column_name)
    if study.missing_values == () or NO_COLUMN in declared_markers:
        return []
    scores = read_scores_without_markers(study, table, column_name, source)
    values = scores.values[row_mask]
    is_word = scores.formats[row_mask] >= ScoreFormat.WORD
    suspect_mask = None
    if is_word.any() and not is_pass_fail(values[~is_word]):
        suspect_mask = is_word
    elif scale is None:
        suspect_mask = _find_numeric_sentinels(values)
    if suspect_mask is None:
        return []

    _, first_indices = np.unique(values[suspect_mask], return_index=True)
    example_rows = np.flatnonzero(row_mask)[suspect_mask][first_indices]
    markers = table.get_texts(source, example_rows)
    question = (
        f"{table.locate_row(int(example_rows[0]))}: {column_name} is {quote_value(markers[0])}, "
        "which is unlike its other values. Does that stand for no score, or is it one?"
    )
    suggestions = [SuggestedOption("missing_values", [*declared_markers, *markers], column_name)]
    if not declared_markers:
        suggestions.append(SuggestedOption("missing_values", NO_COLUMN, column_name))
    return [UnresolvedSetting("markers", column_name, question, suggestions)]


def _find_numeric_sentinels(values: Floats) -> Bools | None:
    """Return a mask of the probable sentinels, or None.

    They are one or two negative integers among non-negative values, or a maximum of 99, 999, ... that is more than
    three times every other value.
    """
    is_negative = values < 0
    if is_negative.any() and (values >= 0).any():
        negative_values = np.unique(values[is_negative])
        fractional_parts, _ = np.modf(negative_values)
        if len(negative_values) <= 2 and not fractional_parts.any():
            return is_negative
    maximum = np.fmax.reduce(values, initial=0)
    if re.fullmatch(r"9{2,}", f"{maximum:.12g}"):
        second_largest = values[values < maximum].max(initial=0)
        if 0 < 3 * second_largest < maximum:
            return np.asarray(values == maximum)
    return None
