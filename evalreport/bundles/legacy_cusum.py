"""The change point detection of format 2: a stratified permutation test of the maximum CUSUM statistic."""

from math import ceil, inf
from typing import NamedTuple

import numpy as np

from evalreport.stats.types import SEED, Floats, Interval, Ints, select_rows

_DRAW_COUNT = 1999
_PERMUTATION_COUNT = 1000
_MAX_GROUPS = 32
_ROWS_PER_GROUP = 1000
# The highest level that `_PERMUTATION_COUNT` permutations can resolve.
_MAX_LEVEL = 0.99


class RunSeries(NamedTuple):
    """One row per scored case per run. Runs are numbered in chronological order."""

    runs: Ints
    cases: Ints
    clusters: Ints
    """Equal to `cases` if there are no clusters."""
    values: Floats
    weights: Floats


class SeriesSplit(NamedTuple):
    """A split of the runs into an earlier and a later segment."""

    first_run: int
    """The first run of the earlier segment."""
    change_run: int
    """The first run of the later segment."""
    mean_before: float
    change: Interval
    """The later mean minus the earlier mean."""
    significant: bool


def find_latest_change_point(series: RunSeries, level: float = 0.95, seed: int = SEED) -> SeriesSplit | None:
    """Return the best split, or a later split that reverses it. Return None if no two runs are comparable."""
    level = min(level, _MAX_LEVEL)
    reported = latest = _find_best_split(series, level, seed)
    while reported and latest and latest.significant:
        latest = _find_best_split(select_rows(series, series.runs >= latest.change_run), level, seed)
        if latest and _is_reversal(reported.change, latest.change):
            reported = latest
    return reported


def _is_reversal(change: Interval, later_change: Interval) -> bool:
    """Return whether `later_change` undoes half of `change`, and a quarter at both of its confidence limits.

    The second condition keeps a random fluctuation from hiding a real change.
    """
    estimate, low, high = (-value / change.estimate for value in later_change[:3])
    return estimate >= 0.5 and min(estimate, low, high) >= 0.25


