"""Inference for a mean over a fixed set of cases, where the only uncertainty is the variance between repeats."""

from collections.abc import Sequence
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from evalreport.schema.messages import Caveat
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.means import compute_difference_scale
from evalreport.stats.power import PowerFunction
from evalreport.stats.repeats import compute_case_means, count_responses
from evalreport.stats.score_interval import get_max_abs_difference
from evalreport.stats.types import Floats, Interval, Ints, Scale


class RepeatVariance(NamedTuple):
    """A mean, or a difference of two means, and its variance over reruns of the same cases."""

    mean: float
    variance: float
    max_response_effect: float
    """The change in the mean if one response moved across its entire range."""

    def compute_half_width(self, critical: float) -> float:
        """Return the half-width of the score-type interval, which is positive even if no repeats differ."""
        pseudo_count_shift = critical**2 * self.max_response_effect / 2
        return pseudo_count_shift + sqrt(critical**2 * self.variance + pseudo_count_shift**2)

    def extrapolate(self, factor: float) -> RepeatVariance:
        """Return the values expected from `factor` times as many repeats."""
        return RepeatVariance(self.mean, self.variance / factor, self.max_response_effect / factor)


def estimate_repeat_variance(
    systems: Sequence[Floats],
    weights: Floats | None,
    clusters: Ints | None,
    scale: Scale | None,
    use_observed_range: bool = False,
) -> RepeatVariance:
    """Return the mean of one system, or the second system's minus the first's, with its variance between repeats.

    Each system's array has one row per case, with at least one response, and one column per repeat. Cases in one
    cluster may be correlated within a repeat. With `use_observed_range`, a difference is bounded by the largest
    observed one instead of the scale.
    """
    case_count = len(systems[0])
    case_weights = np.full(case_count, 1 / case_count) if weights is None else weights / weights.sum()
    cluster_indices = np.arange(case_count) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    value_range = _compute_value_range(systems, scale, use_observed_range)
    case_means = [compute_case_means(responses) for responses in systems]
    response_counts = [count_responses(responses) for responses in systems]

    variance = 0.0
    for responses, means, counts in zip(systems, case_means, response_counts, strict=True):
        factors = case_weights / np.sqrt(counts * np.maximum(counts - 1, 1))
        residuals = np.nan_to_num(responses - means[:, None]) * factors[:, None]
        # A case with one response has no variance estimate, so it gets the maximum that its range allows.
        imputed_residuals = case_weights * (counts == 1) * value_range / 2
        for column in (*residuals.T, imputed_residuals):
            variance += float((np.bincount(cluster_indices, column) ** 2).sum())

    cluster_weights = np.bincount(cluster_indices, case_weights)
    weights_per_repeat = np.bincount(cluster_indices, case_weights / np.min(response_counts, axis=0))
    max_response_effect = value_range * float(cluster_weights @ weights_per_repeat)

    values = case_means[-1] - case_means[0] if len(systems) > 1 else case_means[0]
    # Averaging offsets from the first value keeps the mean of equal values exact.
    mean = float(values[0] + np.average(values - values[0], weights=weights))
    return RepeatVariance(mean, variance, max_response_effect)


def compute_fixed_cases_interval(
    repeat_variance: RepeatVariance, scale: Scale | None, level: float = 0.95, paired: bool = False
) -> Interval:
    """Return the score-type interval for the mean over these cases, clipped to the scale."""
    mean, variance, max_response_effect = repeat_variance
    if not max_response_effect:
        return Interval(mean, p_value=1.0 if paired else nan, caveat=Caveat.SAME_VALUES())
    p_value = nan
    if paired:
        scale = compute_difference_scale(scale)
        null_variance = variance + max_response_effect * abs(mean)
        p_value = 2 * compute_upper_tail(abs(mean) / sqrt(null_variance)) if mean else 1.0
    lower_bound, upper_bound = scale or (-inf, inf)
    half_width = repeat_variance.compute_half_width(critical_value(level))
    low = max(lower_bound, mean - half_width)
    high = min(upper_bound, mean + half_width)
    return Interval(mean, low, high, sqrt(variance), p_value)


def build_repeats_power_function(pilot: RepeatVariance, pilot_repeats: int, level: float) -> PowerFunction:
    """Return a function of (repeat count, threshold): the probability that the lower limit is at least `threshold`."""

    def compute_power(repeat_count: int, threshold: float) -> float:
        planned = pilot.extrapolate(repeat_count / pilot_repeats)
        expected_low = planned.mean - planned.compute_half_width(critical_value(level))
        deficit = threshold - expected_low
        if not planned.variance:
            return float(deficit <= 0)
        return compute_upper_tail(deficit / sqrt(planned.variance))

    return compute_power


def _compute_value_range(systems: Sequence[Floats], scale: Scale | None, use_observed_range: bool) -> float:
    """Return the largest change in one response, or in one paired difference, that the interval allows for."""
    minimums = [np.fmin.reduce(responses, axis=1) for responses in systems]
    maximums = [np.fmax.reduce(responses, axis=1) for responses in systems]
    value_range = scale[1] - scale[0] if scale else float(np.max(maximums) - np.min(minimums))
    if use_observed_range and len(systems) > 1:
        return get_max_abs_difference(np.r_[maximums[1] - minimums[0], maximums[0] - minimums[1]], value_range)
    return value_range
