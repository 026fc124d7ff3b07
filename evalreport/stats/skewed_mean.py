"""The safe bound of a mean without a scale, such as a cost.

Most samples from a skewed population lack its largest values, and so understate both its mean and its variance. Each
confidence limit therefore adds one pseudo-observation on its own side, and then applies Hall's transformation. The
formulas are in docs/methods.md, and `benchmarks/skewed_costs.py` measures the type I error.
"""

from collections.abc import Iterable
from math import isfinite, sqrt
from typing import NamedTuple

from evalreport.stats.distributions import compute_upper_tail
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.power import PowerFunction
from evalreport.stats.student_t import compute_critical_values
from evalreport.stats.types import Floats, Interval, Sample
from evalreport.stats.variance import SampleMoments, aggregate_by_cluster, compute_moments, normalize_sample

# With a tail weight of 1, the pseudo-observation is sqrt(_REFERENCE_SIZE / n) times as far from the mean as the most
# extreme observation, and at least _MIN_TAIL_FACTOR times. Both are calibrated on lognormal costs with sigma up to 1.5.
_REFERENCE_SIZE = 1500
_MIN_TAIL_FACTOR = 1.5


class SkewedMean(NamedTuple):
    """The statistics of a sample that determine the safe lower limit of its mean."""

    moments: SampleMoments
    worst_residual: float
    """The largest amount by which one sampling unit lowers the mean: its weight times its distance below it."""
    tail_weight: float

    def extrapolate(self, factor: float) -> SkewedMean:
        """Return the statistics expected from `factor` times as many units. Extremes grow with the tail weight."""
        extreme_growth = max(1, factor) ** (self.tail_weight / 2)
        return self._replace(
            moments=self.moments.extrapolate(factor), worst_residual=self.worst_residual * extreme_growth / factor
        )

    def compute_half_width(self, level: float) -> float:
        """Return the distance from the mean to its safe lower limit."""
        moments = self.moments
        tail_factor = max(_MIN_TAIL_FACTOR, sqrt(_REFERENCE_SIZE / moments.effective_clusters))
        pseudo_residual = self.worst_residual * max(1, self.tail_weight * tail_factor)
        variance = moments.variance + pseudo_residual**2
        if not variance:
            return 0.0
        pseudo_share = pseudo_residual**2 / variance
        skew = moments.skew * (1 - pseudo_share) ** 1.5 - pseudo_share**1.5 / 3
        lower_critical, _ = compute_critical_values(moments._replace(skew=skew), level)
        return float(pseudo_residual + lower_critical * sqrt(variance))


def estimate_tail_weight(system_values: Iterable[Floats]) -> float:
    """Return the skewness of the most skewed system, on a scale from 0 to 1.

    It is the fourth power of the standard deviation over the distance from the mean to the nearer extreme: under 0.1
    for a normal sample, and 1 for one at least as skewed as the exponential distribution. It is measured on each
    system's own values, because paired differences can look symmetric until the first large one occurs.
    """
    tail_weight = 0.0
    for values in system_values:
        mean = values.mean()
        distance = min(mean - values.min(), values.max() - mean)
        if distance > 0:
            tail_weight = max(tail_weight, min(1.0, float(values.std() / distance)) ** 4)
    return tail_weight


def summarize_skewed_mean(sample: Sample, tail_weight: float) -> SkewedMean:
    """Return the statistics of a non-empty `sample`, with each cluster as one sampling unit."""
    units = normalize_sample(aggregate_by_cluster(sample)._replace(clusters=None))
    moments = compute_moments(units)
    weights = 1 / len(units.values) if units.weights is None else units.weights
    return SkewedMean(moments, float((weights * (moments.mean - units.values)).max()), tail_weight)


def compute_safe_lower_limit(sample: Sample, tail_weight: float, level: float) -> float:
    """Return the safe lower limit of the mean of `sample`, which must have at least two sampling units."""
    summary = summarize_skewed_mean(sample, tail_weight)
    return summary.moments.mean - summary.compute_half_width(level)


def compute_safe_upper_limit(sample: Sample, tail_weight: float, level: float) -> float:
    """Return the safe upper limit of the mean of `sample`, which must have at least two sampling units."""
    return -compute_safe_lower_limit(sample._replace(values=-sample.values), tail_weight, level)


def compute_skewed_interval(sample: Sample, system_values: Iterable[Floats], level: float) -> Interval:
    """Return both safe limits of the mean of `sample`, which holds one of `system_values` or their differences."""
    interval = compute_mean_interval(sample, None, level)
    if not isfinite(interval.high - interval.low):
        return interval
    tail_weight = estimate_tail_weight(system_values)
    return interval._replace(
        low=compute_safe_lower_limit(sample, tail_weight, level),
        high=compute_safe_upper_limit(sample, tail_weight, level),
    )


def build_skewed_power_function(pilot: SkewedMean, pilot_size: int, level: float) -> PowerFunction:
    """Return the power function of the safe lower limit, by the normal approximation."""

    def compute_power(size: int, threshold: float) -> float:
        planned = pilot.extrapolate(size / pilot_size)
        if planned.moments.effective_clusters < 2:
            return 0.0
        deficit = threshold - planned.moments.mean + planned.compute_half_width(level)
        if not planned.moments.variance:
            return float(deficit <= 0)
        return compute_upper_tail(deficit / sqrt(planned.moments.variance))

    return compute_power
