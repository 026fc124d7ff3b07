"""Comparisons between ranges of a trend's runs, with the runs of each range as repeats."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Mean, Statistic, SystemScores, take_optional
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.stats.means import approximate_p_value, compute_newcombe_interval
from evalreport.stats.segmentation import RunSeries, rank_within_groups
from evalreport.stats.types import Bools, Floats, Interval, Ints


class MissingRate(Mean):
    """The proportion of a metric's expected responses that are missing."""

    def __init__(self, metric: Statistic) -> None:
        vars(self).update(vars(metric.with_options(balance_groups=None, fixed_cases=False)))
        self.value_scale = (0, 1)
        self.info = replace(metric.info, scale=self.value_scale, better="lower")


@dataclass(frozen=True)
class PooledRuns:
    """A metric's expected items in all runs. Each array has one row per run and item, sorted by run."""

    metric: Statistic
    runs: Ints
    items: Ints
    scores: SystemScores

    @cached_property
    def is_scored(self) -> Bools:
        return ~np.isnan(self.scores.values)

    @cached_property
    def series(self) -> RunSeries | None:
        """The scored rows, with values whose mean approximates the statistic. None if there are no such values."""
        rows = np.flatnonzero(self.is_scored)
        metric = self.metric.with_options(clusters=None, balance_groups=None)
        values = metric.compute_influence_values(self.scores, rows) if len(rows) else None
        if values is None:
            return None
        items, clusters = self.items[rows], self.metric.inference_options.clusters
        weights = np.ones(len(rows)) if self.scores.weights is None else self.scores.weights[rows]
        return RunSeries(self.runs[rows], items, None if clusters is None else clusters[items], values, weights)

    def select_rows(self, runs: range, item_mask: Bools | None = None) -> Ints:
        """Return the rows of `runs`, restricted to the dataset items in `item_mask`."""
        rows = np.arange(*np.searchsorted(self.runs, [runs.start, runs.stop]))
        return rows if item_mask is None else rows[item_mask[self.items[rows]]]


class SegmentComparison(NamedTuple):
    before: float
    after: float
    difference: Interval


class SegmentDifferences(NamedTuple):
    """The per-item differences between two ranges of runs."""

    items: Ints
    """The dataset items that both ranges scored, in ascending order."""
    differences: Floats
    """The item's mean in the later range minus its mean in the earlier. For a statistic that is not a mean, these
    are influence values."""
    weights: Floats | None
    clusters: Ints | None


def pool_runs(dataset: AlignedDataset, metric: Statistic) -> PooledRuns:
    max_repeat_count = max(map(len, dataset.repeat_names))

    def pad_repeats(grid: Floats) -> Floats:
        if grid.shape[1] == max_repeat_count:
            return grid
        return np.pad(grid, ((0, 0), (0, max_repeat_count - grid.shape[1])), constant_values=nan)

    arrays_by_run = []
    has_truth = has_weights = False
    for run, scores in enumerate(metric.system_scores):
        items = Estimand(metric, (run,), dataset.get_expected_items(run), {}).get_expected_items()
        values = scores.values[items]
        weights, is_scored = np.ones(len(items)), ~np.isnan(values)
        if (scored_weights := metric.get_weights(scores, items[is_scored])) is not None:
            weights[is_scored] = scored_weights
            has_weights = True
        responses = pad_repeats(scores.responses[items])
        has_truth |= scores.truth is not None
        truth = np.full_like(responses, nan) if scores.truth is None else pad_repeats(scores.truth[items])
        counts = scores.scored_counts[items], scores.expected_counts[items]
        arrays_by_run.append((np.full(len(items), run), items, responses, truth, weights, values, *counts))
    runs, items, responses, truth, weights, *other_arrays = map(np.concatenate, zip(*arrays_by_run, strict=True))
    scores = SystemScores(responses, truth if has_truth else None, weights if has_weights else None, *other_arrays)
    return PooledRuns(metric, runs, items, scores)


def pool_missing_rates(pooled: PooledRuns) -> PooledRuns:
    """Return the same rows, with the proportion of missing responses as the score."""
    rates = 1 - pooled.scores.scored_counts / pooled.scores.expected_counts
    ones = np.ones(len(rates), np.intp)
    scores = SystemScores(rates[:, None], None, None, rates, ones, ones)
    return PooledRuns(MissingRate(pooled.metric), pooled.runs, pooled.items, scores)


def compare_segments(
    pooled: PooledRuns, earlier: range, later: range, item_mask: Bools | None = None
) -> SegmentComparison | None:
    """Return `later` against `earlier` on the items in `item_mask`, or None if either has no estimate.

    Ranges that share most of their cases are paired on those, as two systems are. Others are independent samples.
    """
    rows_by_range = [pooled.select_rows(runs, item_mask) for runs in (earlier, later)]
    shared_items = _find_shared_items(pooled, rows_by_range)
    if len(shared_items):
        metric = _restrict_options(pooled.metric, shared_items)
        systems = [_stack_runs_as_repeats(pooled, rows, shared_items) for rows in rows_by_range]
        indices = np.arange(len(shared_items))
        before, after = (metric.compute_estimate(scores, indices) for scores in systems)
        difference = metric.compute_interval(systems, indices)
    else:
        intervals = [_estimate_rows(pooled, rows) for rows in rows_by_range]
        before, after = (interval.estimate for interval in intervals)
        difference = compute_newcombe_interval(*intervals)
    if not isfinite(difference.estimate):
        return None
    if not isfinite(difference.p_value):
        difference = difference._replace(p_value=approximate_p_value(difference, pooled.metric.inference_options.level))
    return SegmentComparison(before, after, difference)


