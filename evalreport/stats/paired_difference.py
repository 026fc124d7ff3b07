"""The confidence interval and p-value for the difference between two systems' statistics on the same units.

A `direction` is DOWN for the lower confidence limit or UP for the upper one, and a half-width is the distance from
the estimate to that limit. The formulas are under "Differences" in docs/derivations.md.
"""

from collections.abc import Callable
from functools import partial
from math import inf, isinf, isnan, nan, nextafter, sqrt

import numpy as np

from evalreport.schema.messages import Caveat
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.influence import DOWN, UP, Fit, InfluenceBounds, LinearizedStatistic
from evalreport.stats.types import Floats, Interval, Ints, Sample, Scale

# The normal tail beyond this is close to the smallest positive float.
_MAX_CRITICAL_VALUE = 37.0
_MAX_ITERATIONS = 40
_MAX_SECANT_STEPS = 6


class PairedDifference:
    """Newcombe's square-and-add (MOVER) of the two systems' intervals, with a correlation.

    The correlation is chosen so that the same formula, applied to the influence values, gives the paired score
    interval of their differences. It therefore allows for unobserved disagreements between the systems.
    """

    def __init__(self, baseline: Fit, candidate: Fit) -> None:
        self.baseline = baseline
        self.candidate = candidate
        self.estimate = candidate.estimate - baseline.estimate
        self.linearized = LinearizedStatistic(
            _subtract_influence(baseline.influence, candidate.influence),
            _compute_difference_bounds(baseline.influence_bounds, candidate.influence_bounds),
            max(baseline.linearized.event_cluster_size, candidate.linearized.event_cluster_size),
            paired=True,
        )
        self.degrees = min(baseline.degrees, candidate.degrees, self.linearized.degrees)

    def compute_interval(self, level: float) -> Interval:
        """Return the interval for candidate minus baseline, before clipping to a scale."""
        low, high, p_value = self._compute_limits_and_p_value(level)
        tie_margin = 0.0
        if low == high:
            # Ties give both quantiles zero width, so treat the values as rounded to their smallest spacing.
            support = np.union1d(self.baseline.get_support(), self.candidate.get_support())
            tie_margin = float(np.diff(support).min(initial=inf)) / 2
            low, high = low - tie_margin, high + tie_margin
        # Unbounded values get no pseudo-observations, so a variance that is only rounding error gives no interval.
        has_zero_variance = self.linearized.moments.variance < 1e-20 * self.baseline.linearized.moments.variance
        if isinf(tie_margin) or (has_zero_variance and self.linearized.bounds is None):
            p_value = 1.0 if self.estimate == 0 else nan
            return Interval(self.estimate, p_value=p_value, caveat=Caveat.SAME_DIFFERENCES())
        standard_error = nan if isnan(self.baseline.standard_error) else self.linearized.moments.standard_error
        return Interval(self.estimate, low, high, standard_error, p_value)

    def _compute_half_width(self, direction: int, critical: float) -> float:
        baseline, candidate = self.baseline, self.candidate
        # The baseline is subtracted, so it contributes its half-width in the opposite direction.
        baseline_width = baseline.compute_half_width(-direction, critical)
        candidate_width = candidate.compute_half_width(direction, critical)
        if isinf(max(baseline_width, candidate_width)):
            return inf
        baseline_linear = baseline.linearized.compute_half_width(-direction, critical)
        candidate_linear = candidate.linearized.compute_half_width(direction, critical)

        # Each ratio converts influence units to the statistic's units. A system at a scale bound has none.
        min_linear_width = 1e-12 * max(baseline_linear, candidate_linear)
        unit_ratios = [
            width / linear_width
            for width, linear_width in ((baseline_width, baseline_linear), (candidate_width, candidate_linear))
            if linear_width > min_linear_width
        ]
        squared_unit_ratio = unit_ratios[0] * unit_ratios[-1] if unit_ratios else 1
        # This is 2ab(1 - correlation), for the half-widths a and b in influence units.
        difference_linear = self.linearized.compute_half_width(direction, critical)
        uncorrelated_term = max(0.0, difference_linear**2 - (baseline_linear - candidate_linear) ** 2)
        half_width = sqrt((baseline_width - candidate_width) ** 2 + squared_unit_ratio * uncorrelated_term)

        # Correlation does not shrink a discrete step, and with mostly tied values each system can be one step off.
        steps = [
            baseline.compute_max_step(-direction, baseline_width),
            candidate.compute_max_step(direction, candidate_width),
        ]
        min_half_width = sum(steps) if baseline.is_mostly_tied and candidate.is_mostly_tied else max(steps)
        return max(half_width, min_half_width) + max(0.0, direction * (baseline.bias - candidate.bias))

    def _compute_limits_and_p_value(self, level: float) -> tuple[float, float, float]:
        """Return the limits, and the two-sided tail of the critical value at which one limit equals zero."""
        critical = critical_value(level, self.degrees)
        lower_width = self._compute_half_width(DOWN, critical)
        upper_width = self._compute_half_width(UP, critical)
        low, high = self.estimate - lower_width, self.estimate + upper_width
        if self.estimate == 0:
            return low, high, 1.0
        direction, half_width = (DOWN, lower_width) if self.estimate > 0 else (UP, upper_width)
        compute_half_width = partial(self._compute_half_width, direction)
        statistic = _find_critical_value(compute_half_width, abs(self.estimate), critical, half_width)
        p_value = 2 * compute_upper_tail(statistic, self.degrees)
        # The search is approximate, and the p-value must agree with the interval.
        if low > 0 or high < 0:
            return low, high, min(p_value, nextafter(1 - level, 0))
        return low, high, max(p_value, 1 - level)


