"""The quantity to estimate: a metric, one or two systems, and a selection of items.

An item is one case or, where each run spans several models, one case under one model. Arrays of items hold sorted
indices into the aligned dataset.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.metrics.statistic import Statistic, SystemScores, take_items
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.preprocessing.unpaired import make_unpaired_error
from evalreport.schema.findings import Slice, get_finite_or_none
from evalreport.stats.means import compute_newcombe_interval
from evalreport.stats.types import Bools, Interval, Ints


class Estimand(NamedTuple):
    metric: Statistic
    systems: tuple[int, ...]
    """One system index for a score; the baseline's and the candidate's for a difference."""
    items: Ints
    slice: Slice
    """The column values that selected `items`. Empty for an overall estimate."""

    @property
    def system_scores(self) -> list[SystemScores]:
        return [self.metric.system_scores[system] for system in self.systems]

    @property
    def is_unpaired(self) -> bool:
        """Whether this is a difference between runs that have different cases on purpose."""
        return len(self.systems) > 1 and not self.metric.is_paired

    def get_expected_items(self) -> Ints:
        """Return the items for which every system is expected to respond and has a positive weight.

        For an unpaired difference, return the expected items of both runs, or none if either run has none.
        """
        if self.is_unpaired:
            baseline, candidate = (run.get_expected_items() for run in self.split_by_system())
            return np.union1d(baseline, candidate) if len(baseline) and len(candidate) else baseline[:0]
        items = self.items
        for scores in self.system_scores:
            items = _apply_mask(items, take_items(scores.expected_counts, items) > 0)
            if scores.weights is not None:
                items = _apply_mask(items, scores.weights[items] > 0)
        return items

    def get_scored_items(self) -> Ints:
        """Return the expected items for which every system has a score, recorded or imputed."""
        return filter_scored_items(self.system_scores, self.get_expected_items())

    def compute_interval(self, as_ratio: bool = False) -> Interval:
        """Return the confidence interval on the scored items. With `as_ratio`, of the candidate over the baseline."""
        if self.is_unpaired:
            if as_ratio:
                raise make_unpaired_error(f"a ratio or percentage limit on {self.metric.info.name}")
            baseline, candidate = (run.compute_interval() for run in self.split_by_system())
            return compute_newcombe_interval(baseline, candidate)._replace(caveat=baseline.caveat or candidate.caveat)
        if as_ratio:
            return self.metric.compute_ratio_interval(self.system_scores, self.get_scored_items())
        return self.metric.compute_interval(self.system_scores, self.get_scored_items())

    def estimate_each_system(self, items: Ints) -> tuple[float | None, float | None]:
        """Return the point estimates of the baseline and of the candidate on `items`."""
        baseline, candidate = (self.metric.compute_estimate(scores, items) for scores in self.system_scores)
        return get_finite_or_none(baseline), get_finite_or_none(candidate)

    def split_by_system(self) -> list[Estimand]:
        """Return one estimand for each system's score."""
        return [self._replace(systems=(system,)) for system in self.systems]

    def with_options(self, **inference_options: object) -> Estimand:
        """Return a copy whose metric has the given fields of `InferenceOptions` replaced."""
        return self._replace(metric=self.metric.with_options(**inference_options))


def filter_scored_items(system_scores: Sequence[SystemScores], items: Ints) -> Ints:
    """Return the `items` for which every system has a score, recorded or imputed."""
    for scores in system_scores:
        items = _apply_mask(items, ~np.isnan(take_items(scores.values, items)))
    return items


def filter_answered_items(system_scores: Sequence[SystemScores], items: Ints) -> Ints:
    """Return the `items` for which every system has a recorded score. Imputed scores do not count."""
    for scores in system_scores:
        items = _apply_mask(items, take_items(scores.scored_counts, items) > 0)
    return items


def filter_counted_items(sampling_order: SamplingOrder | None, items: Ints) -> Ints:
    """Return the `items` that enter estimates. Under a budget, cases run ahead of the sampling order do not."""
    if sampling_order is None:
        return items
    return items[sampling_order.select_first_cases(sampling_order.analyzed_count)[items]]


def _apply_mask(items: Ints, mask: Bools) -> Ints:
    """Return `items[mask]`, without a copy if the mask selects every item."""
    return items if mask.all() else items[mask]
