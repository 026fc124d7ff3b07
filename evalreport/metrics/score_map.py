"""`score_map`: words such as good, partial and bad as scores, and the suggestion of a map for a column of words."""

from collections.abc import Collection, Mapping

import numpy as np

from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.tables.score_parsing import PASS_FAIL_WORDS, ParsedScores, ScoreFormat
from evalreport.stats.types import Bools, Floats, Scale
from evalreport.study.model import Study
from evalreport.utils.errors import quote_value
from evalreport.utils.names import normalize_column_name

_MAX_WORD_COUNT = 10
_MAX_WORD_LENGTH = 40
# These only fill in a suggestion, which the user reviews. They are never applied without a score_map.
_SUGGESTED_SCORES = {
    **dict.fromkeys(("good", "right", "c"), 1),
    **dict.fromkeys(("partial", "partially correct", "partly", "p"), 0.5),
    **dict.fromkeys(("bad", "wrong", "i", "n"), 0),
}


def get_option_score_map(study: Study, metric_name: str) -> dict[str, float]:
    """Return the `score_map` that the options give a metric that the study does not declare."""
    options = study.metric_defaults
    for name, overrides in study.metric_overrides.items():
        if normalize_column_name(name) == normalize_column_name(metric_name):
            options = options | overrides
    return dict(options.get("score_map", {}))


def map_words(table: ConcatenatedTable, source: ConcatenatedColumn, score_map: Mapping[str, float]) -> Floats:
    """Return each row's score in `score_map`, or NaN if its cell is not in the map. Letter case is ignored."""
    if not score_map or all(column.is_numeric for column in source if column):
        return np.full(table.row_count, np.nan)
    score_by_word = {word.casefold(): score for word, score in score_map.items()}
    codes, example_rows = table.factorize(source)
    level_scores = [score_by_word.get(text.casefold(), np.nan) for text in table.get_texts(source, example_rows)]
    # The appended element belongs to code -1, a row whose table lacks the column.
    row_scores: Floats = np.array([*level_scores, np.nan])[codes]
    return row_scores


def mask_mapped_rows(table: ConcatenatedTable, source: ConcatenatedColumn, words: Collection[str]) -> Bools:
    """Return a mask of the rows whose cell is one of `words`."""
    if not words:
        return np.zeros(table.row_count, bool)
    return ~np.isnan(map_words(table, source, dict.fromkeys(words, 0.0)))


def apply_score_map(
    table: ConcatenatedTable, source: ConcatenatedColumn, scores: ParsedScores, score_map: Mapping[str, float]
) -> ParsedScores:
    """Return `scores` with each word of `score_map` replaced by its score, even if the word has a standard one."""
    if not score_map:
        return scores
    mapped_values = map_words(table, source, score_map)
    is_mapped = ~np.isnan(mapped_values)
    return scores._replace(
        values=np.where(is_mapped, mapped_values, scores.values),
        formats=np.where(is_mapped, ScoreFormat.NUMBER, scores.formats).astype(np.int8),
    )


def get_word_scale(score_map: Mapping[str, float], values: Floats) -> Scale | None:
    """Return the scale of a column that has only words: the range of their scores, or 0 to 1 if that contains it."""
    all_scores = np.append(values, list(score_map.values()))
    lowest, highest = float(np.nanmin(all_scores)), float(np.nanmax(all_scores))
    if lowest >= 0 and highest <= 1:
        return 0, 1
    return (lowest, highest) if lowest < highest else None


def list_unmapped_words(
    table: ConcatenatedTable, source: ConcatenatedColumn, scores: ParsedScores, row_mask: Bools
) -> list[str]:
    """Return the distinct cells in `row_mask` that are not scores, or none if they look like free text."""
    rows = np.flatnonzero(row_mask & np.isinf(scores.values))
    _, first_indices = np.unique(table.factorize(source).codes[rows], return_index=True)
    if len(first_indices) > 3 * _MAX_WORD_COUNT:
        return []
    words = list({text.casefold(): text for text in table.get_texts(source, rows[first_indices])}.values())
    are_words = all(len(word) <= _MAX_WORD_LENGTH and any(map(str.isalpha, word)) for word in words)
    return words if are_words and len(words) <= _MAX_WORD_COUNT else []


def suggest_score_maps(
    metric_name: str, words: list[str], score_map: Mapping[str, float], has_scores: bool
) -> list[SuggestedOption]:
    """Return extensions of `score_map` that cover `words`. `has_scores` is whether other cells are scores already."""
    known_scores = {word: (PASS_FAIL_WORDS | _SUGGESTED_SCORES).get(word.casefold()) for word in words}
    alternatives: list[Mapping[str, float | None]]
    if None not in known_scores.values():
        alternatives = [dict(sorted(known_scores.items(), key=lambda item: -(item[1] or 0)))]
    elif has_scores:
        alternatives = [dict.fromkeys(words, score) for score in (0, 0.5, 1)]
    else:
        # Nothing orders these words, so each suggestion measures the proportion of one.
        alternatives = [{word: 1} | {other: 0 for other in words if other != word} for word in words]
    return [SuggestedOption("score_map", {**score_map, **scores}, metric_name) for scores in alternatives]


def ask_for_score_map(
    location: str, metric_name: str, words: list[str], score_map: Mapping[str, float], has_scores: bool
) -> UnresolvedSetting:
    question = (
        f"{location}: {metric_name} is {' or '.join(map(quote_value, words))}, where a score is expected. "
        "What does each word count as? Check these numbers:"
    )
    return UnresolvedSetting(
        "scale", metric_name, question, suggest_score_maps(metric_name, words, score_map, has_scores)
    )
