"""Efron's percentile bootstrap, seeded and in bounded memory.

The resampling unit is the cluster if there are clusters, and otherwise the case.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from evalreport.stats.types import Floats, Ints, Sample
from evalreport.stats.variance import normalize_sample

# Small enough for a block of indices to stay in the CPU cache.
_BLOCK_SIZE = 1 << 16
# A larger sample with few distinct values is resampled by multinomial counts, which has the same distribution but
# uses a different random stream.
_MAX_SIZE_WITH_INDEX_STREAM = 10_000
_MIN_CASES_PER_DISTINCT_VALUE = 50


def generate_resample_indices(size: int, resamples: int, seed: int, block_size: int = _BLOCK_SIZE) -> Iterator[Ints]:
    """Yield the rows of `default_rng(seed).integers(0, size, (resamples, size))`, in blocks of `block_size` cells."""
    rng = np.random.default_rng(seed)
    rows_per_block = max(1, block_size // size)
    for start in range(0, resamples, rows_per_block):
        yield rng.integers(0, size, (min(rows_per_block, resamples - start), size), dtype=np.intp)


def resample_means(samples: Sequence[Sample], resamples: int, seed: int) -> list[Floats]:
    """Return the bootstrap means of each sample. Samples with equally many units share their resample indices."""
    means: dict[int, Floats] = {}
    samples_by_size: dict[int, list[tuple[int, Floats, Floats | None]]] = defaultdict(list)
    for index, sample in enumerate(samples):
        totals, weights = _sum_by_unit(normalize_sample(sample))
        multinomial_means = _resample_means_by_counts(totals, resamples, seed) if weights is None else None
        if multinomial_means is None:
            samples_by_size[len(totals)].append((index, totals, weights))
        else:
            means[index] = multinomial_means

    for size, group in samples_by_size.items():
        columns = []
        for _, totals, weights in group:
            columns.append(totals)
            if weights is not None:
                columns.append(weights)
        column_sums = iter(_resample_sums(np.stack(columns), resamples, seed))
        for index, _, weights in group:
            numerators = next(column_sums)
            denominators = size if weights is None else next(column_sums)
            means[index] = numerators / denominators
    return [means[index] for index in range(len(samples))]


def resample_statistic(statistic: Callable[[Ints], float], units: Ints, resamples: int, seed: int) -> Floats:
    """Return `statistic(row_indices)` for each resample. `units` holds each row's unit, numbered 0, 1, 2 and so on."""
    unit_sizes = np.bincount(units)
    rows_by_unit = np.argsort(units, kind="stable")
    unit_starts = np.cumsum(unit_sizes) - unit_sizes

    def get_row_indices(sampled_units: Ints) -> Ints:
        if len(unit_sizes) == len(units):
            return rows_by_unit[sampled_units]
        # Concatenates the row ranges of the sampled units without a Python loop.
        sizes = unit_sizes[sampled_units]
        output_ends = np.cumsum(sizes)
        offsets = np.repeat(unit_starts[sampled_units] - output_ends + sizes, sizes)
        return rows_by_unit[offsets + np.arange(output_ends[-1])]

    blocks = generate_resample_indices(len(unit_sizes), resamples, seed)
    return np.array([statistic(get_row_indices(sampled_units)) for block in blocks for sampled_units in block], float)


def resample_quantiles(columns: Sequence[Floats], quantile: float, resamples: int, seed: int) -> list[Floats]:
    """Return the bootstrap quantiles of each column, with linear interpolation and shared resample indices."""
    size = len(columns[0])
    position = quantile * (size - 1)
    lower_rank = int(position)
    ranks = [lower_rank, min(lower_rank + 1, size - 1)]
    blocks = [
        [np.sort(column[indices])[:, ranks] for column in columns]
        for indices in generate_resample_indices(size, resamples, seed)
    ]
    order_statistics = np.concatenate(blocks, axis=1)
    lower_values, upper_values = order_statistics[..., 0], order_statistics[..., 1]
    return list(lower_values + (upper_values - lower_values) * (position - lower_rank))


def compute_percentile_limits(resampled: Floats, level: float) -> tuple[float, float]:
    """Return the limits of the central proportion `level` of the resampled statistics."""
    tail = round((1 - level) / 2, 12)
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return float(low), float(high)


def _sum_by_unit(sample: Sample) -> tuple[Floats, Floats | None]:
    """Return each unit's weighted sum and total weight. The weights are None for unweighted, unclustered cases."""
    values, weights, clusters = sample
    totals = values if weights is None else values * weights
    if clusters is None:
        return totals, weights
    return np.bincount(clusters, totals).astype(float), np.bincount(clusters, weights).astype(float)


def _resample_means_by_counts(values: Floats, resamples: int, seed: int) -> Floats | None:
    """Return bootstrap means from multinomial counts, or None unless the sample is large with few distinct values."""
    size = len(values)
    if size <= _MAX_SIZE_WITH_INDEX_STREAM:
        return None
    distinct_values, counts = np.unique(values, return_counts=True)
    if len(distinct_values) * _MIN_CASES_PER_DISTINCT_VALUE > size:
        return None
    rng = np.random.default_rng(seed)
    rows_per_block = max(1, _BLOCK_SIZE // len(distinct_values))
    sums = []
    for start in range(0, resamples, rows_per_block):
        resampled_counts = rng.multinomial(size, counts / size, min(rows_per_block, resamples - start))
        sums.append(resampled_counts @ distinct_values)
    means: Floats = np.concatenate(sums) / size
    return means


def _resample_sums(columns: Floats, resamples: int, seed: int) -> Floats:
    """Return the sum of each of `columns` (axis 0) in each resample (axis 1)."""
    size = columns.shape[1]
    sums = []
    for indices in generate_resample_indices(size, resamples, seed, _BLOCK_SIZE * min(len(columns), 32)):
        if len(columns) == 1:
            sums.append(columns[0].take(indices, mode="clip").sum(axis=1)[None])
        else:
            # Counting the indices once is cheaper than gathering every column.
            if len(indices) > 1:
                indices += np.arange(len(indices))[:, None] * size
            counts = np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape)
            sums.append(columns @ counts.T.astype(float))
    return np.concatenate(sums, axis=1)
