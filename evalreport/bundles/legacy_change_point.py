"""The series analysis of format 2: at most one change point for each metric, and the cases that changed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.bundles.legacy_cusum import RunSeries, find_latest_change_point
from evalreport.estimation.breakdowns import find_changed_cases
from evalreport.estimation.change_point import SeriesFindings
from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Statistic, SystemScores
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Difference, get_finite_or_none
from evalreport.schema.messages import Remark
from evalreport.schema.trend import ChangePoint
from evalreport.stats.types import Floats, Interval, Ints

MAX_DETAILED_STEPS = 3
# A step with one of these notes compares runs that do not measure the same quantity.
_DISCONTINUITY_NOTES = (Remark.OTHER_SCALES(), Remark.OTHER_WEIGHTS())


class _PooledRuns(NamedTuple):
    """The scored items of all runs, concatenated. Each array has one entry per run and item."""

    scores: SystemScores
    runs: Ints
    items: Ints
    weights: Floats


def analyze_format_2_series(
    dataset: AlignedDataset, metrics: Mapping[str, Statistic], differences: Sequence[Difference]
) -> SeriesFindings:
    """Return each metric's latest change point and changed cases, given the `differences` between consecutive runs."""
    if len(dataset.systems) < 3:
        return SeriesFindings()
    items = np.arange(dataset.item_count)
    change_points = []
    estimands = []
    last_run = len(dataset.systems) - 1
    for name, metric in metrics.items():
        steps = [row for row in differences if row.metric == name and not row.slice]
        significant_steps = sorted((row for row in steps if row.significant), key=lambda row: -abs(row.estimate or 0))
        run_names = [row.candidate for row in significant_steps[:MAX_DETAILED_STEPS]]
        is_continuous = not any(row.note in _DISCONTINUITY_NOTES for row in steps)
        if is_continuous and (change_point := find_change_point(dataset, metric)):
            change_points.append(change_point)
            if change_point.significant:
                run_names.append(change_point.since)
        runs = sorted({dataset.systems.index(run_name) for run_name in run_names} - {last_run})
        estimands += [Estimand(metric, (run - 1, run), items, {}) for run in runs]
    return SeriesFindings(shifts=change_points, changes=find_changed_cases(dataset, estimands))


def find_change_point(dataset: AlignedDataset, metric: Statistic) -> ChangePoint | None:
    """Return the latest change point of `metric`, significant or not, or None if none can be estimated."""
    options = metric.inference_options
    pooled = _pool_runs(dataset, metric)
    # The pooled rows are not dataset items, so the per-item options do not apply to them.
    metric = metric.with_options(clusters=None, balance_groups=None)
    rows = np.arange(len(pooled.runs))
    influence_values = metric.compute_influence_values(pooled.scores, rows) if len(rows) else None
    if influence_values is None:
        return None
    units = pooled.items if options.clusters is None else options.clusters[pooled.items]
    series = RunSeries(pooled.runs, pooled.items, units, influence_values, pooled.weights)
    split = find_latest_change_point(series, options.level, options.seed)
    if not split:
        return None

    before, change, significant = split.mean_before, split.change, split.significant
    if metric.get_sample([pooled.scores], rows, None) is None:
        # The statistic is not a mean. Its influence values locate the change point, but are not in its units.
        is_after = pooled.runs >= split.change_run
        before = metric.compute_estimate(pooled.scores, rows[(pooled.runs >= split.first_run) & ~is_after])
        after = metric.compute_estimate(pooled.scores, rows[is_after])
        change = Interval(after - before, p_value=change.p_value)
        significant &= change.estimate * split.change.estimate > 0
    if not np.isfinite(change.estimate):
        return None
    return ChangePoint(
        metric=metric.info.name,
        first=dataset.systems[split.first_run],
        since=dataset.systems[split.change_run],
        before=before,
        after=before + change.estimate,
        estimate=change.estimate,
        low=get_finite_or_none(change.low),
        high=get_finite_or_none(change.high),
        p_value=change.p_value,
        significant=bool(significant),
    )


def _pool_runs(dataset: AlignedDataset, metric: Statistic) -> _PooledRuns:
    max_repeat_count = max(map(len, dataset.repeat_names))

    def pad_repeats(grid: Floats) -> Floats:
        return np.pad(grid, ((0, 0), (0, max_repeat_count - grid.shape[1])), constant_values=np.nan)

    arrays_by_run = []
    for run, scores in enumerate(metric.system_scores):
        items = Estimand(metric, (run,), dataset.get_expected_items(run), {}).get_scored_items()
        weights = metric.get_weights(scores, items)
        if weights is None:
            weights = np.ones(len(items))
        responses = pad_repeats(scores.responses[items])
        truth = responses if scores.truth is None else pad_repeats(scores.truth[items])
        arrays_by_run.append((np.full(len(items), run), items, weights, scores.values[items], responses, truth))
    runs, items, weights, values, responses, truth = map(np.concatenate, zip(*arrays_by_run, strict=True))
    ones = np.ones(len(runs), np.intp)
    pooled_scores = SystemScores(responses, truth, weights, values, scored_counts=ones, expected_counts=ones)
    return _PooledRuns(pooled_scores, runs, items, weights)
