"""Weighted quantiles, with distribution-free confidence intervals from order statistics."""

from dataclasses import dataclass
from math import ceil, floor, inf, isinf, nan, sqrt
from typing import override

import numpy as np

from evalreport.schema.messages import Caveat
from evalreport.stats.distributions import compute_binomial_cdf, compute_upper_tail, critical_value
from evalreport.stats.influence import DOWN, UP, Fit, InfluenceBounds, drop_zero_weights, get_bound
from evalreport.stats.types import Floats, Observations, Scale

# Allows for rounding error in cumulative weights and effective sizes that should be integers.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class QuantileFormula:
    quantile: float
    """From 0 to 1: the median is 0.5."""
    scale: Scale | None
    undefined_caveat = Caveat.NO_CASES()

    def estimate(self, observations: Observations) -> float:
        """Return NumPy's linear quantile, counting each row (its weight / the smallest weight) times."""
        observations = drop_zero_weights(observations)
        if not len(observations.values):
            return nan
        sorted_values, cumulative_counts = self.sort_values(observations)
        position = self.quantile * (float(cumulative_counts[-1]) - 1)
        # Every row counts at least once, so the interpolation involves at most two rows.
        last_index = len(sorted_values) - 1
        index = min(int(np.searchsorted(cumulative_counts, position + _TOLERANCE, "right")), last_index)
        lower = float(sorted_values[index])
        upper = float(sorted_values[min(index + 1, last_index)])
        return _interpolate(lower, upper, position - (float(cumulative_counts[index]) - 1))

    def fit(self, observations: Observations, estimate: float) -> Fit:
        return _OrderStatisticFit(self, observations, estimate)

    def sort_values(self, observations: Observations) -> tuple[Floats, Floats]:
        """Return the clipped values in ascending order, and their cumulative counts."""
        values = self.clip_to_scale(observations.values)
        if observations.weights is None:
            return np.sort(values), np.arange(1.0, len(values) + 1)
        order = np.argsort(values)
        return values[order], np.cumsum(observations.weights[order] / observations.weights.min())

    def clip_to_scale(self, values: Floats) -> Floats:
        return values if self.scale is None else np.clip(values, *self.scale)


class _OrderStatisticFit(Fit):
    """The interval between two order statistics, whose ranks come from the binomial distribution."""

    def __init__(self, formula: QuantileFormula, observations: Observations, estimate: float) -> None:
        # The influence values are those of the proportion above the quantile, which needs no density estimate.
        values = formula.clip_to_scale(observations.values)
        indicators = (values > estimate) + (values == estimate) / 2
        proportion_above = float(np.average(indicators, weights=observations.weights))
        bounds = InfluenceBounds(np.array([-proportion_above]), np.array([1 - proportion_above]))
        super().__init__(estimate, observations, indicators - proportion_above, bounds)
        self.standard_error = nan
        self.quantile = formula.quantile
        self.scale = formula.scale or (-inf, inf)
        self.sorted_values, cumulative_counts = formula.sort_values(observations)
        self.effective_ranks = cumulative_counts * (self.linearized.effective_size / cumulative_counts[-1])
        duplicate_count = np.count_nonzero(self.sorted_values[1:] == self.sorted_values[:-1])
        self.is_mostly_tied = bool(2 * duplicate_count > len(values))

    @override
    def compute_limits(self, level: float, seed: int) -> tuple[float, float]:
        critical = critical_value(level, self.degrees)
        return self._compute_limit(DOWN, critical), self._compute_limit(UP, critical)

    @override
    def compute_half_width(self, direction: int, critical: float) -> float:
        return max(0.0, direction * (self._compute_limit(direction, critical) - self.estimate))

    @override
    def convert_influence_shift(self, direction: int, shift: float, pseudo_weight: float) -> float:
        # Ties halve the influence values, but not the proportion that pseudo-observations move past the quantile.
        min_shift = pseudo_weight * (self.quantile if direction == UP else 1 - self.quantile)
        shifted_quantile = self.quantile + direction * max(shift, min_shift)
        if 0 < shifted_quantile < 1:
            rank = shifted_quantile * self.linearized.effective_size
            limit = self._get_sorted_value(int(np.searchsorted(self.effective_ranks, rank)))
        else:
            limit = get_bound(self.scale, direction)
        return max(0.0, direction * (limit - self.estimate))

    @override
    def compute_max_step(self, direction: int, half_width: float) -> float:
        low, high = sorted((self.estimate, self.estimate + direction * half_width * (1 + _TOLERANCE)))
        start = np.searchsorted(self.sorted_values, low)
        stop = np.searchsorted(self.sorted_values, high, "right")
        values = self.sorted_values[start:stop]
        if not len(values):
            return 0.0
        nearest_value = float(values[0] if direction == UP else values[-1])
        first_step = direction * (nearest_value - self.estimate)
        return float(np.diff(values).max(initial=first_step))

    @override
    def get_support(self) -> Floats:
        return self.sorted_values[np.isfinite(self.sorted_values)]

    def _compute_limit(self, direction: int, critical: float) -> float:
        """Return one confidence limit, or the scale bound if the sample is too small to have that order statistic."""
        size = self.linearized.effective_size
        rank = _find_limit_rank(size, self.quantile if direction == DOWN else 1 - self.quantile, critical)
        if rank < 1:
            return get_bound(self.scale, direction)
        if direction == DOWN:
            index = np.searchsorted(self.effective_ranks, rank - 1 + _TOLERANCE, "right")
        else:
            index = np.searchsorted(self.effective_ranks, size - rank + 1 - _TOLERANCE)
        return self._get_sorted_value(int(index))

    def _get_sorted_value(self, index: int) -> float:
        return float(self.sorted_values[min(index, len(self.sorted_values) - 1)])


def _interpolate(lower: float, upper: float, fraction: float) -> float:
    """Return the linear interpolation with NumPy's rounding. An infinite endpoint wins; of two, the nearer one."""
    if fraction < _TOLERANCE or lower == upper:
        return lower
    if isinf(lower) and isinf(upper):
        return upper if fraction >= 0.5 else lower
    if isinf(lower):
        return lower
    if isinf(upper):
        return upper
    if fraction >= 0.5:
        return upper - (upper - lower) * (1 - fraction)
    return lower + (upper - lower) * fraction


def _find_limit_rank(size: float, probability: float, critical: float) -> int:
    """Return the largest r with P(B < r) <= P(Z > critical), for B ~ Binomial(size, probability) and normal Z."""
    tail = compute_upper_tail(critical)
    if tail == 0:
        return 0
    # The search starts at the Cornish-Fisher approximation.
    standard_deviation = sqrt(size * probability * (1 - probability))
    approximation = size * probability - critical * standard_deviation + (1 - 2 * probability) * critical**2 / 6
    rank = min(max(floor(approximation + 0.5), 0), ceil(size))
    while rank > 0 and compute_binomial_cdf(rank - 1, size, probability) > tail:
        rank -= 1
    while rank < size and compute_binomial_cdf(rank, size, probability) <= tail:
        rank += 1
    return rank
