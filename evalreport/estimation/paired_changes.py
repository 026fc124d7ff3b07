"""The per-item differences that slice discovery explains: between two systems, or at a trend's change point."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Mean, Statistic, take_optional
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.stats.types import Bools, Interval, Ints, Sample
lazy from evalreport.estimation.segments import PooledRuns, compare_segments, compute_segment_differences


class SearchKey(TypedDict):
    """The fields of a `SearchRow`."""

    metric: str
    baseline: str
    candidate: str
    since: str | None


@dataclass(frozen=True)
class PairedChanges:
    dataset: AlignedDataset
    metric: Statistic
    systems: tuple[int, ...]
    """The baseline and the candidate, or the runs on each side of a change point."""
    items: Ints
    sample: Sample
    """The later value minus the earlier one, for each of `items`."""
    compute_interval: Callable[[Ints], Interval]
    """Returns the confidence interval of the difference on a subset of `items`."""
    is_change_point: bool = False

    @property
    def key(self) -> SearchKey:
        baseline, candidate = (self.dataset.systems[system] for system in self.systems)
        since = candidate if self.is_change_point else None
        return SearchKey(metric=self.metric.info.name, baseline=baseline, candidate=candidate, since=since)

    def select_improvements(self, indices: Ints) -> Sample:
        """Return the sample at `indices` of `items`, with the sign that makes a regression negative."""
        sample = self.sample
        sign = -1 if self.metric.info.better == "lower" else 1
        clusters = None if sample.clusters is None else sample.clusters[indices]
        return Sample(sign * sample.values[indices], take_optional(sample.weights, indices), clusters)

    def count_worse_cases(self, is_selected: Bools) -> int:
        """Return the number of cases whose selected `items` got worse in total."""
        indices = np.flatnonzero(is_selected)
        improvements = self.select_improvements(indices).values
        totals = np.bincount(self.items[indices] // self.dataset.items_per_case, improvements)
        return int(np.count_nonzero(totals < -1e-12 * np.abs(improvements).max(initial=0)))


def compute_paired_changes(dataset: AlignedDataset, estimand: Estimand) -> PairedChanges | None:
    """Return the differences of the estimand's two systems, or None unless they are paired means."""
    if estimand.is_unpaired:
        return None
    metric, system_scores = estimand.metric, estimand.system_scores
    items = estimand.get_scored_items()
    sample = metric.get_sample(system_scores, items, metric.inference_options.clusters)
    if sample is None:
        return None
    # Means of the same responses in another order differ by rounding error.
    sample.values[np.abs(sample.values) <= 1e-12 * np.abs(system_scores[0].values[items])] = 0
    return PairedChanges(
        dataset, metric, estimand.systems, items, sample, lambda subset: metric.compute_interval(system_scores, subset)
    )


def compute_segment_changes(
    dataset: AlignedDataset, pooled: PooledRuns, earlier: range, later: range
) -> PairedChanges | None:
    """Return the differences of two adjacent segments, or None unless they are paired and the statistic is a mean."""
    segments = compute_segment_differences(pooled, earlier, later) if isinstance(pooled.metric, Mean) else None
    if segments is None:
        return None

    def compute_interval(items: Ints) -> Interval:
        comparison = compare_segments(pooled, earlier, later, np.bincount(items, minlength=dataset.item_count) > 0)
        return comparison.difference if comparison else Interval(np.nan)

    sample = Sample(segments.differences, segments.weights, segments.clusters)
    systems = earlier[-1], later[0]
    return PairedChanges(
        dataset, pooled.metric, systems, segments.items, sample, compute_interval, is_change_point=True
    )
