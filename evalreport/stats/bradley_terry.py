"""Bradley-Terry ratings from pairwise votes, with sandwich confidence intervals and simultaneous rank ranges.

A strength is in log-odds. A rating is a strength on the Elo scale.
"""

from math import inf, log, nan
from typing import NamedTuple

import numpy as np

from evalreport.stats.distributions import compute_upper_tail, critical_value
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.multitest import adjust_holm, compute_rank_ranges
from evalreport.stats.roots import find_root
from evalreport.stats.sandwich import aggregate_votes, build_laplacian, compute_contrast_variances, compute_covariance
from evalreport.stats.types import Bools, Floats, Interval, Ints, Sample, select_rows
from evalreport.stats.variance import MIN_EFFECTIVE_CLUSTERS

MEAN_RATING = 1000
POINTS_PER_LOG_ODDS = 400 / log(10)

_MIN_DEGREES = MIN_EFFECTIVE_CLUSTERS - 1
_MAX_NEWTON_ITERATIONS = 200


class Votes(NamedTuple):
    """One row per vote between the systems `first` and `second`. Systems and questions are integer codes from 0."""

    first: Ints
    second: Ints
    outcomes: Floats
    """1 if `first` won, 0.5 for a tie, and 0 if `second` won."""
    questions: Ints | None = None
    """The cluster of each vote, or None if the votes are independent."""

    def select_systems(self, system_mask: Bools) -> Votes:
        """Return the votes between the selected systems, which are renumbered from 0."""
        if system_mask.all():
            return self
        votes = select_rows(self, system_mask[self.first] & system_mask[self.second])
        new_codes = np.cumsum(system_mask) - 1
        return votes._replace(first=new_codes[votes.first], second=new_codes[votes.second])


class Ratings(NamedTuple):
    """One entry per system.

    An estimate is infinite if the system never lost, or never won, against the systems with finite ratings. It is NaN
    if no chain of wins orders it relative to them.
    """

    estimates: Floats
    lows: Floats
    highs: Floats
    best_ranks: Ints
    worst_ranks: Ints


def fit_ratings(votes: Votes, system_count: int, level: float = 0.95) -> Ratings:
    """Return the maximum-likelihood ratings, with confidence limits and Holm-adjusted rank ranges.

    The maximum exists only within a strongly connected component of the graph of wins and ties. The largest
    component gets finite ratings. Any other system gets at most one finite limit, from its votes against those.
    """
    if system_count == 2:
        return _fit_two_systems(votes, level)
    wins = _count_wins(votes, system_count)
    has_win_path = _compute_transitive_closure(wins > 0)
    is_same_component = has_win_path & has_win_path.T
    component_sizes = is_same_component.sum(axis=1)
    component_vote_counts = is_same_component @ (wins + wins.T).sum(axis=1)
    reference_system = np.lexsort((-component_vote_counts, -component_sizes))[0]
    is_rated = is_same_component[reference_system]
    rated_pairs = np.ix_(is_rated, is_rated)
    rated_wins = wins[rated_pairs]
    strengths = np.where(has_win_path[:, reference_system], inf, np.where(has_win_path[reference_system], -inf, nan))
    strengths[is_rated] = _fit_strengths(rated_wins)

    bonferroni_level = 1 - (1 - level) / (system_count * (system_count - 1) / 2)
    lows, highs = np.full(system_count, -inf), np.full(system_count, inf)
    is_better = np.zeros((system_count, system_count), bool)
    # If only one system is rated, it defines the origin of the scale and has no error.
    half_widths, bonferroni_half_widths = np.zeros(system_count), np.zeros(system_count)
    if is_rated.sum() > 1:
        rated_strengths = strengths[is_rated]
        covariance, degrees = compute_covariance(
            aggregate_votes(*votes.select_systems(is_rated)),
            _compute_win_probabilities(rated_strengths[:, None] - rated_strengths),
            rated_wins + rated_wins.T,
        )
        standard_errors = np.sqrt(covariance.diagonal())
        bonferroni_criticals = _compute_critical_values(bonferroni_level, degrees)
        half_widths[is_rated] = standard_errors * _compute_critical_values(level, degrees)
        bonferroni_half_widths[is_rated] = standard_errors * bonferroni_criticals
        lows[is_rated] = rated_strengths - half_widths[is_rated]
        highs[is_rated] = rated_strengths + half_widths[is_rated]
        is_better[rated_pairs] = _compare_all_pairs(rated_strengths, covariance, degrees, bonferroni_criticals, level)

    for system in np.flatnonzero(np.isinf(strengths)):
        # Negating the strengths turns a system that never won into one that never lost.
        sign = np.sign(strengths[system])
        signed_strengths = sign * np.where(is_rated, strengths, 0)
        vote_mask = np.where(
            votes.first == system, is_rated[votes.second], (votes.second == system) & is_rated[votes.first]
        )
        first, second, _, questions = select_rows(votes, vote_mask)
        opponents = first + second - system
        limit = _compute_undefeated_lower_limit((signed_strengths - half_widths)[opponents], questions, level)
        bonferroni_limit = _compute_undefeated_lower_limit(
            (signed_strengths - bonferroni_half_widths)[opponents], questions, bonferroni_level
        )
        is_separated = is_rated & (bonferroni_limit > signed_strengths + bonferroni_half_widths)
        if sign > 0:
            lows[system] = limit
            is_better[system] = is_separated
        else:
            highs[system] = -limit
            is_better[:, system] = is_separated
    # Two systems without finite ratings are ordered by transitivity.
    is_better[np.ix_(~is_rated, ~is_rated)] = is_better[~is_rated] @ is_better[:, ~is_rated]
    return _convert_to_ratings(np.array([strengths, lows, highs]), is_better)


