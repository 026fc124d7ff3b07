"""The cluster-robust sandwich covariance of Bradley-Terry strengths, with votes clustered by question.

The covariance is bread @ meat @ bread, where the bread is the pseudo-inverse of the Fisher information matrix, and
the meat is the sum of the outer products of the questions' residuals.
"""

from typing import NamedTuple

import numpy as np

from evalreport.stats.types import Floats, Ints

# Above this, Student's critical value barely changes, so systems can share one cached value.
_MAX_DEGREES = 1000
# The size of the dense question-by-system matrix that is processed at a time.
_BLOCK_CELLS = 1 << 18


class VoteTotals(NamedTuple):
    """One row per question and pair of systems, sorted by question, with `first` < `second`."""

    questions: Ints
    first: Ints
    second: Ints
    vote_counts: Floats
    wins: Floats
    """The wins of `first`, with a tie counting 0.5."""


def aggregate_votes(first: Ints, second: Ints, outcomes: Floats, questions: Ints | None) -> VoteTotals:
    """Return the votes summed by question and unordered pair. Without `questions`, each vote is its own question."""
    lower, higher = np.minimum(first, second), np.maximum(first, second)
    outcomes = np.where(first == lower, outcomes, 1 - outcomes)
    if questions is None:
        return VoteTotals(np.arange(len(outcomes)), lower, higher, np.ones(len(outcomes)), outcomes)

    # The bit fields are (question, lower, higher, 2 * outcome), because sort is several times faster than argsort.
    system_bits = int(higher.max()).bit_length()
    keys = (questions << system_bits | lower) << system_bits | higher
    packed = np.sort(keys << 2 | (2 * outcomes).astype(np.intp))
    group_starts = np.flatnonzero(np.diff(packed >> 2, prepend=-1))
    group_keys = packed[group_starts] >> 2
    system_mask = (1 << system_bits) - 1
    return VoteTotals(
        questions=group_keys >> 2 * system_bits,
        first=group_keys >> system_bits & system_mask,
        second=group_keys & system_mask,
        vote_counts=np.diff(group_starts, append=len(packed)).astype(float),
        wins=np.add.reduceat(packed & 3, group_starts) / 2,
    )


def compute_covariance(totals: VoteTotals, win_probabilities: Floats, pair_counts: Floats) -> tuple[Floats, Floats]:
    """Return the covariance of the strengths, and each system's degrees of freedom (effective questions minus 1).

    `win_probabilities[a, b]` is the fitted probability that a beats b, and `pair_counts[a, b]` their number of votes.
    """
    system_count = len(pair_counts)
    pair_information = pair_counts * win_probabilities * win_probabilities.T
    bread = np.linalg.inv(build_laplacian(pair_information) + 1) - 1 / system_count**2

    pair_indices = totals.first * system_count + totals.second
    residuals = totals.wins - totals.vote_counts * win_probabilities.ravel()[pair_indices]
    information = totals.vote_counts * (win_probabilities * win_probabilities.T).ravel()[pair_indices]
    meat, squared_leverage_sums = _compute_meat(totals, residuals, information, pair_information.sum(axis=1))

    # The residuals are zero where the fit is saturated: all ties, or one question that links two groups of systems.
    # So each strength adds one pseudo-question with unanimous voters, divided among the pairs by their leverage.
    pair_leverages = pair_information * compute_contrast_variances(bread)
    cubed_counts = totals.vote_counts * totals.vote_counts * totals.vote_counts
    cube_sums = np.bincount(pair_indices, cubed_counts, system_count**2).reshape(system_count, system_count)
    meat += build_laplacian(pair_leverages * (cube_sums + cube_sums.T) / np.maximum(pair_counts, 1) / 4)
    return bread @ meat @ bread, np.minimum(1 / squared_leverage_sums - 1, _MAX_DEGREES)


def compute_contrast_variances(covariance: Floats) -> Floats:
    """Return the matrix of the variances of strength[a] - strength[b]."""
    variances = covariance.diagonal()
    return np.asarray(variances[:, None] + variances - 2 * covariance)


def build_laplacian(edge_weights: Floats) -> Floats:
    """Return the graph Laplacian of a symmetric matrix of edge weights."""
    return np.asarray(np.diag(edge_weights.sum(axis=1)) - edge_weights)


def _compute_meat(
    totals: VoteTotals, residuals: Floats, information: Floats, system_information: Floats
) -> tuple[Floats, Floats]:
    """Return the meat matrix, and each system's sum of squared leverages over the questions.

    `residuals` and `information` have one entry per row of `totals`. A question's leverage on a system is its
    proportion of that system's Fisher information.
    """
    system_count = len(system_information)
    is_question_start = np.diff(totals.questions, prepend=-1, append=-1) != 0
    is_single_pair = is_question_start[:-1] & is_question_start[1:]

    # A question with one pair contributes to only four cells, so it needs no dense row.
    first, second = totals.first[is_single_pair], totals.second[is_single_pair]
    flat_diagonal = np.zeros(system_count**2)
    squared_leverage_sums = np.zeros(system_count)
    residuals_by_side = []
    for systems in (first, second):
        leverages = information[is_single_pair] / system_information[systems]
        adjusted = _adjust_for_leverage(residuals[is_single_pair], leverages)
        squared_leverage_sums += np.bincount(systems, leverages * leverages, system_count)
        flat_diagonal += np.bincount(systems * (system_count + 1), adjusted * adjusted, system_count**2)
        residuals_by_side.append(adjusted)
    products = residuals_by_side[0] * residuals_by_side[1]
    shape = (system_count, system_count)
    cross_products = np.bincount(first * system_count + second, products, system_count**2).reshape(shape)
    meat = flat_diagonal.reshape(shape) - cross_products - cross_products.T

    # A question with several pairs becomes one row of a dense question-by-system matrix, built in blocks.
    multi_pair_rows = np.flatnonzero(~is_single_pair)
    question_indices = np.cumsum(is_question_start[multi_pair_rows]) - 1
    block_height = _BLOCK_CELLS // system_count
    block_boundaries = np.arange(block_height, question_indices.max(initial=0) + 1, block_height)
    for block in np.split(np.arange(len(multi_pair_rows)), np.searchsorted(question_indices, block_boundaries)):
        if not len(block):
            continue
        rows = multi_pair_rows[block]
        offsets = question_indices[block] % block_height * system_count
        flat_indices = np.concatenate([offsets + totals.first[rows], offsets + totals.second[rows]])
        cell_count = offsets[-1] + system_count
        information_sums = np.bincount(flat_indices, np.tile(information[rows], 2), cell_count)
        residual_sums = np.bincount(flat_indices, np.concatenate([residuals[rows], -residuals[rows]]), cell_count)
        leverages = information_sums.reshape(-1, system_count) / system_information
        adjusted = _adjust_for_leverage(np.asarray(residual_sums.reshape(-1, system_count), float), leverages)
        meat += adjusted.T @ adjusted
        squared_leverage_sums += np.einsum("ij,ij->j", leverages, leverages)
    return meat, squared_leverage_sums


def _adjust_for_leverage(residuals: Floats, leverages: Floats) -> Floats:
    """Return the residuals with the CR2 small-sample correction."""
    return residuals / np.sqrt(np.maximum(1 - leverages, 1e-6))
