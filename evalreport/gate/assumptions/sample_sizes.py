"""Finds a column that gives each row a sample size, so that a row is a mean of several cases and needs a weight."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from evalreport.gate.assumptions.unused_columns import UnusedColumn, UnusedColumns
from evalreport.metrics.statistic import Statistic, SystemScores
from evalreport.preprocessing.diagnostics import NeededBy, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.lazy_sequence import LazySequence
from evalreport.stats.types import Floats
from evalreport.utils.column_names import is_sample_size_column
from evalreport.utils.errors import InputError
lazy from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict, replace_metric
lazy from evalreport.gate.rule_evaluation import RuleEvaluation

# Proportions are assumed to be written with at least three decimals.
_ROUNDING_ERROR = 0.0005 + 1e-9


def check_sample_sizes(
    columns: UnusedColumns, metrics: Sequence[Statistic], verdict: ProvisionalVerdict | None
) -> Iterator[UnresolvedSetting]:
    """Yield a question if weighting the rows by a sample size would change an estimate or the verdict."""
    if columns.study.weight:
        return
    rule_metrics = {evaluation.rule.metric for evaluation in verdict.evaluations} if verdict else set()
    for metric in metrics:
        if not metric.averages_repeats or metric.labels:
            continue
        has_rule = metric.info.name in rule_metrics
        is_proportion = metric.value_scale == (0, 1) and not metric.info.pass_fail
        for column in columns.select_for_metric(metric):
            is_named = is_sample_size_column(column.header)
            if not (is_named or (has_rule and is_proportion)):
                continue
            sizes = _read_sizes(columns, column, metric)
            if sizes is None or not (is_named or (_is_denominator(sizes, metric) and _is_case_attribute(sizes))):
                continue
            if is_named and not metric.info.pass_fail and _changes_estimate(sizes, metric):
                yield _build_question(columns, column, metric, sizes, "numbers")
                return
            if verdict and has_rule and verdict.changes_with(partial(_apply_weights, metric.info.name, sizes)):
                yield _build_question(columns, column, metric, sizes, "verdict")
                return


def _read_sizes(columns: UnusedColumns, column: UnusedColumn, metric: Statistic) -> Sequence[Floats] | None:
    """Return each system's grid of sizes, or None unless every scored response has a count and the counts vary."""
    if not all(text.removesuffix(".0").isdecimal() for text in columns.sample_texts(column) if text):
        return None
    with suppress(InputError):
        row_sizes = np.append(columns.dataset.table.parse_scores(column.source).values, np.nan)
        grids = LazySequence(len(metric.recorded_scores), partial(columns.gather, column, row_sizes))
        sizes = np.concatenate(
            [grid[~np.isnan(scores.responses)] for grid, scores in zip(grids, metric.recorded_scores, strict=True)]
        )
        if len(sizes) and np.isfinite(sizes).all() and 0 <= sizes.min() < sizes.max():
            return grids
    return None


def _is_denominator(size_grids: Sequence[Floats], metric: Statistic) -> bool:
    """Return whether each score times its own size is an integer, while times another row's size it often is not."""
    responses = metric.recorded_scores[-1].responses
    is_scored = ~np.isnan(responses)
    scores, sizes = responses[is_scored], size_grids[-1][is_scored]

    def compute_integer_rate(denominators: Floats) -> float:
        counts = scores * denominators
        return float(np.mean(np.abs(counts - np.round(counts)) <= _ROUNDING_ERROR * denominators))

    shuffled_sizes = np.random.default_rng(0).permutation(sizes)
    return len(sizes) > 0 and compute_integer_rate(sizes) == 1 and compute_integer_rate(shuffled_sizes) < 0.9


def _is_case_attribute(size_grids: Sequence[Floats]) -> bool:
    """Return whether all the rows of each item have the same size, as `weight` requires."""
    largest = np.fmax.reduce([np.fmax.reduce(grid, axis=1) for grid in size_grids])
    return not any((grid < largest[:, None]).any() for grid in size_grids)


def _changes_estimate(size_grids: Sequence[Floats], metric: Statistic) -> bool:
    """Return whether weighting moves a system's mean by more than its standard error."""
    for grid, scores in zip(size_grids, metric.recorded_scores, strict=True):
        is_scored = ~np.isnan(scores.values)
        values, weights = scores.values[is_scored], np.fmax.reduce(grid, axis=1)[is_scored]
        if len(values) > 1 and weights.any():
            shift = abs(np.average(values, weights=weights) - values.mean())
            if shift > values.std() / np.sqrt(len(values)) + 1e-9:
                return True
    return False


def _apply_weights(metric_name: str, size_grids: Sequence[Floats], evaluation: RuleEvaluation) -> RuleEvaluation:
    metric = evaluation.estimand.metric
    if metric.info.name != metric_name:
        return evaluation

    def get_weighted_scores(system: int) -> SystemScores:
        weights = np.fmax.reduce(size_grids[system], axis=1)
        weights = np.where(np.isnan(weights), np.fmax.reduce(weights, initial=1), weights)
        return replace(metric.system_scores[system], weights=weights)

    weighted_metric = metric.with_scores(LazySequence(len(size_grids), get_weighted_scores))
    weighted_metric.recorded_scores = LazySequence(
        len(size_grids),
        lambda system: replace(metric.recorded_scores[system], weights=get_weighted_scores(system).weights),
    )
    return replace_metric(evaluation, weighted_metric)


def _build_question(
    columns: UnusedColumns, column: UnusedColumn, metric: Statistic, size_grids: Sequence[Floats], needed_by: NeededBy
) -> UnresolvedSetting:
    question = (
        f"Is each row's {metric.info.name} a mean over {column.header} cases? {column.header} differs from row to row, "
        "and weighting by it changes the result. "
    )
    suggestions = [columns.suggest_ignoring(column)]
    can_be_weight = _is_case_attribute(size_grids)
    if columns.study.trend:
        can_be_weight = all(_is_case_attribute([grid]) for grid in size_grids)
    if can_be_weight:
        question += "Weight the rows, or say that each counts once:"
        suggestions.insert(0, SuggestedOption("weight", column.header))
    else:
        question += (
            "It also differs between the rows of one id, so give a row for each case, or say that each counts once:"
        )
    return UnresolvedSetting("weight", column.header, question, suggestions, needed_by)
