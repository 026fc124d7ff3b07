"""Finds groups of items whose mean differs from that of their complement, controlling the family-wise error rate.

With residuals e, and f the group's share of the weight, a group's statistic is the sum of (1[group] - f) e over its
standard error. The null distribution of the largest statistic comes from random sign flips of whole units.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.stats.distributions import compute_upper_tail
from evalreport.stats.types import Bools, Floats, Ints, Sample

MIN_UNITS = 10
"""The minimum number of independent units in a group, and in its complement."""
MAX_GROUPS = 3
FLIP_COUNT = 1999
_SCREENING_FLIP_COUNT = 200
# Units are merged into at most this many blocks, which are flipped together. A prime avoids aliasing with periodic ids.
_MAX_BLOCKS = 1021
# The share of the significance level that is spent on pairs of conditions.
_PAIR_LEVEL_SHARE = 0.3
# A pair is reported instead of a single condition only if its squared pooled statistic is larger by this much.
_PAIR_PENALTY = 4
_TOLERANCE = 1e-9


class Grouping(NamedTuple):
    """Candidate groups, as a code from 0 to `level_count` - 1 for each entry. An entry with code -1 is in no group."""

    codes: Ints
    level_count: int
    items: Ints | None = None
    """The item of each entry, if an item can be in several groups. By default the entries are the items."""
    is_ordered: bool = False
    """Whether the codes are bins. Group 2k then has the codes up to k, and group 2k + 1 has those above k."""
    is_pair: bool = False

    def select_members(self, group: int, item_count: int) -> Bools:
        """Return a mask of the items in `group`."""
        is_member: Bools = self.codes == group
        if self.is_ordered:
            is_member = self.codes > group // 2 if group % 2 else (self.codes >= 0) & (self.codes <= group // 2)
        return is_member if self.items is None else np.bincount(self.items[is_member], minlength=item_count) > 0


class FoundGroup(NamedTuple):
    grouping_index: int
    group: int
    p_adjusted: float


class SearchResult(NamedTuple):
    groups: list[FoundGroup]
    candidate_count: int
    """The number of groups with enough units on each side."""


class _Residuals:
    """The weighted residuals of the items in `is_active`, and the sums that all groups share."""

    def __init__(self, sample: Sample, is_active: Bools) -> None:
        self.is_active = is_active.astype(float)
        weights = self.is_active if sample.weights is None else sample.weights * is_active
        self.weights = weights / weights.sum()
        self.mean = float(self.weights @ sample.values)
        deviations = sample.values - self.mean
        # Rounding error in a constant difference must not be amplified into a statistic.
        deviations[np.abs(deviations) <= 1e-12 * np.abs(sample.values).max()] = 0
        self.values = self.weights * deviations
        self.is_clustered = sample.clusters is not None
        self.units = renumber_units(sample.clusters, len(weights))
        self.unit_totals = np.bincount(self.units, self.values)
        self.unit_sizes = np.bincount(self.units)
        unit_weights = np.bincount(self.units, self.weights)
        # Each item's term in the variance of a sum if all items, or all clusters, had the same variance.
        self.item_variances: Floats = self.weights**2 * (self.values @ self.values) / (self.weights @ self.weights)
        cluster_variance = (self.unit_totals @ self.unit_totals) / (unit_weights @ unit_weights)
        self.cluster_variances: Floats = self.weights * unit_weights[self.units] * cluster_variance

    def select_pooled_variances(self, items: Ints | slice, codes: Ints) -> Floats:
        """Return `cluster_variances` if every group in `codes` consists of whole clusters, else `item_variances`."""
        if self.is_clustered:
            unit_count = len(self.unit_sizes)
            cells, sizes = np.unique(((codes * unit_count) + self.units[items])[codes >= 0], return_counts=True)
            if (sizes == self.unit_sizes[cells % unit_count]).all():
                return self.cluster_variances
        return self.item_variances


class _Candidates(NamedTuple):
    """The groups that have enough units. The last axis of each array is the group."""

    grouping_indices: Ints
    groups: Ints
    is_pair: Bools
    block_terms: Floats
    """Blocks by groups. The squares of a column sum to 1, so that its sign flips have unit variance."""
    statistics: Floats
    pooled_statistics: Floats
    """The statistics under equal variances, which locate a group better than the robust ones."""
    means: Floats
    is_negative: Bools
    """Whether the group's mean is more than two standard errors below zero."""


def renumber_units(clusters: Ints | None, item_count: int) -> Ints:
    """Return each item's independent unit, numbered from 0 without gaps."""
    if clusters is None:
        return np.arange(item_count)
    return (np.cumsum(np.bincount(clusters) > 0) - 1)[clusters]


