"""Estimates whether more cases or more repeats would narrow an interval more."""

from math import inf, isfinite, sqrt

import numpy as np

from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Mean
from evalreport.schema.sampling_advice import Quantity, SamplingAdvice
from evalreport.stats.means import compute_mean_interval, compute_safe_interval
from evalreport.stats.skewed_mean import compute_skewed_interval
from evalreport.stats.types import Floats, Sample, Scale
from evalreport.stats.variance import compute_moments, normalize_sample
from evalreport.study.model import Rule


def compute_sampling_advice(estimand: Estimand, system_names: list[str], rule: Rule | None) -> SamplingAdvice | None:
    """Return the effect of doubling the cases or the repeats on `estimand`, which `rule` limits if it is given.

    Return None unless the estimand is a mean with repeats and an interval, on cases that can be added to.
    """
    metric, system_scores = estimand.metric, estimand.system_scores
    if not isinstance(metric, Mean) or metric.inference_options.fixed_cases:
        return None
    if all(scores.responses.shape[1] < 2 for scores in system_scores):
        return None
    items = estimand.get_scored_items()
    if len(items) < 2:
        return None
    quantity: Quantity = "score" if len(system_scores) == 1 else "difference"
    coefficients = [-1.0, 1.0][-len(system_scores) :]
    scale = metric.info.scale
    if rule and rule.relative:
        # The ratio's interval is proportional to that of candidate - ratio * baseline.
        quantity = "ratio"
        baseline, candidate = estimand.estimate_each_system(items)
        if not baseline or candidate is None:
            return None
        ratio = candidate / baseline
        coefficients[0] = -ratio
        if scale:
            scale = scale[0] - ratio * scale[1], scale[1] - ratio * scale[0]

    system_values = [scores.values[items] for scores in system_scores]
    values = np.dot(coefficients, system_values)
    sample = metric.get_sample(system_scores, items, metric.inference_options.clusters)._replace(values=values)
    # Each item's variance between reruns, with the current repeats and with twice as many.
    rerun_variances = np.zeros((2, len(items)))
    for coefficient, scores in zip(coefficients, system_scores, strict=True):
        for row, repeat_factor in enumerate((1, 2)):
            variances = metric.estimate_rerun_variances(scores.responses[items], repeat_factor)
            if variances is None:
                return None
            rerun_variances[row] += coefficient**2 * variances

    width, width_by_cases, width_by_repeats = (
        _compute_width(planned_sample, system_values, scale, metric.inference_options.level, rule)
        for planned_sample in (sample, _duplicate_units(sample), _reduce_variance(sample, rerun_variances))
    )
    if not 0 < width < inf:
        return None
    return SamplingAdvice(
        metric=metric.info.name,
        quantity=quantity,
        systems=[system_names[system] for system in estimand.systems],
        where=rule.where if rule else {},
        gated=rule is not None,
        narrowing_by_cases=max(0.0, float(1 - width_by_cases / width)),
        narrowing_by_repeats=max(0.0, float(1 - width_by_repeats / width)),
    )


def _duplicate_units(sample: Sample) -> Sample:
    """Return `sample` with an independent copy of each case, in new clusters if it has any."""
    values, weights, clusters = sample
    return Sample(
        np.tile(values, 2),
        None if weights is None else np.tile(weights, 2),
        None if clusters is None else np.r_[clusters, clusters + clusters.max() + 1],
    )


def _reduce_variance(sample: Sample, rerun_variances: Floats) -> Sample:
    """Return `sample` shrunk towards its mean, as if its variances fell from the first row to the second."""
    normalized = normalize_sample(sample)
    moments = compute_moments(normalized)
    if not moments.variance > 0:
        return sample
    weights = 1 / len(sample.values) if normalized.weights is None else normalized.weights
    current, planned = (weights * weights * rerun_variances).sum(axis=1)
    # Sampling error can put the variance between reruns above the total variance.
    shrinkage = sqrt(1 - (current - planned) / max(current, moments.variance))
    return sample._replace(values=moments.mean + shrinkage * (sample.values - moments.mean))


def _compute_width(
    sample: Sample, system_values: list[Floats], scale: Scale | None, level: float, rule: Rule | None
) -> float:
    """Return the interval's width or, given a `rule`, the distance from the mean to the limit that a pass needs."""
    is_paired = len(system_values) > 1 and not (rule and rule.relative)
    intervals = [compute_mean_interval(sample, scale, level, is_paired)]
    if rule is None or not isfinite(intervals[0].high - intervals[0].low):
        return intervals[0].high - intervals[0].low
    if scale:
        intervals.append(compute_safe_interval(sample, scale, level, is_paired))
    else:
        intervals.append(compute_skewed_interval(sample, system_values, level))
    if rule.is_lower_bound:
        return max(interval.estimate - interval.low for interval in intervals)
    return max(interval.high - interval.estimate for interval in intervals)