def find_connected_components(votes: Votes, system_count: int) -> Ints:
    """Return for each system the lowest-numbered system that a chain of votes connects it to."""
    wins = _count_wins(votes, system_count)
    return np.asarray(_compute_transitive_closure(wins + wins.T > 0).argmax(axis=1))


def estimate_win_rate(votes: Votes, system: int, level: float = 0.95) -> Interval:
    """Return the win rate of `system` with its score interval, for votes between only two systems."""
    outcomes = np.where(votes.first == system, votes.outcomes, 1 - votes.outcomes)
    return compute_mean_interval(Sample(outcomes, None, votes.questions), (0, 1), level)


def estimate_position_bias(votes: Votes, system_count: int, level: float = 0.95) -> tuple[Interval, int]:
    """Return the win rate of the first position, and the number of votes used: those of pairs shown in both orders.

    The two orders of a pair get equal weight, so the rate is 0.5 without a bias, whichever order was more frequent.
    """
    pair_indices = votes.first * system_count + votes.second
    counts = np.bincount(pair_indices, minlength=system_count**2).reshape(system_count, system_count)
    weights = (counts.T / np.maximum(counts + counts.T, 1)).ravel()[pair_indices]
    sample = select_rows(Sample(votes.outcomes, weights, votes.questions), weights > 0)
    return compute_mean_interval(sample, (0, 1), level), len(sample.values)


def _fit_two_systems(votes: Votes, level: float) -> Ratings:
    """Return the ratings of two systems, by transforming the score interval of the win rate."""

    def convert_to_strength(win_rate: float) -> float:
        if win_rate <= 0:
            return -inf
        if win_rate >= 1:
            return inf
        return log(win_rate / (1 - win_rate)) / 2

    estimate, low, high = map(convert_to_strength, estimate_win_rate(votes, 0, level)[:3])
    strengths_and_limits = np.array([[estimate, -estimate], [low, -high], [high, -low]])
    return _convert_to_ratings(strengths_and_limits, np.array([[False, low > 0], [high < 0, False]]))


def _convert_to_ratings(strengths_and_limits: Floats, is_better: Bools) -> Ratings:
    estimates, lows, highs = MEAN_RATING + POINTS_PER_LOG_ODDS * strengths_and_limits
    return Ratings(estimates, lows, highs, *compute_rank_ranges(is_better))


def _count_wins(votes: Votes, system_count: int) -> Floats:
    """Return the matrix of the wins of the row's system over the column's, with a tie counting 0.5 for each."""
    pair_indices = votes.first * system_count + votes.second
    shape = (system_count, system_count)
    vote_counts = np.bincount(pair_indices, minlength=system_count**2).reshape(shape)
    first_wins = np.bincount(pair_indices, votes.outcomes, system_count**2).reshape(shape)
    return np.asarray(first_wins + (vote_counts - first_wins).T, float)