def _find_critical_value(
    compute_half_width: Callable[[float], float], target_width: float, critical: float, width: float
) -> float:
    """Return the critical value whose half-width is `target_width`, starting from a known (critical, width) pair.

    The secant method falls back to bisection, because a quantile's half-width is a step function.
    """
    low, high = 0.0, _MAX_CRITICAL_VALUE
    previous_critical, previous_width = 0.0, 0.0
    for iteration in range(_MAX_ITERATIONS):
        if width < target_width:
            low = critical
        else:
            high = critical
        if abs(width - target_width) <= 1e-5 * target_width:
            return critical
        if high - low <= 1e-3:
            break
        slope = (width - previous_width) / (critical - previous_critical)
        secant_estimate = inf
        if 0 < slope < inf and iteration < _MAX_SECANT_STEPS:
            secant_estimate = critical + (target_width - width) / slope
        previous_critical, previous_width = critical, width
        critical = secant_estimate if low < secant_estimate < high else min((low + high) / 2, 2 * low + 1)
        width = compute_half_width(critical)
    return low


def _compute_difference_bounds(baseline: InfluenceBounds | None, candidate: InfluenceBounds | None) -> Scale | None:
    """Return the range of candidate minus baseline influence, for any two predictions with the same true label."""
    if baseline is None or candidate is None:
        return None
    is_same_label = baseline.true_labels[:, None] == candidate.true_labels
    is_possible = is_same_label if is_same_label.any() else ~is_same_label
    return (
        float((candidate.minimums - baseline.maximums[:, None])[is_possible].min()),
        float((candidate.maximums - baseline.minimums[:, None])[is_possible].max()),
    )


def _subtract_influence(baseline: Sample, candidate: Sample) -> Sample:
    """Return candidate minus baseline influence, with rows paired within each unit.

    The pairing does not change a unit's total, and so does not change the cluster-robust variance. Weighted samples
    always have units.
    """
    if baseline.clusters is None or candidate.clusters is None:
        return Sample(candidate.values - baseline.values)
    samples = [baseline, candidate]
    pair_units, pair_indices = _pair_rows(samples, [baseline.clusters, candidate.clusters])
    # One row per system and one column per pair. A system with no row in a pair has zero weight there.
    weights = np.zeros((2, len(pair_units)))
    values = np.zeros((2, len(pair_units)))
    for system, (sample, indices) in enumerate(zip(samples, pair_indices, strict=True)):
        weights[system, indices] = _normalize_weights(sample)
        values[system, indices] = sample.values
    pair_weights = weights.mean(axis=0)
    values *= weights / pair_weights
    return Sample(values[1] - values[0], pair_weights, pair_units)


def _normalize_weights(sample: Sample) -> Floats:
    weights = np.ones(len(sample.values)) if sample.weights is None else sample.weights
    return weights / float(weights.sum())


def _pair_rows(samples: list[Sample], units: list[Ints]) -> tuple[Ints, list[Ints]]:
    """Return the unit of each pair, and for each of the two systems the pair index of each row.

    Within a unit, rows are paired in order of weight and then influence.
    """
    unit_ids, all_unit_indices = np.unique(np.concatenate(units), return_inverse=True)
    unit_indices_by_system = np.split(all_unit_indices, [len(units[0])])
    row_counts_by_system = [np.bincount(indices, minlength=len(unit_ids)) for indices in unit_indices_by_system]
    pair_counts = np.maximum(*row_counts_by_system)
    pair_indices_by_system = []
    for sample, unit_indices, row_counts in zip(samples, unit_indices_by_system, row_counts_by_system, strict=True):
        order = np.lexsort((sample.values, _normalize_weights(sample), unit_indices))
        unfilled_counts = pair_counts - row_counts
        unit_offsets = np.cumsum(unfilled_counts) - unfilled_counts
        pair_indices = np.empty_like(order)
        pair_indices[order] = np.arange(len(order)) + unit_offsets[unit_indices[order]]
        pair_indices_by_system.append(pair_indices)
    return np.repeat(unit_ids, pair_counts), pair_indices_by_system
