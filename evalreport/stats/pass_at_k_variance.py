"""The variance of the pass@k and pass^k estimators between reruns of the same cases."""

from math import comb

import numpy as np

from evalreport.stats.repeats import count_responses
from evalreport.stats.types import Floats


def estimate_all_match_variances(responses: Floats, k: int, value: float, repeat_factor: int) -> Floats:
    """Return each case's variance of `estimate_all_match_probability` with `repeat_factor` times its repeats.

    For a match probability p and R repeats, the variance of this U-statistic is E[p^(2k - J)] - p^2k, where J is the
    hypergeometric overlap of two subsets of k repeats. It falls faster than 1 / R while R is close to k. The powers of
    p are posterior means under a beta prior that is fitted to all cases. Every case needs at least `k` responses.
    """
    match_counts, response_counts = (responses == value).sum(axis=1), count_responses(responses)
    mean, prior_size = _fit_beta_prior(match_counts / response_counts, 1 / response_counts)
    count_pairs, pair_indices = np.unique(np.c_[match_counts, response_counts], axis=0, return_inverse=True)
    variances = np.zeros(len(count_pairs))
    exponents = np.arange(2 * k)
    for index, (match_count, response_count) in enumerate(count_pairs.tolist()):
        # Element i is the posterior mean of p^(i + 1).
        powers = np.cumprod((mean * prior_size + match_count + exponents) / (prior_size + response_count + exponents))
        repeat_count = response_count * repeat_factor
        for overlap in range(1, k + 1):
            probability = comb(k, overlap) * comb(repeat_count - k, k - overlap) / comb(repeat_count, k)
            variances[index] += probability * (powers[2 * k - overlap - 1] - powers[-1])
    return variances[pair_indices]


def _fit_beta_prior(proportions: Floats, inverse_counts: Floats) -> tuple[float, float]:
    """Return the mean and the sum of the shape parameters of a beta-binomial model, by the method of moments."""
    mean, binomial_share = float(proportions.mean()), float(inverse_counts.mean())
    if mean in (0, 1) or binomial_share == 1:
        return mean, 1.0
    correlation = (float(proportions.var()) / (mean * (1 - mean)) - binomial_share) / (1 - binomial_share)
    return mean, 1 / min(max(correlation, 1e-9), 1 - 1e-9) - 1
