"""Power analysis and sample size, using the same confidence intervals as the gate.

A rule passes if the lower confidence limit is at least its threshold. For a rule with an upper threshold, callers
negate the values. The pilot is the data observed so far, which is taken as the true distribution.
"""

from collections.abc import Callable
from functools import lru_cache
from math import ceil, isfinite, sqrt

import numpy as np

from evalreport.stats.distributions import compute_binomial_cdf, compute_upper_tail, critical_value
from evalreport.stats.score_interval import compute_empirical_distribution, is_lower_limit_at_least
from evalreport.stats.student_t import compute_critical_values
from evalreport.stats.types import SEED, Floats, Interval, Sample, Scale
from evalreport.stats.variance import compute_effective_size, compute_moments, normalize_sample

type PowerFunction = Callable[[int, float], float]
"""Maps (sample size, threshold) to the probability that the lower confidence limit is at least the threshold."""

MAX_SAMPLE_SIZE = 10_000_000
# The number of simulated studies times the number of distinct values in each.
_SIMULATION_CELLS = 16_000
_MAX_BINS = 24


def build_bounded_power_function(
    pilot: Sample, pilot_size: int, scale: Scale, level: float, paired: bool, symmetrize: bool
) -> PowerFunction:
    """Return the power function of the score interval, by Monte Carlo simulation from the pilot's values.

    `symmetrize` gives each value a random sign, which keeps the pilot's discordance and sets the true mean to zero.
    """
    pilot = normalize_sample(pilot)
    values, probabilities = compute_empirical_distribution(pilot)
    if symmetrize:
        values = np.r_[values, -values]
        probabilities = np.r_[probabilities, probabilities] / 2
    values, probabilities = bin_distribution(values, probabilities)
    if pilot.clusters is None and pilot.weights is None:
        return build_multinomial_power_function(values, probabilities, scale[0], level)
    moments = compute_moments(pilot)
    design_effect = moments.variance / moments.independent_variance if moments.variance > 0 else 1

    def compute_parameters(size: int) -> tuple[int, float]:
        planned = moments.extrapolate(size / pilot_size)
        if planned.effective_clusters < 2:
            # One cluster has no interval, and this pseudo-observation weight widens it to the entire scale.
            return 1, 1e9
        effective_size, degrees = compute_effective_size(planned, scale, paired)
        return ceil(planned.effective_cases / design_effect), critical_value(level, degrees) ** 2 / effective_size

    return _build_simulated_power_function(values, probabilities, scale[0], compute_parameters)


def build_multinomial_power_function(
    values: Floats, probabilities: Floats, lower_bound: float, level: float
) -> PowerFunction:
    """Return the power function of the score interval, for independent cases from a discrete distribution."""

    def compute_parameters(size: int) -> tuple[int, float]:
        return size, critical_value(level) ** 2 / size

    return _build_simulated_power_function(values, probabilities, lower_bound, compute_parameters)


def build_student_power_function(pilot: Sample, pilot_size: int, level: float, paired: bool) -> PowerFunction:
    """Return the power function of Student's t interval, by the normal approximation."""
    moments = compute_moments(normalize_sample(pilot))
    if paired:
        moments = moments._replace(skew=0)

    def compute_power(size: int, threshold: float) -> float:
        planned = moments.extrapolate(size / pilot_size)
        if planned.effective_clusters < 2:
            return 0.0
        lower_critical, _ = compute_critical_values(planned, level)
        return compute_upper_tail(lower_critical - (planned.mean - threshold) / sqrt(planned.variance))

    return compute_power


def build_quantile_power_function(pilot: Floats, quantile: float, level: float) -> PowerFunction:
    """Return the exact binomial power function of the order-statistic interval for a quantile."""

    def compute_power(size: int, threshold: float) -> float:
        # The lower limit is the value at this rank, so the rule passes if fewer values are below the threshold.
        rank = _find_first(lambda count: compute_binomial_cdf(count, size, quantile) > (1 - level) / 2, 0, size)
        return compute_binomial_cdf(rank - 1, size, float((pilot < threshold).mean()))

    return compute_power


