"""The multinomial score interval for the mean of bounded values.

It reduces to Wilson's interval for pass/fail values, and to Tango's for their paired differences. A sample is given
as a discrete distribution: `values` and their `probabilities`. For an upper limit, negate the values.
"""

from math import sqrt

import numpy as np

from evalreport.stats.roots import find_root
from evalreport.stats.types import Bools, Floats, Sample


def compute_empirical_distribution(sample: Sample) -> tuple[Floats, Floats]:
    """Return the values and probabilities of a sample whose weights sum to 1. Unweighted duplicates are merged."""
    if sample.weights is not None:
        return sample.values, sample.weights
    values, counts = np.unique(sample.values, return_counts=True)
    return values, counts / len(sample.values)


def compute_lower_limit(
    values: Floats, probabilities: Floats, mean: float, lower_bound: float, pseudo_weight: float
) -> float:
    """Return the lower confidence limit of the score interval, for values that cannot be below `lower_bound`.

    The limit is the mean after adding pseudo-observations at a point, the anchor, at or below `lower_bound`.
    `pseudo_weight` is their weight relative to the sample: the squared critical value over the sample size.
    """
    if mean <= lower_bound:
        return lower_bound
    deviations = values - mean
    weighted_squares = probabilities * deviations * deviations
    # Preallocated, because the solver evaluates the equation many times on large arrays.
    denominators, terms = np.empty((2, len(values)))

    # The unknown is 1 / (mean - anchor), which has a finite bracket.
    def evaluate_equation(inverse_distance: float) -> tuple[float, float]:
        np.multiply(inverse_distance, deviations, out=denominators)
        np.add(denominators, 1, out=denominators)
        first_sum = float(np.divide(weighted_squares, denominators, out=terms).sum())
        second_sum = float(np.divide(terms, denominators, out=terms).sum())
        return inverse_distance**2 * first_sum - pseudo_weight, inverse_distance * (first_sum + second_sum)

    inverse_distance = 1 / (mean - lower_bound)
    bracket_end = inverse_distance * (1 - 1e-14)
    if evaluate_equation(bracket_end)[0] > 0:
        start = sqrt(pseudo_weight / float(weighted_squares.sum()))
        inverse_distance = find_root(evaluate_equation, 0, bracket_end, start)
    return max(lower_bound, mean - pseudo_weight / (1 + pseudo_weight) / inverse_distance)


def is_lower_limit_at_least(
    values: Floats, probabilities: Floats, lower_bound: float, pseudo_weight: float, threshold: float
) -> Bools:
    """Return whether `compute_lower_limit` is at least `threshold`, for each row of `probabilities`.

    The threshold determines the anchor, so the defining equation is evaluated there instead of being solved.
    """
    means = probabilities @ values
    anchors = (threshold * (1 + pseudo_weight) - means) / pseudo_weight
    is_feasible = anchors < lower_bound
    anchors = np.where(is_feasible, anchors, lower_bound - 1)
    statistics = (means - anchors) * (probabilities / (values - anchors[:, None])).sum(axis=1)
    result: Bools = (is_feasible & (statistics <= 1 + pseudo_weight)) | (threshold <= lower_bound)
    return result


def get_max_abs_difference(differences: Floats, scale_width: float) -> float:
    """Return the largest absolute difference, or `scale_width` if every difference is only rounding error."""
    max_abs_difference = float(np.abs(differences).max())
    return max_abs_difference if max_abs_difference > 1e-12 * scale_width else scale_width


def fit_three_point_distribution(differences: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the distribution on (-step, 0, step) with the same mean and variance as the differences.

    Its score test is the sign-flip test, which keeps the power of a t-test even with a few outliers. Pass/fail
    differences already have this form.
    """
    positive_part = float((probabilities * np.maximum(differences, 0)).sum())
    negative_part = float((probabilities * np.maximum(-differences, 0)).sum())
    step = float((probabilities * differences * differences).sum()) / (positive_part + negative_part)
    zero_part = max(0, step - positive_part - negative_part)
    return np.array([-step, 0, step]), np.array([negative_part, zero_part, positive_part]) / step


def compute_score_statistic(values: Floats, probabilities: Floats, mean: float, max_abs_value: float) -> float:
    """Return the absolute score statistic against a mean of zero, divided by the square root of the sample size.

    The values can range from -max_abs_value to max_abs_value.
    """
    if mean == 0:
        return 0.0
    if mean < 0:
        values, mean = -values, -mean

    # The unknown is the Lagrange multiplier of the constraint that the mean is zero.
    def evaluate_equation(multiplier: float) -> tuple[float, float]:
        ratios = values / (1 + multiplier * values)
        terms = probabilities * ratios
        return -float(terms.sum()), float((terms * ratios).sum())

    multiplier = 1 / max_abs_value
    bracket_end = multiplier * (1 - 1e-14)
    if evaluate_equation(bracket_end)[0] > 0:
        start = mean / float((probabilities * values * values).sum())
        multiplier = find_root(evaluate_equation, 0, bracket_end, start)
    return sqrt(multiplier * mean)
