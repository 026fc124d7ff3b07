"""The variance and effective sample size of a weighted or clustered mean."""

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from evalreport.stats.types import Sample, Scale

# Below this, one cluster has nearly all the weight, and the between-cluster variance cannot be estimated.
MIN_EFFECTIVE_CLUSTERS = 1.05


class SampleMoments(NamedTuple):
    mean: float
    effective_cases: float
    """Kish's effective sample size: 1 / the sum of squared normalized weights."""
    effective_clusters: float
    """Kish's effective sample size of the clusters' total weights."""
    variance: float
    """The cluster-robust (CR2) variance of the mean."""
    independent_variance: float
    """The variance of the mean if the cases were independent."""
    skew: float
    """Hall's skewness coefficient: sum(e^3) / (3 * sum(e^2)^1.5) over the residuals e."""
    standard_error: float
    """sd / sqrt(n), or with C clusters the cluster-robust (CR1) standard error, with the factor C / (C - 1)."""

    def extrapolate(self, factor: float) -> SampleMoments:
        """Return the moments expected from `factor` times as much data from the same population."""
        return SampleMoments(
            mean=self.mean,
            effective_cases=self.effective_cases * factor,
            effective_clusters=self.effective_clusters * factor,
            variance=self.variance / factor,
            independent_variance=self.independent_variance / factor,
            skew=self.skew / sqrt(factor),
            standard_error=self.standard_error / sqrt(factor),
        )


def normalize_sample(sample: Sample) -> Sample:
    """Return the sample with weights that sum to 1, and clusters numbered consecutively from 0.

    Equal weights and all-singleton clusters become None, so that they give exactly the unweighted, unclustered result.
    """
    values, weights, clusters = sample
    if weights is not None:
        weights = None if (weights == weights[:1]).all() else weights / weights.sum()
    if clusters is not None:
        cluster_ids, clusters = np.unique(clusters, return_inverse=True)
        if len(cluster_ids) == len(values):
            clusters = None
    return Sample(values, weights, clusters)


def aggregate_by_cluster(sample: Sample) -> Sample:
    """Return a sample with one row per cluster: its weighted mean, its total weight and its id."""
    values, weights, clusters = sample
    if clusters is None:
        return sample
    cluster_ids, first_rows, cluster_indices = np.unique(clusters, return_index=True, return_inverse=True)
    total_weights = np.bincount(cluster_indices, weights).astype(float)
    # Averaging offsets from the cluster's first value keeps the mean of equal values exact.
    first_values = values[first_rows]
    offsets = values - first_values[cluster_indices]
    if weights is not None:
        offsets = offsets * weights
    means = first_values + np.bincount(cluster_indices, offsets) / total_weights
    return Sample(means, total_weights, cluster_ids)


def compute_moments(sample: Sample) -> SampleMoments:
    """Return the moments of the mean of a non-empty sample that has been through `normalize_sample`."""
    values, weights, clusters = sample
    count = len(values)
    mean = _compute_mean(sample)
    if count == 1:
        return SampleMoments(mean, 1, 1, nan, nan, 0, nan)
    deviations = values - mean
    if weights is None and clusters is None:
        squares = deviations * deviations
        sum_of_squares = float(squares.sum())
        variance = sum_of_squares / (count * (count - 1))
        skew = _compute_skew(float((squares * deviations).sum()), sum_of_squares)
        return SampleMoments(mean, count, count, variance, variance, skew, sqrt(variance))

    if weights is None:
        weights = np.full(count, 1 / count)
    residuals = weights * deviations
    effective_cases = 1 / float((weights * weights).sum())
    independent_variance = nan
    if effective_cases > 1:
        independent_variance = float((residuals * deviations).sum()) / (effective_cases - 1)

    cluster_weights, cluster_residuals = weights, residuals
    if clusters is not None:
        cluster_weights = np.bincount(clusters, weights).astype(float)
        cluster_residuals = np.bincount(clusters, residuals).astype(float)
    cluster_count = len(cluster_weights)
    if cluster_count == 1:
        return SampleMoments(mean, effective_cases, 1, nan, independent_variance, 0, nan)
    squares = cluster_residuals * cluster_residuals
    sum_of_squares = float(squares.sum())
    return SampleMoments(
        mean=mean,
        effective_cases=effective_cases,
        effective_clusters=1 / float((cluster_weights * cluster_weights).sum()),
        variance=float((squares / np.maximum(1 - cluster_weights, 1e-15)).sum()),
        independent_variance=independent_variance,
        skew=_compute_skew(float((squares * cluster_residuals).sum()), sum_of_squares),
        standard_error=sqrt(sum_of_squares * cluster_count / (cluster_count - 1)),
    )


def compute_effective_size(moments: SampleMoments, scale: Scale, paired: bool = False) -> tuple[float, float]:
    """Return the sample size divided by the design effect, and the degrees of freedom, for the score interval.

    With `paired`, the values are differences, and `scale` is the range of a difference. The formulas are in
    docs/derivations.md.
    """
    cases, clusters = moments.effective_cases, moments.effective_clusters
    if cases == clusters and not moments.variance > moments.independent_variance:
        return cases, inf
    # A pseudo-observation at the farther scale bound keeps a sample with zero variance from counting as independent.
    pseudo_variance = (max(moments.mean - scale[0], scale[1] - moments.mean) / cases) ** 2
    inverse_degrees = 1 / (clusters - 1) - 1 / (cases - 1)
    if paired and inverse_degrees > 0:
        # Differences get one in each direction. That variance is not estimated, so it costs no degrees of freedom.
        pseudo_variance *= 2
        inverse_degrees *= moments.variance / (moments.variance + pseudo_variance * cases / clusters)
    clustered_variance = moments.variance + pseudo_variance * cases / clusters
    design_effect = clustered_variance / (moments.independent_variance + pseudo_variance)
    degrees = 1 / inverse_degrees if inverse_degrees > 0 else inf
    return cases / max(1, design_effect), degrees


def _compute_mean(sample: Sample) -> float:
    values, weights, _ = sample
    if values.min() == values.max():
        # Summing equal values would add rounding error, and give them a nonzero variance.
        return float(values[0])
    if weights is None:
        return float(values.mean())
    return float((weights * values).sum())


def _compute_skew(sum_of_cubes: float, sum_of_squares: float) -> float:
    denominator = 3 * sum_of_squares * sqrt(sum_of_squares)
    return sum_of_cubes / denominator if denominator > 0 else 0.0
