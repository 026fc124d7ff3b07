"""The analysis of a whole series of runs: change points, segments, and each case's history."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from msgspec.structs import asdict

from evalreport.estimation.breakdowns import find_changed_cases
from evalreport.estimation.case_history import analyze_case_histories
from evalreport.estimation.estimand import Estimand
from evalreport.estimation.segments import (
    PooledRuns,
    SegmentComparison,
    compare_segments,
    estimate_segment,
    pool_missing_rates,
    pool_runs,
)
from evalreport.metrics.statistic import Statistic
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.findings import Changes, Difference, Slice, get_finite_or_none
from evalreport.schema.messages import Remark
from evalreport.schema.trend import CaseHistory, ChangePoint, Contrast, Outage, Segment, Segmentation, SliceChange
from evalreport.stats.multitest import adjust_holm
from evalreport.stats.segmentation import MAX_LEVEL, Boundary, find_boundaries, is_linear_trend
from evalreport.stats.types import Ints

MIN_RUN_COUNT = 3
MAX_DETAILED_STEPS = 3
# A step with one of these notes compares runs that do not measure the same quantity.
_DISCONTINUITY_NOTES = (Remark.OTHER_SCALES(), Remark.OTHER_WEIGHTS())

type Slices = Sequence[tuple[Slice, Ints]]


@dataclass
class SeriesFindings:
    """The fields of `Findings` that describe a series."""

    shifts: list[ChangePoint] = field(default_factory=list)
    missing_shifts: list[ChangePoint] = field(default_factory=list)
    segmentations: list[Segmentation] = field(default_factory=list)
    history: list[CaseHistory] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    changes: list[Changes] = field(default_factory=list)
    """The changed cases at the largest change points and significant steps, except the last step."""


def analyze_series(
    dataset: AlignedDataset, metrics: Mapping[str, Statistic], differences: Sequence[Difference], slices: Slices
) -> SeriesFindings:
    """Return the findings for each metric, given the `differences` between consecutive runs."""
    findings = SeriesFindings()
    estimands = []
    run_names = dataset.systems
    for name, metric in metrics.items():
        steps = [row for row in differences if row.metric == name and not row.slice]
        pooled = pool_runs(dataset, metric)
        if all(step.note != Remark.OTHER_SCALES() for step in steps):
            history, outages = analyze_case_histories(dataset, pooled)
            findings.history += history
            findings.outages += outages
        if len(run_names) < MIN_RUN_COUNT:
            continue

        change_points = []
        is_comparable = pooled.series is not None and pooled.series.runs[0] < pooled.series.runs[-1]
        if is_comparable and not any(step.note in _DISCONTINUITY_NOTES for step in steps):
            boundaries = _find_boundaries(pooled, metric.inference_options.level)
            change_points = _build_change_points(run_names, pooled, boundaries, slices)
            findings.shifts += change_points
            findings.segmentations.append(_build_segmentation(run_names, pooled, list(boundaries)))
        if (pooled.scores.scored_counts < pooled.scores.expected_counts).any():
            # This is a second test on the same series, so it has a higher level.
            missing_rates = pool_missing_rates(pooled)
            boundaries = _find_boundaries(missing_rates, MAX_LEVEL)
            findings.missing_shifts += _build_change_points(run_names, missing_rates, boundaries, slices)

        for run in _select_detailed_runs(run_names, steps, change_points):
            estimands.append(Estimand(metric, (run - 1, run), dataset.get_expected_items(run), {}))
    findings.changes = find_changed_cases(dataset, estimands)
    return findings


def _select_detailed_runs(
    run_names: list[str], steps: Sequence[Difference], change_points: Sequence[ChangePoint]
) -> list[int]:
    """Return the runs of the largest significant steps and change points, except the last run."""
    largest_steps = sorted((row for row in steps if row.significant), key=lambda row: -abs(row.estimate or 0))
    largest_change_points = sorted(change_points, key=lambda row: -abs(row.estimate))
    names = {row.candidate for row in largest_steps[:MAX_DETAILED_STEPS]}
    names |= {row.since for row in largest_change_points[:MAX_DETAILED_STEPS]}
    return [run for run, name in enumerate(run_names[:-1]) if name in names]


def _find_boundaries(pooled: PooledRuns, level: float) -> dict[Boundary, SegmentComparison]:
    """Return each boundary with the comparison of its two segments."""
    assert pooled.series is not None
    boundaries = find_boundaries(pooled.series, level, pooled.metric.inference_options.seed)
    while True:
        comparisons = {}
        for boundary, ranges in zip(boundaries, pairwise(_split_runs(pooled, boundaries)), strict=True):
            comparison = compare_segments(pooled, *ranges)
            # The influence values of a quantile can change although the quantile does not.
            if comparison and comparison.difference.estimate:
                comparisons[boundary] = comparison
        if len(comparisons) == len(boundaries):
            return comparisons
        boundaries = list(comparisons)


def _split_runs(pooled: PooledRuns, boundaries: Iterable[Boundary]) -> list[range]:
    """Return the segments, from the first run that has a score to the last."""
    scored_runs = pooled.runs[pooled.is_scored]
    edges = [int(scored_runs[0]), *(boundary.run for boundary in boundaries), int(scored_runs[-1]) + 1]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _build_change_points(
    run_names: list[str], pooled: PooledRuns, comparisons: Mapping[Boundary, SegmentComparison], slices: Slices
) -> list[ChangePoint]:
    range_pairs = pairwise(_split_runs(pooled, comparisons))
    return [
        ChangePoint(
            **asdict(_convert_to_contrast(comparison)),
            metric=pooled.metric.info.name,
            first=run_names[earlier.start],
            since=run_names[later.start],
            p_value=boundary.p_value,
            slices=_find_changed_slices(pooled, earlier, later, slices),
        )
        for (boundary, comparison), (earlier, later) in zip(comparisons.items(), range_pairs, strict=True)
    ]


def _find_changed_slices(pooled: PooledRuns, earlier: range, later: range, slices: Slices) -> list[SliceChange]:
    comparisons = []
    for slice_values, items in slices:
        item_mask = np.bincount(items, minlength=int(pooled.items.max()) + 1) > 0
        if comparison := compare_segments(pooled, earlier, later, item_mask):
            comparisons.append((slice_values, comparison))
    p_values = adjust_holm(np.array([comparison.difference.p_value for _, comparison in comparisons], float))
    changes = [
        SliceChange(**asdict(_convert_to_contrast(comparison)), slice=slice_values, p_adjusted=p_value)
        for (slice_values, comparison), p_value in zip(comparisons, p_values.tolist(), strict=True)
        if p_value < 1 - pooled.metric.inference_options.level
    ]
    return sorted(changes, key=lambda change: -abs(change.estimate))


def _build_segmentation(run_names: list[str], pooled: PooledRuns, boundaries: Sequence[Boundary]) -> Segmentation:
    ranges = _split_runs(pooled, boundaries)
    net_change = run_change = None
    is_gradual = False
    if boundaries and pooled.series is not None:
        net_change = compare_segments(pooled, ranges[0], ranges[-1])
        run_change = compare_segments(pooled, ranges[0][:1], ranges[-1][-1:])
        is_gradual = is_linear_trend(pooled.series, boundaries)
    return Segmentation(
        metric=pooled.metric.info.name,
        segments=[
            Segment(
                first=run_names[runs[0]],
                last=run_names[runs[-1]],
                estimate=get_finite_or_none(estimate_segment(pooled, runs)),
            )
            for runs in ranges
        ],
        net_change=_convert_to_contrast(net_change) if net_change else None,
        run_change=_convert_to_contrast(run_change) if run_change else None,
        gradual=is_gradual,
    )


def _convert_to_contrast(comparison: SegmentComparison) -> Contrast:
    difference = comparison.difference
    return Contrast(
        before=float(comparison.before),
        after=float(comparison.after),
        estimate=float(difference.estimate),
        low=get_finite_or_none(difference.low),
        high=get_finite_or_none(difference.high),
    )