def _compute_transitive_closure(adjacency: Bools) -> Bools:
    """Return the reflexive transitive closure of a directed graph, by Warshall's algorithm."""
    closure = adjacency | np.eye(len(adjacency), dtype=bool)
    for node in range(len(adjacency)):
        closure |= closure[:, [node]] & closure[node]
    return closure


def _compute_win_probabilities(strength_differences: Floats) -> Floats:
    """Return the logistic function of the differences, without overflow."""
    return np.exp(-np.logaddexp(0, -strength_differences))


def _fit_strengths(wins: Floats) -> Floats:
    """Return the maximum-likelihood strengths with mean zero, by Newton's method with step halving."""

    def compute_loss(strengths: Floats) -> float:
        """Return the negative log-likelihood."""
        return float((wins * np.logaddexp(0, strengths - strengths[:, None])).sum())

    strengths = np.zeros(len(wins))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = _compute_win_probabilities(strengths[:, None] - strengths)
        gradient = (wins * probabilities.T - wins.T * probabilities).sum(axis=1)
        information = build_laplacian((wins + wins.T) * probabilities * probabilities.T)
        # The votes do not identify the mean strength. Adding a constant makes the matrix invertible.
        step = np.linalg.solve(information + 1, gradient)
        while np.abs(step).max() > 0.1 and compute_loss(strengths + step) > compute_loss(strengths):
            step /= 2
        strengths += step
        if np.abs(step).max() < 1e-9:
            break
    return strengths - float(strengths.mean())


def _compute_critical_values(level: float, degrees: Floats) -> Floats:
    """Return Student's critical value for each of `degrees`, or infinity where one question has all the weight."""
    return np.array([critical_value(level, value) if value >= _MIN_DEGREES else inf for value in degrees.tolist()])


def _compare_all_pairs(
    strengths: Floats, covariance: Floats, degrees: Floats, bonferroni_criticals: Floats, level: float
) -> Bools:
    """Return whether the row's system is significantly stronger than the column's, by Holm's procedure."""
    first, second = np.triu_indices(len(strengths), 1)
    differences = strengths[first] - strengths[second]
    statistics = np.abs(differences) / np.sqrt(compute_contrast_variances(covariance)[first, second])
    pair_degrees = np.minimum(degrees[first], degrees[second])
    # Holm's procedure rejects every pair that Bonferroni's does, and none below the unadjusted critical value, so
    # only the pairs in between need an exact p-value.
    p_values = np.where(statistics > np.maximum(bonferroni_criticals[first], bonferroni_criticals[second]), 0.0, 1.0)
    needs_p_value = (p_values == 1) & (statistics > critical_value(level)) & (pair_degrees >= _MIN_DEGREES)
    for pair in np.flatnonzero(needs_p_value):
        p_values[pair] = 2 * compute_upper_tail(float(statistics[pair]), float(pair_degrees[pair]))
    is_significant = adjust_holm(p_values) < 1 - level
    is_better = np.zeros(covariance.shape, bool)
    is_better[first, second] = is_significant & (differences > 0)
    is_better[second, first] = is_significant & (differences < 0)
    return is_better


def _compute_undefeated_lower_limit(opponent_strengths: Floats, questions: Ints | None, level: float) -> float:
    """Return the strength at which winning all these votes has probability (1 - level) / 2, as in Clopper-Pearson.

    The votes on one question have a total weight of 1, which is valid for any correlation between them.
    """
    weights = np.ones(len(opponent_strengths)) if questions is None else 1 / np.bincount(questions)[questions]
    is_finite = np.isfinite(opponent_strengths)
    weights, opponent_strengths = weights[is_finite], opponent_strengths[is_finite]
    if not len(opponent_strengths):
        return -inf

    def evaluate_equation(strength: float) -> tuple[float, float]:
        log_probability = -float(weights @ np.logaddexp(0, opponent_strengths - strength))
        derivative = float(weights @ _compute_win_probabilities(opponent_strengths - strength))
        return log_probability - log((1 - level) / 2), derivative

    low = float(opponent_strengths.min()) - 40 / float(weights.sum())
    high = float(opponent_strengths.max()) + 40
    return find_root(evaluate_equation, low, high, start=float(opponent_strengths.mean()))
