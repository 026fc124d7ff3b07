"""Linearization by influence functions (the delta method).

To first order, a statistic's error is the mean of its rows' influence values, so the intervals for means apply.
A `direction` is DOWN for the lower confidence limit or UP for the upper one, and a half-width is the distance from
the estimate to that limit. See docs/derivations.md.
"""

from math import sqrt
from typing import NamedTuple, override

import numpy as np

from evalreport.schema.messages import Message
from evalreport.stats.distributions import critical_value
from evalreport.stats.score_interval import compute_empirical_distribution, compute_lower_limit
from evalreport.stats.types import Bools, Floats, Observations, Sample, Scale, select_rows
from evalreport.stats.variance import (
    MIN_EFFECTIVE_CLUSTERS,
    aggregate_by_cluster,
    compute_effective_size,
    compute_moments,
    normalize_sample,
)

DOWN, UP = -1, 1


class InfluenceBounds(NamedTuple):
    """For each true label, the minimum and maximum influence of any possible row, observed or not."""

    minimums: Floats
    maximums: Floats
    true_labels: Floats = np.zeros(1)


class LinearizedStatistic:
    """Influence values, whose mean is zero, with their effective sample size and degrees of freedom."""

    def __init__(
        self, influence: Sample, bounds: Scale | None, event_cluster_size: float | None = None, paired: bool = False
    ) -> None:
        """`bounds` is the range of possible influence values, or None if they are unbounded.

        `event_cluster_size` is the number of rows that one unobserved event affects. It defaults to the effective
        number of rows per cluster.
        """
        self.sample = normalize_sample(influence)
        self.moments = compute_moments(self.sample)
        self.values, self.probabilities = compute_empirical_distribution(self.sample)
        self.bounds: Scale | None = None
        if bounds is not None:
            self.bounds = min(bounds[0], float(self.values.min())), max(bounds[1], float(self.values.max()))

        cases, clusters = self.moments.effective_cases, self.moments.effective_clusters
        self.event_cluster_size = cases / clusters if event_cluster_size is None else event_cluster_size
        self.has_dominant_cluster = len(influence.values) > 1 and clusters < MIN_EFFECTIVE_CLUSTERS
        self.effective_size, self.degrees = cases, clusters - 1
        if self.bounds is not None and not self.has_dominant_cluster:
            self.effective_size, self.degrees = compute_effective_size(self.moments, self.bounds, paired)
            if event_cluster_size is not None and self.sample.clusters is not None:
                event_moments = self.moments._replace(effective_clusters=max(clusters, cases / event_cluster_size))
                self.effective_size, _ = compute_effective_size(event_moments, self.bounds, paired)

    def compute_half_width(self, direction: int, critical: float) -> float:
        """Return the half-width of the score interval, or of Student's t interval if there are no bounds."""
        if self.bounds is None:
            return critical * sqrt(self.moments.variance)
        # An upper limit is the lower limit of the negated values.
        lower_bound = -direction * get_bound(self.bounds, direction)
        pseudo_weight = critical**2 / self.effective_size
        return -compute_lower_limit(-direction * self.values, self.probabilities, 0.0, lower_bound, pseudo_weight)


class Fit:
    """One system's statistic, with the score interval of its influence values.

    A statistic with a more specific interval overrides `compute_half_width` or `compute_limits`.
    """

    bias = 0.0
    """The estimated bias of the estimate. Intervals are extended to allow for it."""
    continuity_correction = 0.0
    """The amount by which the safe bound of a difference is widened."""
    caveat: Message | str = ""
    """Why there is no interval."""
    is_mostly_tied = False
    """Whether most values are duplicates, so that the statistic changes in discrete steps."""

    def __init__(
        self,
        estimate: float,
        observations: Observations,
        influence: Floats,
        influence_bounds: InfluenceBounds | None,
        informative_mask: Bools | None = None,
    ) -> None:
        """`informative_mask` selects the rows that determine the statistic, such as predicted positives."""
        self.estimate = estimate
        self.influence = Sample(influence, observations.weights, observations.units)
        self.influence_bounds = influence_bounds
        bounds = None
        if influence_bounds is not None:
            bounds = float(influence_bounds.minimums.min()), float(influence_bounds.maximums.max())

        if informative_mask is not None and (bounds is None or observations.units is not None):
            informative = LinearizedStatistic(select_rows(self.influence, informative_mask), bounds)
            self.linearized = LinearizedStatistic(self.influence, bounds, informative.event_cluster_size)
        else:
            informative = self.linearized = LinearizedStatistic(self.influence, bounds)
        self.degrees = min(self.linearized.degrees, informative.degrees)
        self.has_dominant_cluster = informative.has_dominant_cluster or self.linearized.has_dominant_cluster
        self.standard_error = self.linearized.moments.standard_error

    def compute_half_width(self, direction: int, critical: float) -> float:
        """Return the half-width of this system's interval at the critical value `critical`."""
        return self.linearized.compute_half_width(direction, critical)

    def convert_influence_shift(self, direction: int, shift: float, pseudo_weight: float) -> float:
        """Return the change in the statistic when pseudo-observations move the mean influence by `shift`."""
        return shift

    def compute_max_step(self, direction: int, half_width: float) -> float:
        """Return the largest discontinuity of the statistic within `half_width` of the estimate."""
        return 0.0

    def get_support(self) -> Floats:
        """Return the values that a discrete statistic can take, or an empty array for a continuous one."""
        return np.empty(0)

    def compute_limits(self, level: float, seed: int) -> tuple[float, float]:
        """Return the lower and upper confidence limits. Only Monte Carlo intervals use `seed`."""
        critical = critical_value(level, self.degrees)
        return (
            self.estimate - self.compute_half_width(DOWN, critical) - max(self.bias, 0),
            self.estimate + self.compute_half_width(UP, critical) - min(self.bias, 0),
        )


class ClusterLevelFit(Fit):
    """A conservative fit with one observation per cluster, which allows for entire unobserved clusters at a bound."""

    def __init__(self, row_fit: Fit) -> None:
        values, weights, clusters = aggregate_by_cluster(row_fit.influence)
        observations = Observations(values, None, weights, clusters)
        super().__init__(row_fit.estimate, observations, values, row_fit.influence_bounds)
        self.row_fit = row_fit
        self.bias = row_fit.bias
        self.is_mostly_tied = row_fit.is_mostly_tied

    @override
    def compute_half_width(self, direction: int, critical: float) -> float:
        shift = self.linearized.compute_half_width(direction, critical)
        return self.row_fit.convert_influence_shift(direction, shift, critical**2 / self.linearized.effective_size)

    @override
    def compute_max_step(self, direction: int, half_width: float) -> float:
        return self.row_fit.compute_max_step(direction, half_width)

    @override
    def get_support(self) -> Floats:
        return self.row_fit.get_support()


def get_bound(bounds: Scale, direction: int) -> float:
    """Return the upper bound for UP, and the lower bound for DOWN."""
    return bounds[1] if direction == UP else bounds[0]


def drop_zero_weights(observations: Observations) -> Observations:
    """Return the rows whose weight is not zero."""
    weights = observations.weights
    if weights is None or weights.all():
        return observations
    return select_rows(observations, weights > 0)


def require_truth(observations: Observations) -> Floats:
    """Return `observations.truth`, or raise ValueError if it is None."""
    if observations.truth is None:
        raise ValueError("observations.truth is None; this statistic requires the true values")
    return observations.truth
