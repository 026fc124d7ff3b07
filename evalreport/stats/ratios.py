"""Confidence intervals for the ratio of two paired means.

The interval contains every ratio r for which the mean of the contrast, candidate - r * baseline, is not
significantly different from zero.
"""

from collections.abc import Callable
from math import inf, isnan, nan, sqrt

from evalreport.schema.messages import Caveat, Remark
from evalreport.stats.distributions import critical_value
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.skewed_mean import compute_safe_lower_limit, compute_safe_upper_limit
from evalreport.stats.types import Floats, Interval, Sample, Scale
from evalreport.stats.variance import MIN_EFFECTIVE_CLUSTERS, compute_moments, normalize_sample

_MAX_RATIO = 1e9


def compute_ratio_interval(baseline: Sample, candidate: Floats, scale: Scale | None, level: float = 0.95) -> Interval:
    """Return the interval for mean(candidate) / mean(baseline), for non-negative values.

    It inverts the score interval of the contrast, or is Fieller's interval if `scale` is None.
    """
    if not len(candidate):
        return Interval(nan, caveat=Caveat.NO_CASES())
    baseline = normalize_sample(baseline)
    baseline_mean = compute_moments(baseline).mean
    if baseline_mean <= 0:
        return Interval(nan, caveat=Remark.NO_RATIO())
    estimate = compute_moments(baseline._replace(values=candidate)).mean / baseline_mean
    if scale is None:
        return _compute_fieller_interval(baseline, candidate, estimate, level)

    def compute_contrast_interval(ratio: float) -> Interval:
        contrasts = baseline._replace(values=candidate - ratio * baseline.values)
        contrast_scale = scale[0] - ratio * scale[1], scale[1] - ratio * scale[0]
        return compute_mean_interval(contrasts, contrast_scale, level)

    return invert_contrast(compute_contrast_interval, estimate)


def compute_skewed_ratio_interval(baseline: Sample, candidate: Floats, tail_weight: float, level: float) -> Interval:
    """Return the safe bounds of a ratio of means without a scale, by inverting those of the contrast."""
    interval = compute_ratio_interval(baseline, candidate, None, level)
    if interval.caveat:
        return interval

    def build_contrast(ratio: float) -> Sample:
        return baseline._replace(values=candidate - ratio * baseline.values)

    def is_above_lower_limit(ratio: float) -> bool:
        return compute_safe_lower_limit(build_contrast(ratio), tail_weight, level) <= 0

    def is_below_upper_limit(ratio: float) -> bool:
        return compute_safe_upper_limit(build_contrast(ratio), tail_weight, level) >= 0

    low = _find_boundary(is_above_lower_limit, interval.estimate, 0)
    high = _find_boundary(is_below_upper_limit, interval.estimate, _MAX_RATIO)
    return Interval(interval.estimate, low, high if high < _MAX_RATIO else inf)


def invert_contrast(compute_contrast_interval: Callable[[float], Interval], estimate: float) -> Interval:
    """Return the interval of the ratios r, around `estimate`, whose contrast interval contains zero."""
    low = _find_boundary(lambda ratio: compute_contrast_interval(ratio).low <= 0, estimate, 0)
    high = _find_boundary(lambda ratio: compute_contrast_interval(ratio).high >= 0, estimate, _MAX_RATIO)
    return Interval(estimate, low, high if high < _MAX_RATIO else inf)


def _compute_fieller_interval(baseline: Sample, candidate: Floats, estimate: float, level: float) -> Interval:
    """Return Fieller's interval.

    For the offset d from `estimate` and the critical value c, its limits solve the quadratic equation
    (d * mean(baseline))^2 = c^2 * variance(residuals - d * baseline).
    """
    residuals = candidate - estimate * baseline.values
    moments = compute_moments(baseline)
    residual_variance = compute_moments(baseline._replace(values=residuals)).variance
    sum_variance = compute_moments(baseline._replace(values=residuals + baseline.values)).variance
    is_constant = not (moments.variance or residual_variance)
    if isnan(moments.variance) or moments.effective_clusters < MIN_EFFECTIVE_CLUSTERS or is_constant:
        return Interval(estimate, caveat=Caveat.SAME_DIFFERENCES())
    squared_critical = critical_value(level, moments.effective_clusters - 1) ** 2
    quadratic_coefficient = moments.mean**2 - squared_critical * moments.variance
    if quadratic_coefficient <= 0:
        # The baseline's mean is not significantly above zero, so the interval is unbounded.
        return Interval(estimate, caveat=Remark.NO_RATIO())
    covariance_term = squared_critical * (sum_variance - moments.variance - residual_variance) / 2
    discriminant_root = sqrt(covariance_term**2 + quadratic_coefficient * squared_critical * residual_variance)
    low = estimate - (covariance_term + discriminant_root) / quadratic_coefficient
    high = estimate + (discriminant_root - covariance_term) / quadratic_coefficient
    return Interval(estimate, max(0.0, low), high)


def _find_boundary(is_inside: Callable[[float], bool], inside: float, outside: float) -> float:
    """Return the point between `inside` and `outside` at which `is_inside` becomes false, by bisection."""
    if is_inside(outside):
        return outside
    while abs(outside - inside) > 1e-10 * max(inside, 1e-3):
        # The cap makes the search grow geometrically while `outside` is far away.
        midpoint = min((inside + outside) / 2, 2 * inside + 1)
        if is_inside(midpoint):
            inside = midpoint
        else:
            outside = midpoint
    return outside
