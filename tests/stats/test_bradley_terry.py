"""Bradley-Terry ratings against statsmodels, closed forms and simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from benchmarks.votes import Arena, simulate_coverage
from evalreport.stats import sandwich
from evalreport.stats.bradley_terry import (
    POINTS_PER_LOG_ODDS,
    Votes,
    estimate_position_bias,
    find_connected_components,
    fit_ratings,
)
from evalreport.stats.types import select_rows


def build_votes(*rows, questions=None):
    """Return the votes for rows of (first, second, outcome, count)."""
    first, second, outcomes = (np.repeat([row[index] for row in rows], [row[3] for row in rows]) for index in range(3))
    return Votes(first, second, outcomes.astype(float), None if questions is None else np.asarray(questions))


def fit_logistic_regression(votes, system_count, **covariance):
    """Return the ratings and their covariance, with the last system's strength as minus the sum of the others."""
    contrasts = np.vstack([np.eye(system_count - 1), -np.ones(system_count - 1)])
    design = contrasts[votes.first] - contrasts[votes.second]
    fit = sm.GLM(votes.outcomes, design, sm.families.Binomial()).fit(tol=1e-12, **covariance)
    return (
        1000 + POINTS_PER_LOG_ODDS * contrasts @ fit.params,
        POINTS_PER_LOG_ODDS**2 * contrasts @ fit.cov_params() @ contrasts.T,
    )


@pytest.mark.parametrize(
    "arena", [Arena(6, 20_000, 1), Arena(6, 3000, 1, 4, question_sd=1), Arena(6, 600, 12, 2, question_sd=1)]
)
def test_ratings_and_errors_match_clustered_logistic_regression(arena):
    votes = arena.draw_votes(np.random.default_rng(1))
    expected, covariance = fit_logistic_regression(votes, 6, cov_type="cluster", cov_kwds={"groups": votes.questions})
    ratings = fit_ratings(votes, 6)
    assert ratings.estimates == pytest.approx(expected, abs=1e-6)
    assert (ratings.highs - ratings.lows) / 2 == pytest.approx(1.96 * np.sqrt(covariance.diagonal()), rel=0.01)


def test_thirteen_questions_use_student_critical_value():
    votes = Arena(5, 13, 400, question_sd=1).draw_votes(np.random.default_rng(2))
    _, covariance = fit_logistic_regression(votes, 5, cov_type="cluster", cov_kwds={"groups": votes.questions})
    ratings = fit_ratings(votes, 5)
    ratios = (ratings.highs - ratings.lows) / 2 / np.sqrt(covariance.diagonal()) / stats.t.ppf(0.975, 12)
    assert ratios.min() > 1
    assert ratios.max() < 1.12


def test_rank_ranges_match_holm_procedure():
    votes = Arena(12, 30_000, 1, strength_sd=0.2).draw_votes(np.random.default_rng(3))
    expected, covariance = fit_logistic_regression(votes, 12, cov_type="HC0")
    first, second = np.triu_indices(12, 1)
    errors = np.sqrt(covariance[first, first] + covariance[second, second] - 2 * covariance[first, second])
    p_values = 2 * stats.norm.sf(abs(expected[first] - expected[second]) / errors)
    is_significant = multipletests(p_values, method="holm")[0]
    winners = np.where(expected[first] > expected[second], first, second)[is_significant]
    losers = (first + second)[is_significant] - winners
    ratings = fit_ratings(votes, 12)
    assert 10 < is_significant.sum() < 60
    assert ratings.best_ranks.tolist() == (1 + np.bincount(losers, minlength=12)).tolist()
    assert ratings.worst_ranks.tolist() == (12 - np.bincount(winners, minlength=12)).tolist()


def test_ratings_are_independent_of_vote_order_position_and_block_size(monkeypatch):
    rng = np.random.default_rng(4)
    votes = Arena(7, 300, 3, 2, question_sd=1).draw_votes(rng)
    votes = select_rows(votes, rng.random(len(votes.first)) < 0.4)
    expected = np.array(fit_ratings(votes, 7))
    monkeypatch.setattr(sandwich, "_BLOCK_CELLS", 70)
    swapped = Votes(votes.second, votes.first, 1 - votes.outcomes, 1000 - votes.questions)
    assert np.array(fit_ratings(select_rows(swapped, rng.permutation(len(votes.first))), 7)) == pytest.approx(expected)


def test_singleton_questions_equal_independent_votes():
    votes = Arena(5, 200, 1).draw_votes(np.random.default_rng(5))
    assert np.array(fit_ratings(votes, 5)) == pytest.approx(np.array(fit_ratings(votes._replace(questions=None), 5)))


def test_duplicate_votes_do_not_change_ratings():
    votes = Arena(5, 40, 4).draw_votes(np.random.default_rng(6))
    duplicated = select_rows(votes, np.repeat(np.arange(len(votes.first)), 25))
    assert np.array(fit_ratings(duplicated, 5)) == pytest.approx(np.array(fit_ratings(votes, 5)))


