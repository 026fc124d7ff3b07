"""Converts Inspect's score values to numbers."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct

from evalreport.readers.common.columns import STANDARD_COLUMNS, add_prefix_if_reserved
from evalreport.readers.common.json_values import to_number, to_text
from evalreport.readers.harnesses.inspect_ai.model import EvalLog, Sample, SampleKey
from evalreport.readers.records import PROPORTION_METRIC, DeclaredMetric
from evalreport.utils import limits

LOG_PERPLEXITY_METRIC = DeclaredMetric("lower", "unbounded")

# Correct, partially correct, incorrect, and no answer.
_LETTER_SCORES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORD_SCORES = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_BUILTIN_PROPORTION_SCORER = re.compile(r"(f1|exact)\d*")


class ScoreColumns(Struct):
    """A log's score values by column name. An unscored or failed sample has no entry."""

    numeric: dict[str, dict[SampleKey, float]] = {}
    declared_metrics: dict[str, DeclaredMetric] = {}
    """The direction and scale of each numeric column."""
    labels: dict[str, dict[SampleKey, str]] = {}
    """The columns that have a value that is not a score, as text."""
    categorical: list[str] = []
    """The columns of `labels` that are metrics, and so need a `score_map`."""
    excluded_keys: dict[str, set[SampleKey]] = {}
    """For each column, the samples whose score an operator excluded."""


def get_column_name(log: EvalLog, scorer: str, key: str | None = None) -> str:
    """Return the column of a scorer, or of one `key` of a scorer whose values are dicts."""
    if key is not None:
        return f"{scorer}.{key}"
    if scorer in log.perplexity_scorers:
        return f"log_{scorer}"
    return add_prefix_if_reserved(scorer, "scores", STANDARD_COLUMNS)


def read_scores(log: EvalLog, samples: Collection[Sample], location: str) -> ScoreColumns:
    """Return the samples' score columns.

    A column of labels is a metric if some of its values are scores, or if the log has no numeric column.
    """
    scores = ScoreColumns()
    perplexity_columns = {get_column_name(log, scorer) for scorer in log.perplexity_scorers}
    for name, values in _collect_values(log, samples, location).items():
        numbers = {key: number for key, value in values.items() if (number := _parse_score(value)) is not None}
        if len(numbers) == len(values):
            scores.numeric[name] = numbers
            is_perplexity = name in perplexity_columns
            scores.declared_metrics[name] = (
                LOG_PERPLEXITY_METRIC if is_perplexity else _infer_metric(name, values.values())
            )
        else:
            scores.labels[name] = {key: to_text(value) for key, value in values.items()}
            if numbers:
                scores.categorical.append(name)
    if not scores.numeric:
        scores.categorical = list(scores.labels)

    for sample in samples:
        for scorer, score in (sample.scores or {}).items():
            if not score.is_excluded:
                continue
            for name in (*scores.numeric, *scores.labels):
                if name == get_column_name(log, scorer) or name.startswith(f"{scorer}."):
                    scores.excluded_keys.setdefault(name, set()).add(sample.key)
    return scores


def _collect_values(log: EvalLog, samples: Iterable[Sample], location: str) -> dict[str, dict[SampleKey, Any]]:
    """Return each column's raw values, without those of unscored and failed samples."""
    columns: dict[str, dict[SampleKey, Any]] = {}
    dict_scorer_columns = set()
    for sample in samples:
        for scorer, score in (sample.scores or {}).items():
            keyed_values: Iterable[tuple[str | None, Any]] = [(None, score.value)]
            if isinstance(score.value, dict):
                dict_scorer_columns.add(get_column_name(log, scorer))
                keyed_values = score.value.items()
            for key, value in keyed_values:
                column = columns.setdefault(get_column_name(log, scorer, key), {})
                if value is not None and not sample.failed:
                    column[sample.key] = value
    limits.require_at_most(len(columns), limits.MAX_COLUMNS, f"{location}: score names", "log fewer scores")
    # A scorer of dicts writes a single NaN for an unscored sample, which must not create a column.
    return {name: values for name, values in columns.items() if values or name not in dict_scorer_columns}


def _parse_score(value: object) -> float | None:
    if isinstance(value, str):
        if value in _LETTER_SCORES:
            return _LETTER_SCORES[value]
        if value.lower() in _WORD_SCORES:
            return _WORD_SCORES[value.lower()]
    return to_number(value)


def _infer_metric(name: str, values: Collection[Any]) -> DeclaredMetric:
    """Return the direction and scale that a numeric column's name and raw values imply."""
    if not values:
        return DeclaredMetric()
    if _BUILTIN_PROPORTION_SCORER.fullmatch(name) and all(0 <= (_parse_score(value) or 0) <= 1 for value in values):
        return PROPORTION_METRIC
    if all(value in _LETTER_SCORES for value in values):
        return PROPORTION_METRIC
    # Booleans have a scale but no direction: the scorer may be detecting refusals.
    if all(value in _LETTER_SCORES or str(value).lower() in _WORD_SCORES for value in values):
        return DeclaredMetric(scale=(0, 1))
    return DeclaredMetric()