def search_groups(sample: Sample, groupings: Sequence[Grouping], alpha: float, seed: int) -> SearchResult:
    """Return up to `MAX_GROUPS` groups whose `p_adjusted` is under `alpha`. A negative value is a regression.

    Each further group must stand out among the items that no earlier group has, and consist mostly of such items.
    """
    item_count = len(sample.values)
    is_active = np.ones(item_count, bool)
    found_groups: list[FoundGroup] = []
    candidate_count = 0
    for round_index in range(MAX_GROUPS):
        candidates = _build_candidates(_Residuals(sample, is_active), groupings)
        candidate_count = candidate_count or len(candidates.groups)
        p_values = _adjust_candidate_p_values(candidates, alpha, seed + round_index)
        index = _select_best_candidate(candidates, p_values < alpha)
        if index is None:
            break
        group = FoundGroup(int(candidates.grouping_indices[index]), int(candidates.groups[index]), p_values[index])
        is_member = groupings[group.grouping_index].select_members(group.group, item_count)
        if 2 * np.count_nonzero(is_member & is_active) > np.count_nonzero(is_member):
            found_groups.append(group)
        is_active &= ~is_member
    return SearchResult(found_groups, candidate_count)


def _build_candidates(residuals: _Residuals, groupings: Sequence[Grouping]) -> _Candidates:
    blocks = residuals.units % _MAX_BLOCKS
    parts = [_build_grouping_candidates(residuals, blocks, grouping, index) for index, grouping in enumerate(groupings)]
    return _Candidates(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _build_grouping_candidates(residuals: _Residuals, blocks: Ints, grouping: Grouping, index: int) -> _Candidates:
    block_count = min(len(residuals.unit_sizes), _MAX_BLOCKS)
    items = slice(None) if grouping.items is None else grouping.items
    # Column 0 collects code -1.
    column_count, columns = grouping.level_count + 1, grouping.codes + 1
    cells = blocks[items] * column_count + columns

    def sum_by_group(values: Floats, indices: Ints, row_count: int) -> Floats:
        sums = np.bincount(indices, values[items], row_count * column_count).reshape(row_count, column_count)[:, 1:]
        if not grouping.is_ordered:
            return sums
        below, above = np.cumsum(sums, axis=1)[:, :-1], np.cumsum(sums[:, ::-1], axis=1)[:, -2::-1]
        return np.stack([below, above], axis=2).reshape(row_count, -1)

    sizes = sum_by_group(residuals.is_active, cells, block_count)
    block_sizes = np.bincount(blocks, residuals.is_active)[:, None]
    groups = np.flatnonzero(np.minimum((sizes > 0).sum(axis=0), (sizes < block_sizes).sum(axis=0)) >= MIN_UNITS)
    shares = sum_by_group(residuals.weights, columns, 1)[0, groups]
    sums = sum_by_group(residuals.values, cells, block_count)[:, groups]
    terms = sums - shares * np.bincount(blocks, residuals.values)[:, None]
    variances = residuals.select_pooled_variances(items, grouping.codes)
    group_variances = sum_by_group(variances, columns, 1)[0, groups]
    pooled_variances = _combine_variances(shares, group_variances, variances.sum())
    totals, robust_variances = sums.sum(axis=0), (terms**2).sum(axis=0)
    return _Candidates(
        grouping_indices=np.full(len(groups), index),
        groups=groups,
        is_pair=np.full(len(groups), grouping.is_pair),
        block_terms=terms / _to_standard_errors(robust_variances),
        # With skewed values, a group that lacks the rare ones has a robust variance that is far too small.
        statistics=totals / _to_standard_errors(np.maximum(robust_variances, pooled_variances)),
        pooled_statistics=totals / _to_standard_errors(pooled_variances),
        means=residuals.mean + totals / shares,
        is_negative=residuals.mean * shares + totals < -2 * np.sqrt(group_variances),
    )


def _combine_variances[Number: (float, Floats)](share: Number, group_variance: Number, total_variance: float) -> Number:
    return (1 - share) ** 2 * group_variance + share**2 * (total_variance - group_variance)


def _to_standard_errors(variances: Floats) -> Floats:
    """Return the square roots, with infinity for a variance of zero so that its statistic is zero."""
    return np.sqrt(np.where(variances > 0, variances, np.inf))


def _adjust_candidate_p_values(candidates: _Candidates, alpha: float, seed: int) -> Floats:
    """Return the p-values, adjusted within the singles and the pairs, and weighted between those two families."""
    p_values = np.ones(len(candidates.groups))
    families = [(~candidates.is_pair, 1 - _PAIR_LEVEL_SHARE), (candidates.is_pair, _PAIR_LEVEL_SHARE)]
    for is_member, level_share in families:
        level_share = 1 if is_member.all() else level_share
        statistics, terms = candidates.statistics[is_member], candidates.block_terms[:, is_member]
        p_values[is_member] = compute_max_p_values(statistics, terms, alpha * level_share, seed) / level_share
    return p_values


def compute_max_p_values(
    statistics: Floats, block_terms: Floats, alpha: float, seed: int, two_sided: bool = True
) -> Floats:
    """Return the single-step max-T p-values of `statistics`, against sums of `block_terms` with random signs by row.

    All are 1 if the first flips already show that none is near `alpha`.
    """
    block_count, group_count = block_terms.shape
    statistics = (np.abs(statistics) if two_sided else statistics) - _TOLERANCE
    if not group_count or statistics.max() <= 0:
        return np.ones(group_count)

    def compute_null_maxima(flip_count: int) -> Floats:
        # A hash gives the same signs in every version of NumPy, and needs no import of numpy.random.
        random_bytes = hashlib.shake_128(str(seed).encode()).digest(flip_count * block_count // 8 + 1)
        bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8), count=flip_count * block_count)
        sums = (2.0 * bits.reshape(flip_count, block_count) - 1) @ block_terms
        maxima: Floats = (np.abs(sums) if two_sided else sums).max(axis=1)
        return np.sort(maxima)

    if (compute_null_maxima(_SCREENING_FLIP_COUNT) >= statistics.max()).mean() > alpha + 0.05:
        return np.ones(group_count)
    exceedance_counts = FLIP_COUNT - np.searchsorted(compute_null_maxima(FLIP_COUNT), statistics)
    return (exceedance_counts + 1) / (FLIP_COUNT + 1)


