"""Circular binary segmentation of a series of runs, with permutation tests that permute the runs within each case."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalreport.stats.types import SEED, Floats, Ints, select_rows

MAX_CHANGE_POINTS = 50
# The highest level that `_PERMUTATION_COUNT` permutations can resolve.
MAX_LEVEL = 0.99
_PERMUTATION_COUNT = 1000
_MAX_BLOCKS = 64
_MAX_GROUPS = 32
_CELLS_PER_GROUP = 250
_MIN_CELLS_TO_SCREEN = 30_000
_SCREENING_PERMUTATION_COUNT = 3
_WIDTH_RATIO = 1.25
# Interior ranges far outnumber prefixes. Without this discount they would take most of the power from a lasting
# change, and one lucky last run would make it look temporary.
_INTERIOR_WEIGHT = 0.87
_MIN_RUNS_FOR_LINEAR_FIT = 4

type _Totals = NDArray[np.float32]
"""Sums of residuals, with a row per run. Column 0 is the observed order, and the other columns are permutations."""


class RunSeries(NamedTuple):
    """One row per scored case per run, sorted by run. Runs are numbered in chronological order."""

    runs: Ints
    cases: Ints
    clusters: Ints | None
    values: Floats
    weights: Floats


class Boundary(NamedTuple):
    run: int
    """The first run of the later segment."""
    p_value: float
    """For the two adjacent segments, adjusted for the search over every split of their runs."""


class _Cells(NamedTuple):
    """The units of permutation. Without a change, the values within a stratum are exchangeable."""

    runs: Ints
    strata: Ints
    """0 for the cells whose case or cluster occurs in one run only."""
    values: Floats


class _TestResult(NamedTuple):
    p_value: float = 1.0
    statistic: float = 0.0
    boundaries: tuple[int, ...] = ()


def find_boundaries(series: RunSeries, level: float = 0.95, seed: int = SEED) -> list[Boundary]:
    """Return the change points in order. A series without a change has one with probability at most 1 - `level`."""
    if not len(series.runs):
        return []
    alpha = 1 - min(level, MAX_LEVEL)
    run_count = int(series.runs[-1]) + 1

    @cache
    def test_range(start: int, stop: int, circular: bool) -> _TestResult:
        rows = np.arange(*np.searchsorted(series.runs, [start, stop]))
        return _test_cells(_build_cells(select_rows(series, rows)), circular, seed)

    def remove_unsupported(edges: list[int]) -> None:
        """Delete the interior `edges` whose two segments do not differ, the weakest first."""
        while len(edges) > 2:
            p_values = [test_range(start, stop, False).p_value for start, stop in zip(edges, edges[2:], strict=False)]
            if max(p_values) < alpha:
                return
            del edges[1 + int(np.argmax(p_values))]

    edges = [0, run_count]
    # Only the first test is at `level`. Every later segment is another opportunity for a false positive.
    split_alpha = alpha
    while len(edges) <= MAX_CHANGE_POINTS:
        results = [test_range(start, stop, True) for start, stop in pairwise(edges)]
        significant_results = [result for result in results if result.p_value < split_alpha]
        if not significant_results:
            break
        edges = sorted([*edges, *max(significant_results, key=lambda result: result.statistic).boundaries])
        split_alpha = 1 - MAX_LEVEL

    # A range of runs can be significant although only one of its two ends is a change point.
    remove_unsupported(edges)
    for index in range(1, len(edges) - 1):
        [edges[index]] = test_range(edges[index - 1], edges[index + 1], False).boundaries or [edges[index]]
    remove_unsupported(edges)
    return [
        Boundary(run, test_range(start, stop, False).p_value)
        for start, run, stop in zip(edges, edges[1:], edges[2:], strict=False)
    ]


def is_linear_trend(series: RunSeries, boundaries: Sequence[Boundary]) -> bool:
    """Return whether a straight line fits the runs better than the segments do, by Akaike's information criterion."""
    series, strata = _select_comparable_rows(series)
    residuals = series.weights * _subtract_stratum_means(series.values, strata, series.weights)
    runs = np.flatnonzero(np.bincount(series.runs))
    if len(runs) < _MIN_RUNS_FOR_LINEAR_FIT:
        return False
    run_weights = np.bincount(series.runs, series.weights)[runs]
    means = np.bincount(series.runs, residuals)[runs] / run_weights
    precisions = run_weights**2 / np.bincount(series.runs, series.weights**2)[runs]
    variance = float(residuals @ residuals / (series.weights @ series.weights))

    line = np.polyval(np.polyfit(runs, means, 1, w=np.sqrt(precisions)), runs)
    segments = np.searchsorted([boundary.run for boundary in boundaries], runs, side="right")
    line_error = precisions @ (means - line) ** 2
    segment_error = precisions @ _subtract_stratum_means(means, segments, precisions) ** 2
    # The line has 2 parameters. The segments have one mean each, and one position for each boundary.
    extra_parameter_count = 2 * len(boundaries) - 1
    return bool(line_error < segment_error + 2 * extra_parameter_count * variance)