def _find_best_split(series: RunSeries, level: float, seed: int) -> SeriesSplit | None:
    """Return the split with the largest standardized CUSUM statistic."""
    series, strata = _select_comparable_rows(series)
    runs, _, clusters, values, weights = series
    if not len(runs) or runs.min() == runs.max():
        return None
    run_count = int(runs.max()) + 1
    residuals = weights * _subtract_stratum_means(values, strata, weights)

    # The permuted unit is a cell: one cluster in one run.
    cell_keys, cell_indices = np.unique(clusters * run_count + runs, return_inverse=True)
    cell_runs = cell_keys % run_count
    cell_strata = _assign_strata(cell_keys // run_count)
    cell_totals = np.bincount(cell_indices, residuals).astype(float)
    cell_totals = _subtract_stratum_means(cell_totals, cell_strata, np.ones(len(cell_keys)))
    standard_errors = np.sqrt(_compute_cusum_variances(cell_totals, cell_strata, cell_runs, run_count))
    is_candidate = (standard_errors > 1e-9 * float(np.abs(weights * values).max())) & (np.bincount(runs) > 0)

    change_run, p_value, cusum_half_width = run_count - 1, 1.0, inf
    if is_candidate.any():
        # Row 0 is the observed order, and the other rows are permutations.
        run_totals = _permute_run_totals(cell_totals, cell_strata, cell_runs, run_count, seed)
        cusums = np.cumsum(run_totals, axis=1) - run_totals
        statistics = np.abs(cusums)[:, is_candidate] / standard_errors[is_candidate]
        change_run = int(np.flatnonzero(is_candidate)[statistics[0].argmax()])
        p_value, critical = _compute_p_value_and_critical_value(statistics.max(axis=1), level)
        cusum_half_width = critical * float(standard_errors[change_run])

    # Weighting a stratum by ab / (a + b), for its weights a and b in the two segments, gives both the same case mix.
    is_before, is_after = runs < change_run, runs >= change_run
    weights_before = np.bincount(strata, weights * is_before)
    weights_after = np.bincount(strata, weights * is_after)
    stratum_weights = np.maximum(weights_before + weights_after, 1e-300)
    overlap_weight = float((weights_before * weights_after / stratum_weights).sum())
    if not overlap_weight:
        return None
    mean_before = float((weights * values * is_before) @ (weights_after / stratum_weights)[strata]) / overlap_weight
    change = float(residuals @ is_after) / overlap_weight if is_candidate.any() else 0.0
    if not change:
        p_value = 1.0
    half_width = cusum_half_width / overlap_weight
    return SeriesSplit(
        first_run=int(runs.min()),
        change_run=change_run,
        mean_before=mean_before,
        change=Interval(change, change - half_width, change + half_width, p_value=p_value),
        significant=p_value < 1 - level,
    )


def _compute_p_value_and_critical_value(statistics: Floats, level: float) -> tuple[float, float]:
    """Return the permutation p-value of `statistics[0]`, and the critical value at `level`.

    Both are conservative by two Monte Carlo standard errors.
    """
    proportions = np.arange(1, len(statistics) + 1) / len(statistics)
    p_values_by_rank = np.minimum(1, proportions + 2 * np.sqrt(proportions * (1 - proportions) / _PERMUTATION_COUNT))
    observed_rank = np.count_nonzero(statistics >= statistics[0] * (1 - 1e-9))
    critical_rank = np.count_nonzero(p_values_by_rank < 1 - level)
    critical = np.sort(statistics)[::-1][critical_rank - 1]
    return float(p_values_by_rank[observed_rank - 1]), float(critical) * (1 + 1e-9)


def _assign_strata(keys: Ints) -> Ints:
    """Return each row's stratum: a distinct positive number for a key that recurs, and 0 for all the other keys."""
    _, key_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(counts[key_indices] > 1, key_indices + 1, 0)


def _select_comparable_rows(series: RunSeries) -> tuple[RunSeries, Ints]:
    """Return the rows that can be compared across runs, and their strata.

    A case that recurs is its own stratum. Cases that occur once share a stratum, but only in runs that consist mostly
    of such cases. In other runs they are additions to or removals from a fixed suite, and not a random sample.
    """
    strata = _assign_strata(series.cases)
    has_mostly_unique_cases = 2 * np.bincount(series.runs, strata == 0) > np.bincount(series.runs)
    row_mask = (strata > 0) | has_mostly_unique_cases[series.runs]
    return select_rows(series, row_mask), strata[row_mask]


def _subtract_stratum_means(values: Floats, strata: Ints, weights: Floats) -> Floats:
    residuals: Floats = values - np.bincount(strata, weights * values)[strata] / np.bincount(strata, weights)[strata]
    return residuals


def _compute_cusum_variances(values: Floats, strata: Ints, runs: Ints, run_count: int) -> Floats:
    """Return for each run the permutation variance of the sum of the values in earlier runs.

    A stratum of n centred values with sample variance s^2, of which a are earlier, contributes s^2 * a(n - a) / n.
    """
    order = np.lexsort((runs, strata))
    sorted_strata = strata[order]
    sizes = np.bincount(strata)
    variances_over_size = np.bincount(strata, values * values) / np.maximum(sizes * (sizes - 1), 1)
    earlier_counts = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[sorted_strata]
    # One more earlier value increases a(n - a) by n - 2a - 1.
    row_increments = variances_over_size[sorted_strata] * (sizes[sorted_strata] - 2 * earlier_counts - 1)
    run_increments = np.bincount(runs[order], row_increments, run_count)
    variances = np.cumsum(run_increments) - run_increments
    return np.where(variances > 1e-9 * variances.max(), variances, 0.0)


def _permute_run_totals(values: Floats, strata: Ints, runs: Ints, run_count: int, seed: int) -> Floats:
    """Return each run's total: as observed in row 0, and with the values permuted within strata in the other rows.

    To save time, a long series is partitioned into groups with a few permutations each, and a draw combines one
    permutation of every group. Each group's permutations include the identity, which keeps the test exact.
    """
    rng = np.random.default_rng(seed)
    group_count = min(_MAX_GROUPS, ceil(len(values) / _ROWS_PER_GROUP))
    permutation_count = ceil(_PERMUTATION_COUNT / group_count)
    order = np.lexsort((runs, strata))
    values, strata, runs = values[order], strata[order], runs[order]
    # Stratum 0, the cases that occur once, is divided round-robin into one stratum per group.
    strata = np.where(strata > 0, strata + group_count, np.arange(len(order)) % group_count)
    groups = np.unique(strata, return_inverse=True)[1] % group_count

    run_totals = np.zeros((_DRAW_COUNT + 1, run_count))
    for group in range(int(groups.max()) + 1):
        rows = np.flatnonzero(groups == group)
        rows = rows[np.argsort(strata[rows], kind="stable")]
        # Sorting by the stratum plus a random fraction permutes the rows within each stratum.
        permutations = np.argsort(strata[rows] + rng.random((permutation_count, len(rows))) / 2, axis=1)
        permutations[0] = np.arange(len(rows))
        flat_indices = np.arange(permutation_count)[:, None] * run_count + runs[rows]
        totals = np.bincount(flat_indices.ravel(), values[rows][permutations].ravel(), permutation_count * run_count)
        drawn_permutations = np.r_[0, rng.integers(permutation_count, size=_DRAW_COUNT)]
        run_totals += totals.reshape(permutation_count, run_count)[drawn_permutations]
    return run_totals