def _select_best_candidate(candidates: _Candidates, is_significant: Bools) -> int | None:
    """Return the index of the significant group that explains the most variance, or None.

    A group ties with its complement. The side that regressed is then selected, else the side that changed more.
    """
    if not is_significant.any():
        return None
    scores = np.where(is_significant, candidates.pooled_statistics**2 - _PAIR_PENALTY * candidates.is_pair, -np.inf)
    is_best = np.isclose(scores, scores.max(), rtol=_TOLERANCE)
    if (is_best & candidates.is_negative).any():
        is_best &= candidates.is_negative
    magnitudes = np.where(is_best, np.abs(candidates.means), -1)
    return int(np.argmax(magnitudes >= magnitudes.max() * (1 - _TOLERANCE)))


def compute_increase_p_values(changes: Sequence[Floats], clusters: Ints | None, alpha: float, seed: int) -> Floats:
    """Return for each array of paired `changes` the max-T p-value of a positive sum, by sign flips of whole units."""
    blocks = renumber_units(clusters, len(changes[0])) % _MAX_BLOCKS
    terms = np.column_stack([np.bincount(blocks, values) for values in changes])
    terms = terms / _to_standard_errors((terms**2).sum(axis=0))
    return compute_max_p_values(terms.sum(axis=0), terms, alpha, seed, two_sided=False)


def compute_contrast_p_values(sample: Sample, groups: Sequence[Ints]) -> Floats:
    """Return the unadjusted two-sided p-value of each group against its complement, by the normal approximation.

    Each of `groups` holds item indices. One that is empty, or has every item, gets NaN.
    """
    residuals = _Residuals(sample, np.ones(len(sample.values), bool))
    total_variance = residuals.unit_totals @ residuals.unit_totals
    pooled_total_variances = residuals.item_variances.sum(), residuals.cluster_variances.sum()
    p_values = np.full(len(groups), np.nan)
    for index, items in enumerate(groups):
        if not 0 < len(items) < len(sample.values):
            continue
        share = residuals.weights[items].sum()
        units, sums = items, residuals.values[items]
        if residuals.is_clustered:
            units, inverse = np.unique(residuals.units[items], return_inverse=True)
            sums = np.bincount(inverse, sums)
        robust_variance = sums @ sums - 2 * share * (sums @ residuals.unit_totals[units]) + share**2 * total_variance
        has_whole_clusters = bool(residuals.unit_sizes[units].sum() == len(items))
        variances = residuals.cluster_variances if has_whole_clusters else residuals.item_variances
        pooled_variance = _combine_variances(share, variances[items].sum(), pooled_total_variances[has_whole_clusters])
        variance = max(robust_variance, pooled_variance)
        p_values[index] = 2 * compute_upper_tail(abs(sums.sum()) / np.sqrt(variance)) if variance > 0 else 1
    return p_values