def compute_segment_differences(pooled: PooledRuns, earlier: range, later: range) -> SegmentDifferences | None:
    """Return the per-item differences behind `compare_segments`, or None if the two ranges are not paired."""
    items = _find_shared_items(pooled, [pooled.select_rows(runs) for runs in (earlier, later)])
    series = pooled.series
    if series is None or not len(items):
        return None

    def average_by_item(values: Floats, runs: range) -> Floats:
        rows = slice(*np.searchsorted(series.runs, [runs.start, runs.stop]))
        means: Floats = np.bincount(series.cases[rows], values[rows])[items] / np.bincount(series.cases[rows])[items]
        return means

    differences = average_by_item(series.values, later) - average_by_item(series.values, earlier)
    weights = None if pooled.scores.weights is None else average_by_item(series.weights, later)
    clusters = pooled.metric.inference_options.clusters
    return SegmentDifferences(items, differences, weights, None if clusters is None else clusters[items])


def estimate_segment(pooled: PooledRuns, runs: range) -> float:
    """Return the statistic on all the cases of `runs`."""
    return _estimate_rows(pooled, pooled.select_rows(runs), with_interval=False).estimate


def _find_shared_items(pooled: PooledRuns, rows_by_range: list[Ints]) -> Ints:
    """Return the items that both ranges scored, or none if they are under half of the smaller range's items."""
    item_count = int(pooled.items.max()) + 1
    is_before, is_after = (
        np.bincount(pooled.items[rows[pooled.is_scored[rows]]], minlength=item_count) > 0 for rows in rows_by_range
    )
    shared_items = np.flatnonzero(is_before & is_after)
    return shared_items if 2 * len(shared_items) >= min(is_before.sum(), is_after.sum()) else shared_items[:0]


def _restrict_options(metric: Statistic, items: Ints) -> Statistic:
    """Return `metric` for arrays that have one row for each of `items`."""
    clusters, groups = metric.inference_options.clusters, metric.inference_options.balance_groups
    return metric.with_options(
        clusters=None if clusters is None else clusters[items],
        balance_groups=None if groups is None else groups[items],
    )


def _stack_runs_as_repeats(pooled: PooledRuns, rows: Ints, items: Ints) -> SystemScores:
    """Return one row for each of `items`, whose repeats are its responses in `rows`."""
    rows = rows[np.isin(pooled.items[rows], items, kind="table")]
    indices, scores, is_scored = np.searchsorted(items, pooled.items[rows]), pooled.scores, pooled.is_scored[rows]
    occurrences = rank_within_groups(indices)

    def stack_grid(grid: Floats) -> Floats:
        stacked = np.full((len(items), occurrences.max() + 1, grid.shape[1]), nan)
        stacked[indices, occurrences] = grid[rows]
        return stacked.reshape(len(items), -1)

    def average_by_item(values: Floats) -> Floats:
        means: Floats = np.bincount(indices[is_scored], values[rows[is_scored]]) / np.bincount(indices[is_scored])
        return means

    return SystemScores(
        responses=stack_grid(scores.responses),
        truth=None if scores.truth is None else stack_grid(scores.truth),
        weights=None if scores.weights is None else average_by_item(scores.weights),
        values=average_by_item(scores.values),
        scored_counts=np.bincount(indices, scores.scored_counts[rows]).astype(np.intp),
        expected_counts=np.bincount(indices, scores.expected_counts[rows]).astype(np.intp),
    )


def _estimate_rows(pooled: PooledRuns, rows: Ints, with_interval: bool = True) -> Interval:
    """Return the statistic on `rows`. The rows of one item divide its weight, and are one sampling unit.

    Unlike a grid of items by repeats, this takes memory in proportion to `rows` when most items occur once.
    """
    rows = rows[pooled.is_scored[rows]]
    if not len(rows):
        return Interval(nan)
    items, scores = pooled.items[rows], pooled.scores
    metric, weights = _restrict_options(pooled.metric, items), take_optional(scores.weights, rows)
    occurrence_counts = np.bincount(items)[items]
    if occurrence_counts.max() > 1:
        weights = (1 if weights is None else weights) / occurrence_counts
        if metric.inference_options.clusters is None:
            metric = metric.with_options(clusters=items)
    sample = SystemScores(
        scores.responses[rows],
        take_optional(scores.truth, rows),
        weights,
        scores.values[rows],
        scores.scored_counts[rows],
        scores.expected_counts[rows],
    )
    indices = np.arange(len(rows))
    if with_interval:
        return metric.compute_interval([sample], indices)
    return Interval(metric.compute_estimate(sample, indices))