def build_normal_power_function(pilot: Interval, pilot_size: int, level: float) -> PowerFunction:
    """Return the power function for any statistic, assuming normality and a width proportional to 1 / sqrt(size)."""
    half_width = pilot.estimate - pilot.low

    def compute_power(size: int, threshold: float) -> float:
        if not isfinite(half_width) or half_width <= 0:
            return 0.0
        effect_in_half_widths = (pilot.estimate - threshold) * sqrt(size / pilot_size) / half_width
        return compute_upper_tail(critical_value(level) * (1 - effect_in_half_widths))

    return compute_power


def bin_distribution(values: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """Return a distribution on at most `_MAX_BINS` values, with the same mean and nearly the same variance."""
    value_range = np.ptp(values) or 1
    bin_indices = np.round((values - values.min()) / value_range * (_MAX_BINS - 1)).astype(np.intp)
    bin_probabilities = np.bincount(bin_indices, probabilities).astype(float)
    bin_sums = np.bincount(bin_indices, probabilities * values)
    is_occupied = bin_probabilities > 0
    return bin_sums[is_occupied] / bin_probabilities[is_occupied], bin_probabilities[is_occupied]


def find_required_size(
    power_function: PowerFunction, threshold: float, target_power: float, min_size: int = 1
) -> int | None:
    """Return the smallest sample size with `target_power`, within 0.2%, or None if it exceeds `MAX_SAMPLE_SIZE`."""
    low = high = max(min_size, 1)
    while power_function(high, threshold) < target_power:
        if high >= MAX_SAMPLE_SIZE:
            return None
        low, high = high + 1, min(high * 4, MAX_SAMPLE_SIZE)
    return _find_first(lambda size: power_function(size, threshold) >= target_power, low, high, tolerance=0.002)


def find_minimum_margin(
    power_function: PowerFunction, true_value: float, size: int, target_power: float, initial_margin: float
) -> float | None:
    """Return the minimum detectable effect: how far below `true_value` a threshold must be to have `target_power`.

    The search starts at `initial_margin`, and returns None if no margin is large enough.
    """

    def has_target_power(margin: float) -> bool:
        return power_function(size, true_value - margin) >= target_power

    low, high = 0.0, initial_margin
    for _ in range(12):
        if has_target_power(high):
            break
        low, high = high, high * 4
    else:
        return None
    for _ in range(30):
        midpoint = (low + high) / 2
        if has_target_power(midpoint):
            high = midpoint
        else:
            low = midpoint
        if high - low < high / 1000:
            break
    return high


def _build_simulated_power_function(
    values: Floats, probabilities: Floats, lower_bound: float, compute_parameters: Callable[[int], tuple[int, float]]
) -> PowerFunction:
    """Return the power function of the score interval, by simulating multinomial samples.

    `compute_parameters` maps a sample size to the number of independent draws with the same variance, and to the
    score interval's pseudo-observation weight.
    """
    study_count = _SIMULATION_CELLS // len(values)

    @lru_cache(maxsize=1)
    def simulate_proportions(draw_count: int) -> Floats:
        rng = np.random.default_rng(SEED)
        return rng.multinomial(draw_count, probabilities / probabilities.sum(), study_count) / draw_count

    def compute_power(size: int, threshold: float) -> float:
        draw_count, pseudo_weight = compute_parameters(size)
        proportions = simulate_proportions(draw_count)
        return float(is_lower_limit_at_least(values, proportions, lower_bound, pseudo_weight, threshold).mean())

    return compute_power


def _find_first(predicate: Callable[[int], bool], low: int, high: int, tolerance: float = 0) -> int:
    """Return the first integer from `low` that satisfies `predicate`, by bisection to a relative `tolerance`.

    `predicate(high)` must be true.
    """
    while high - low > high * tolerance:
        midpoint = (low + high) // 2
        if predicate(midpoint):
            high = midpoint
        else:
            low = midpoint + 1
    return high
