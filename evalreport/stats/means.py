"""The default confidence intervals for a mean, a paired difference of means, and an unpaired difference."""

from math import copysign, hypot, inf, isfinite, isnan, nan, sqrt
from typing import overload

from evalreport.schema.messages import Caveat
from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.score_interval import (
    compute_empirical_distribution,
    compute_lower_limit,
    compute_score_statistic,
    fit_three_point_distribution,
    get_max_abs_difference,
)
from evalreport.stats.student_t import compute_critical_values
from evalreport.stats.types import Interval, Sample, Scale
from evalreport.stats.variance import (
    MIN_EFFECTIVE_CLUSTERS,
    SampleMoments,
    aggregate_by_cluster,
    compute_effective_size,
    compute_moments,
    normalize_sample,
)


@overload
def compute_difference_scale(scale: Scale) -> Scale: ...
@overload
def compute_difference_scale(scale: None) -> None: ...
def compute_difference_scale(scale: Scale | None) -> Scale | None:
    """Return the range of the difference of two values on `scale`, or None if they are unbounded."""
    if scale is None:
        return None
    return scale[0] - scale[1], scale[1] - scale[0]


def compute_mean_interval(
    sample: Sample, scale: Scale | None, level: float = 0.95, paired: bool = False, use_observed_range: bool = True
) -> Interval:
    """Return the score interval (Wilson, Tango) for the mean, or Student's t interval if `scale` is None.

    `scale` is the metric's range. With `paired`, the values are per-case differences, and the result has a p-value.
    A paired interval allows for unobserved differences up to the largest observed one if `use_observed_range` is
    set, and otherwise up to the full width of the scale.
    """
    if not len(sample.values):
        return Interval(nan, caveat=Caveat.NO_CASES())
    sample = normalize_sample(sample)
    moments = compute_moments(sample)
    if sample.clusters is not None and not sample.clusters.any():
        return Interval(moments.mean, caveat=Caveat.ONE_CLUSTER())
    if scale is None:
        return _compute_student_interval(moments, level, paired)
    if paired:
        scale = compute_difference_scale(scale)
    mean = min(max(moments.mean, scale[0]), scale[1])
    if len(sample.values) > 1 and moments.effective_clusters < MIN_EFFECTIVE_CLUSTERS:
        return Interval(mean, *scale, moments.standard_error, 1.0 if paired else nan, Caveat.DOMINANT_CLUSTER())
    if paired and use_observed_range:
        return _compute_observed_range_interval(sample, moments, scale[1], level)
    return _compute_score_interval(sample, moments._replace(mean=mean), scale, level, paired)


def compute_safe_interval(sample: Sample, scale: Scale | None, level: float = 0.95, paired: bool = False) -> Interval:
    """Return the conservative interval that a rule must also satisfy to pass, which the docs call the safe bound.

    It treats each cluster as one observation, and so allows for entire unobserved clusters at a scale bound.
    """
    return compute_mean_interval(aggregate_by_cluster(sample), scale, level, paired, use_observed_range=False)


def compute_newcombe_interval(baseline: Interval, candidate: Interval) -> Interval:
    """Return Newcombe's square-and-add interval for candidate minus baseline, from two independent samples."""
    difference = candidate.estimate - baseline.estimate
    return Interval(
        estimate=difference,
        low=difference - hypot(candidate.estimate - candidate.low, baseline.high - baseline.estimate),
        high=difference + hypot(candidate.high - candidate.estimate, baseline.estimate - baseline.low),
        standard_error=hypot(baseline.standard_error, candidate.standard_error),
    )


def approximate_p_value(difference: Interval, level: float) -> float:
    """Return the normal p-value implied by the confidence limit on the side of zero, or NaN if that is unbounded."""
    margin = difference.estimate - difference.low if difference.estimate > 0 else difference.high - difference.estimate
    if not (isfinite(margin) and margin > 0):
        return nan
    return 2 * compute_upper_tail(abs(difference.estimate) / margin * critical_value(level))


def _compute_score_interval(
    sample: Sample, moments: SampleMoments, scale: Scale, level: float, paired: bool
) -> Interval:
    mean = moments.mean
    effective_size, degrees = compute_effective_size(moments, scale, paired)
    pseudo_weight = critical_value(level, degrees) ** 2 / effective_size
    values, probabilities = compute_empirical_distribution(sample)
    low = compute_lower_limit(values, probabilities, mean, scale[0], pseudo_weight)
    high = -compute_lower_limit(-values, probabilities, -mean, -scale[1], pseudo_weight)
    p_value = nan
    if paired:
        statistic = sqrt(effective_size) * compute_score_statistic(values, probabilities, mean, scale[1])
        p_value = 2 * compute_upper_tail(statistic, degrees)
    return Interval(mean, low, high, moments.standard_error, p_value)


def _compute_observed_range_interval(
    sample: Sample, moments: SampleMoments, scale_width: float, level: float
) -> Interval:
    """Return the interval for paired differences that are bounded by the largest observed absolute difference.

    The inner limit, on the side of zero, inverts the sign-flip test. The outer limit is the score interval's.
    """
    values, probabilities = compute_empirical_distribution(sample)
    max_abs_difference = get_max_abs_difference(values, scale_width)
    observed_range = (-max_abs_difference, max_abs_difference)
    if abs(moments.mean) <= 1e-12 * max_abs_difference:
        # A mean of zero has no inner limit.
        return _compute_score_interval(sample, moments, observed_range, level, paired=True)
    effective_size, degrees = compute_effective_size(moments, observed_range, paired=True)
    pseudo_weight = critical_value(level, degrees) ** 2 / effective_size

    # Multiplying by `sign` makes the mean positive, so that the inner limit is the lower one.
    sign, abs_mean = copysign(1, moments.mean), abs(moments.mean)
    points, point_probabilities = fit_three_point_distribution(sign * values, probabilities)
    inner_limit = compute_lower_limit(points, point_probabilities, abs_mean, points[0], pseudo_weight)
    outer_limit = -compute_lower_limit(-sign * values, probabilities, -abs_mean, -max_abs_difference, pseudo_weight)
    low, high = sorted((sign * inner_limit, sign * max(abs_mean, outer_limit)))

    second_moment = float((probabilities * values * values).sum())
    p_value = 2 * compute_upper_tail(abs_mean * sqrt(effective_size / second_moment), degrees)
    return Interval(moments.mean, low, high, moments.standard_error, p_value)


def _compute_student_interval(moments: SampleMoments, level: float, paired: bool) -> Interval:
    """Return Student's t interval, with Hall's skewness correction unless the values are paired differences."""
    mean = moments.mean
    if isnan(moments.variance) or moments.effective_clusters < MIN_EFFECTIVE_CLUSTERS:
        return Interval(mean, standard_error=moments.standard_error, caveat=Caveat.TOO_FEW())
    if moments.variance == 0:
        p_value = 1.0 if paired and mean == 0 else nan
        caveat = Caveat.SAME_DIFFERENCES() if paired else Caveat.SAME_VALUES()
        return Interval(mean, -inf, inf, 0.0, p_value, caveat)
    robust_error = sqrt(moments.variance)
    p_value = nan
    if paired:
        moments = moments._replace(skew=0)
        p_value = 2 * compute_upper_tail(abs(mean) / robust_error, moments.effective_clusters - 1)
    lower_critical, upper_critical = compute_critical_values(moments, level)
    low = mean - lower_critical * robust_error
    high = mean + upper_critical * robust_error
    return Interval(mean, low, high, moments.standard_error, p_value)
