"""Statistics of repeated responses.

`responses` has one row per case and one column per repeat, with NaN for a missing response.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evalreport.stats.types import Floats, Ints


class VarianceComponents(NamedTuple):
    between_cases: float
    """The standard deviation of the cases' true means."""
    between_repeats: float
    """The pooled standard deviation of the responses within a case."""
    repeat_share: float
    """The proportion of the mean's variance that more repeats could remove."""


def count_responses(responses: Floats) -> Ints:
    """Return the number of non-missing responses of each case."""
    counts: Ints = (~np.isnan(responses)).sum(axis=1)
    return counts


def compute_case_means(responses: Floats) -> Floats:
    """Return the mean of each case's responses, or NaN for a case with none."""
    if responses.shape[1] == 1:
        return responses[:, 0]
    # Averaging offsets from the case's minimum keeps the mean of equal responses exact.
    minimums = np.fmin.reduce(responses, axis=1)
    counts = np.maximum(count_responses(responses), 1)
    means: Floats = minimums + np.nansum(responses - minimums[:, None], axis=1) / counts
    return means


def estimate_all_match_probability(responses: Floats, k: int, value: float) -> Floats:
    """Return each case's unbiased estimate of the probability that `k` responses all equal `value`.

    The estimator is C(matches, k) / C(responses, k), as in pass@k and pass^k. It is NaN with fewer than k responses.
    """
    match_counts = (responses == value).sum(axis=1)
    response_counts = count_responses(responses)
    probabilities = np.where(response_counts >= k, 1.0, np.nan)
    for draw in range(min(k, responses.shape[1])):
        probabilities *= np.maximum(match_counts - draw, 0) / np.maximum(response_counts - draw, 1)
    return probabilities


def estimate_within_variance(responses: Floats) -> float | None:
    """Return the pooled variance of the responses within a case, or None if no case has two. Each must have one."""
    degrees = int((count_responses(responses) - 1).sum())
    if not degrees:
        return None
    return float(np.nansum((responses - compute_case_means(responses)[:, None]) ** 2) / degrees)


def estimate_variance_components(
    responses: Floats, weights: Floats | None, standard_error: float
) -> VarianceComponents | None:
    """Return the method-of-moments estimates of a one-way random-effects model, or None if no case has two responses.

    Every case must have at least one response. `standard_error` is that of the overall mean.
    """
    counts = count_responses(responses)
    within_variance = estimate_within_variance(responses)
    if len(responses) < 2 or within_variance is None:
        return None
    means = compute_case_means(responses)
    between_variance = max(0.0, float(means.var(ddof=1) - within_variance * (1 / counts).mean()))
    case_weights = np.full(len(means), 1 / len(means)) if weights is None else weights / weights.sum()
    repeat_variance = within_variance * float((case_weights * case_weights / counts).sum())
    repeat_share = repeat_variance / max(repeat_variance, standard_error**2) if repeat_variance else 0.0
    return VarianceComponents(sqrt(between_variance), sqrt(within_variance), repeat_share)