def test_two_systems_get_wilson_interval():
    ratings = fit_ratings(build_votes((0, 1, 1, 20), (1, 0, 0, 10), (1, 0, 1, 15)), 2)
    win_rates = 1 / (1 + 10 ** (-2 * (np.array(ratings[:3])[:, 0] - 1000) / 400))
    assert win_rates == pytest.approx([30 / 45, *proportion_confint(30, 45, method="wilson")])
    assert (ratings.best_ranks.tolist(), ratings.worst_ranks.tolist()) == ([1, 2], [1, 2])


@pytest.mark.parametrize("outcome", [1, 0])
def test_undefeated_or_winless_system_has_one_clopper_pearson_limit(outcome):
    balanced_votes = [(0, 1, 0, 500_000), (0, 1, 1, 500_000)]
    ratings = fit_ratings(build_votes(*balanced_votes, (2, 0, outcome, 30)), 3)
    sign = 1 if outcome else -1
    infinite_limit, finite_limit = (ratings.highs[2], ratings.lows[2])[::sign]
    assert ratings.estimates.tolist() == [1000, 1000, sign * np.inf]
    assert infinite_limit == sign * np.inf
    win_rate = proportion_confint(30, 30, method="beta")[0]
    assert finite_limit == pytest.approx(1000 + sign * 400 * np.log10(win_rate / (1 - win_rate)), abs=0.5)
    assert (ratings.best_ranks[2], ratings.worst_ranks[2]) == ((1, 1) if outcome else (3, 3))


def test_undefeated_on_one_question_has_unconstrained_rank():
    votes = build_votes((0, 1, 0, 50), (0, 1, 1, 50), (2, 0, 1, 100), questions=[*range(100), *[0] * 100])
    ratings = fit_ratings(votes, 3)
    assert ratings.lows[2] < 500
    assert (ratings.best_ranks[2], ratings.worst_ranks[2]) == (1, 3)


def test_system_beaten_only_by_undefeated_system_has_nan_rating():
    ratings = fit_ratings(build_votes((0, 1, 0.5, 9), (2, 0, 1, 5), (2, 3, 1, 5)), 4)
    assert np.isnan(ratings.estimates[3])
    assert (ratings.lows[3], ratings.highs[3], ratings.best_ranks[3], ratings.worst_ranks[3]) == (-np.inf, np.inf, 1, 4)


def test_ties_alone_give_wide_intervals():
    ratings = fit_ratings(build_votes((0, 1, 0.5, 5), (1, 2, 0.5, 5), (0, 2, 0.5, 5)), 3)
    assert (ratings.highs - ratings.lows > 50).all()


def test_single_linking_vote_determines_interval_width():
    within_group_votes = [(first, first + 1, outcome, 5000) for first in (0, 2) for outcome in (0, 1)]
    ratings = fit_ratings(build_votes(*within_group_votes, (1, 2, 0.5, 1)), 4)
    # One vote has Fisher information 1/4, and each group's strength is half the difference between the groups.
    assert (ratings.highs - ratings.lows) / 2 == pytest.approx(1.96 * POINTS_PER_LOG_ODDS * 2 / 2, rel=0.01)


def test_fit_converges_on_long_chain_of_extreme_win_rates():
    links = [row for index in range(39) for row in ((index, index + 1, 1, 2000), (index, index + 1, 0, 1))]
    assert -np.diff(fit_ratings(build_votes(*links), 40).estimates) == pytest.approx(400 * np.log10(2000))


def test_connected_components_are_labelled_by_lowest_system():
    votes = build_votes((0, 3, 1, 1), (4, 3, 1, 1), (2, 1, 0, 1))
    assert find_connected_components(votes, 5).tolist() == [0, 1, 1, 0, 0]


def test_position_bias_is_not_confounded_by_strength():
    strong_mostly_first = build_votes((0, 1, 1, 900), (0, 1, 0, 100), (1, 0, 1, 10), (1, 0, 0, 90), (2, 1, 1, 50))
    win_rate, votes = estimate_position_bias(strong_mostly_first, 3)
    assert (win_rate.estimate, votes) == (pytest.approx(0.5), 1100)
    win_rate, _ = estimate_position_bias(build_votes((0, 1, 1, 90), (0, 1, 0, 10), (1, 0, 1, 50), (1, 0, 0, 50)), 2)
    assert win_rate[:3] == pytest.approx((0.7, *proportion_confint(140, 200, method="wilson")))


@pytest.mark.parametrize(
    "arena",
    [
        Arena(8, 600, 1, strength_sd=0),
        Arena(8, 13, 100, 3, question_sd=1),
        Arena(8, 13, 100, 3, strength_sd=0, question_sd=1),
    ],
)
def test_intervals_and_rank_ranges_have_nominal_coverage(arena):
    coverage, _, rank_coverage = simulate_coverage(arena, 300)
    assert 0.93 <= coverage <= 0.98
    assert rank_coverage >= 0.95