def _build_cells(series: RunSeries) -> _Cells:
    """Return the residual of each cluster, or else of each case, in each run."""
    series, strata = _select_comparable_rows(series)
    if not len(strata):
        return _Cells(series.runs, strata, series.values)
    residuals = series.weights * _subtract_stratum_means(series.values, strata, series.weights)
    cells = _Cells(series.runs, strata, residuals)
    if series.clusters is not None:
        cluster_count = int(series.clusters.max()) + 1
        keys, cell_indices = np.unique(series.runs * cluster_count + series.clusters, return_inverse=True)
        totals = np.bincount(cell_indices, residuals).astype(float)
        cells = _Cells(keys // cluster_count, _assign_strata(keys % cluster_count), totals)
    values = _subtract_stratum_means(cells.values, cells.strata, np.ones(len(cells.runs)))
    # A constant stratum has no information, and its residuals are rounding error.
    tolerance = 1e-9 * float(np.abs(series.weights * series.values).max())
    is_varying = np.bincount(cells.strata, np.abs(values) > tolerance) > 0
    return select_rows(cells._replace(values=values), is_varying[cells.strata])


def _select_comparable_rows(series: RunSeries) -> tuple[RunSeries, Ints]:
    """Return the rows that can be compared across runs, and their strata.

    A case that recurs is its own stratum. Cases that occur once share a stratum, but only in runs that consist mostly
    of such cases. In other runs they are additions to or removals from a fixed suite, and not a random sample.
    """
    strata = _assign_strata(series.cases)
    has_mostly_unique_cases = 2 * np.bincount(series.runs, strata == 0) > np.bincount(series.runs)
    row_mask = (strata > 0) | has_mostly_unique_cases[series.runs]
    return (series, strata) if row_mask.all() else (select_rows(series, row_mask), strata[row_mask])


def _assign_strata(keys: Ints) -> Ints:
    """Return each row's stratum: a distinct positive number for a key that recurs, and 0 for all the other keys."""
    is_recurring = np.bincount(keys) > 1
    strata: Ints = (np.cumsum(is_recurring) * is_recurring)[keys]
    return strata


def _subtract_stratum_means(values: Floats, strata: Ints, weights: Floats) -> Floats:
    residuals: Floats = values - np.bincount(strata, weights * values)[strata] / np.bincount(strata, weights)[strata]
    return residuals


def _test_cells(cells: _Cells, circular: bool, seed: int) -> _TestResult:
    """Return the test of the range of runs that differs most from the others.

    Unless `circular` is set, the range starts at the first run, so that the result has one boundary.
    """
    has_cells = np.bincount(cells.runs) > 0
    runs = np.flatnonzero(has_cells)
    if len(runs) < 2:
        return _TestResult()
    rng = np.random.default_rng(seed)
    cells = _Cells((np.cumsum(has_cells) - 1)[cells.runs], cells.strata, cells.values / np.abs(cells.values).max())
    cells = _merge_into_blocks(cells, len(runs), rng)
    stratum_variances = np.bincount(cells.strata, cells.values**2) / np.maximum(np.bincount(cells.strata) - 1, 1)
    run_variances = np.maximum(np.bincount(cells.runs, stratum_variances[cells.strata]), 1e-9)
    variances = np.cumulative_sum(run_variances, include_initial=True)

    # A geometric sequence of widths has nearly the power of all widths, at a fraction of the cost.
    widths = np.arange(1, len(runs) - 1 if circular else 1)
    tested_widths = widths[np.unique(np.floor(np.log(widths) / np.log(_WIDTH_RATIO)), return_index=True)[1]]
    group_count = min(_MAX_GROUPS, ceil(len(cells.runs) / _CELLS_PER_GROUP))
    permutation_counts = [ceil(_PERMUTATION_COUNT / group_count)]
    if len(cells.runs) > _MIN_CELLS_TO_SCREEN:
        # Fewer permutations per group have less power, but suffice for a large change.
        permutation_counts.insert(0, _SCREENING_PERMUTATION_COUNT)
    for permutation_count in permutation_counts:
        run_totals = _permute_run_totals(cells, group_count, permutation_count, rng)
        sums = np.cumulative_sum(run_totals, axis=0, include_initial=True)
        prefix_maxima, *interior_maxima = (block.max(axis=0) for block in _scan_ranges(sums, variances, tested_widths))
        maxima = np.max([prefix_maxima, *(_INTERIOR_WEIGHT * row for row in interior_maxima)], axis=0)
        observed_rank = np.count_nonzero(maxima >= maxima[0] * (1 - 1e-4))
        if observed_rank == 1:
            break
    proportion = int(observed_rank) / len(maxima)
    # Two Monte Carlo standard errors keep the test conservative for a fixed seed.
    p_value = min(1.0, proportion + 2 * sqrt(proportion * (1 - proportion) / _PERMUTATION_COUNT))

    prefix_statistics, *range_statistics = _scan_ranges(sums[:, :1], variances, widths)
    statistic, indices = float(prefix_statistics.max()), [int(prefix_statistics.argmax()) + 1]
    for width, statistics in zip(widths, range_statistics, strict=True):
        if (weighted_statistic := _INTERIOR_WEIGHT * float(statistics.max())) > statistic:
            start = int(statistics.argmax()) + 1
            statistic, indices = weighted_statistic, [start, start + int(width)]
    return _TestResult(p_value, statistic, tuple(runs[indices].tolist()))


def _scan_ranges(sums: _Totals, variances: Floats, widths: Ints) -> Iterator[_Totals]:
    """Yield the standardized sums of all proper prefixes of the runs, then of the interior ranges of each width.

    `sums` and `variances` are cumulative over the runs, starting at 0.
    """

    def standardize(range_sums: _Totals, range_variances: Floats) -> _Totals:
        conditional_variances = range_variances * (1 - range_variances / variances[-1])
        statistics: _Totals = np.abs(range_sums)
        statistics /= np.sqrt(conditional_variances).astype(np.float32)[:, None]
        return statistics

    yield standardize(sums[1:-1], variances[1:-1])
    for width in widths:
        starts, stops = slice(1, -1 - width), slice(1 + width, -1)
        yield standardize(sums[stops] - sums[starts], variances[stops] - variances[starts])


def _merge_into_blocks(cells: _Cells, run_count: int, rng: np.random.Generator) -> _Cells:
    """Return fewer cells, each the sum of a block of cells in one run, so that a large suite is fast to permute.

    Permuting whole blocks is a subgroup of the permutations of the cells, so the test remains exact.
    """
    # Strata that occur in the same runs have the same sum of random keys. Each such set is divided round-robin.
    run_set_keys = np.bincount(cells.strata, rng.random(run_count)[cells.runs])
    run_sets = np.unique(run_set_keys, return_inverse=True)[1]
    block_of_stratum = run_sets * _MAX_BLOCKS + rank_within_groups(run_sets) % _MAX_BLOCKS
    blocks = np.unique(block_of_stratum, return_inverse=True)[1][cells.strata]
    strata = blocks + 2

    # Stratum 0 becomes two strata: blocks of equal size, and the single cells that remain in each run.
    if (is_unique := cells.strata == 0).any():
        runs = cells.runs[is_unique]
        run_sizes = np.bincount(runs)[runs]
        block_size = max(1, int(run_sizes.min()) // _MAX_BLOCKS)
        block_counts, ranks = run_sizes // block_size, rank_within_groups(runs)
        is_remainder = ranks >= block_counts * block_size
        blocks[is_unique] = np.where(is_remainder, ranks, ranks % block_counts) + blocks.max() + 1
        strata[is_unique] = is_remainder

    keys, cell_indices = np.unique(blocks * run_count + cells.runs, return_inverse=True)
    block_strata = np.zeros(len(keys), np.intp)
    block_strata[cell_indices] = strata
    totals = np.bincount(cell_indices, cells.values).astype(float)
    return _Cells(keys % run_count, block_strata, _subtract_stratum_means(totals, block_strata, np.ones(len(keys))))


def rank_within_groups(groups: Ints) -> Ints:
    """Return for each element the number of earlier elements in its group."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups[order]]
    return ranks


def _permute_run_totals(cells: _Cells, group_count: int, permutation_count: int, rng: np.random.Generator) -> _Totals:
    """Return each run's total, as observed and with the values permuted within strata.

    To save time, the strata are partitioned into groups with a few permutations each, and a draw combines one
    permutation of every group. Each group's permutations include the identity, which keeps the test exact.
    """
    run_count = int(cells.runs.max()) + 1
    # The two strata of cases that occur once are large, so each is divided into one stratum per group.
    parts = np.where(cells.strata < 2, rng.integers(group_count, size=len(cells.runs)), 0)
    strata = np.unique(cells.strata * group_count + parts, return_inverse=True)[1]
    groups = strata % group_count
    order = np.lexsort((strata, groups))

    run_totals = np.zeros((_PERMUTATION_COUNT, run_count), np.float32)
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        # Sorting by the stratum plus a random fraction permutes the rows within each stratum.
        permutations = np.argsort(strata[rows] + rng.random((permutation_count, len(rows))) / 2, axis=1)
        permutations[0] = np.arange(len(rows))
        flat_indices = np.arange(permutation_count)[:, None] * run_count + cells.runs[rows]
        permuted_values = cells.values[rows][permutations]
        totals = np.bincount(flat_indices.ravel(), permuted_values.ravel(), permutation_count * run_count)
        drawn_permutations = np.r_[0, rng.permutation(np.arange(1, _PERMUTATION_COUNT) % permutation_count)]
        run_totals += totals.reshape(permutation_count, run_count).astype(np.float32)[drawn_permutations]
    return np.ascontiguousarray(run_totals.T)
