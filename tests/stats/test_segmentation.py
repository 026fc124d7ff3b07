from itertools import permutations, product

import numpy as np
import pytest

from evalreport.stats.segmentation import RunSeries, find_boundaries, is_linear_trend


def build_series(scores, has_new_cases=False, cluster_size=None):
    """Return the series for a matrix with one row per run, where NaN marks a missing case."""
    runs, cases = np.nonzero(~np.isnan(scores))
    cases = np.arange(len(runs)) if has_new_cases else cases
    clusters = cases // cluster_size if cluster_size else None
    return RunSeries(runs, cases, clusters, scores[~np.isnan(scores)], np.ones(len(runs)))


def draw_pass_fail_scores(rates, case_count=100, seed=1):
    return (np.random.default_rng(seed).random((len(rates), case_count)) < np.array(rates)[:, None]) * 1.0


def find_change_runs(scores, **options):
    return [boundary.run for boundary in find_boundaries(build_series(scores, **options))]


def test_p_value_matches_exhaustive_permutation_test():
    scores = np.array([[0.9, 0.7, 0.8, 0.6], [0.8, 0.75, 0.5, 0.65], [0.6, 0.8, 0.55, 0.4]])

    def compute_max_statistic(means):
        return max(abs(means[:index].mean() - means[index:].mean()) for index in (1, 2))

    statistics = [compute_max_statistic(np.mean(columns, axis=0)) for columns in product(*map(permutations, scores.T))]
    exact = np.mean(np.array(statistics) >= compute_max_statistic(scores.mean(axis=1)) - 1e-12)
    p_values = [find_boundaries(build_series(scores), 0.55, seed)[0].p_value for seed in range(20)]
    assert np.mean(p_values) == pytest.approx(exact + 2 * np.sqrt(exact * (1 - exact) / 1000), abs=0.01)


@pytest.mark.parametrize("has_new_cases", [False, True])
@pytest.mark.parametrize("case_count", [200, 5000])
def test_every_change_point_is_located(has_new_cases, case_count):
    scores = draw_pass_fail_scores([0.9] * 4 + [0.6] + [0.9] * 3 + [0.7] * 4 + [0.4] * 2, case_count)
    assert find_change_runs(scores, has_new_cases=has_new_cases) == [4, 5, 8, 12]


def test_change_point_is_located_in_large_series_with_missing_cells():
    scores = draw_pass_fail_scores([0.9] * 40 + [0.85] * 20, 700)
    scores[np.random.default_rng(2).random(scores.shape) < 0.1] = np.nan
    assert find_change_runs(scores) == [40]


def test_runs_without_scores_are_skipped():
    scores = draw_pass_fail_scores([0.9] * 5 + [0.5] * 5)
    scores[[0, 5, 9]] = np.nan
    assert find_change_runs(scores) == [6]


@pytest.mark.parametrize("easy_count", [100, 10])
def test_removing_hard_cases_is_not_a_change(easy_count):
    scores = np.full((2, 201), np.nan)
    scores[0, :200], scores[1, :easy_count], scores[1, 200] = np.arange(200) < easy_count, 1, 1
    assert find_change_runs(scores) == []


def test_replacing_the_suite_is_not_a_change():
    scores = np.full((12, 200), np.nan)
    scores[:6, :100], scores[6:, 100:] = draw_pass_fail_scores([0.9] * 6), draw_pass_fail_scores([0.6] * 3 + [0.2] * 3)
    assert find_change_runs(scores) == [9]


def test_single_run_and_constant_runs_have_no_change_point():
    assert find_change_runs(draw_pass_fail_scores([0.9])) == find_change_runs(np.full((5, 20), 0.1)) == []


@pytest.mark.parametrize("has_new_cases", [False, True])
def test_type_i_error_is_controlled_over_30_constant_runs(has_new_cases):
    studies = [draw_pass_fail_scores([0.8] * 30, 10, seed) for seed in range(100)]
    assert np.mean([bool(find_change_runs(scores, has_new_cases=has_new_cases)) for scores in studies]) <= 0.05


def test_cases_of_one_cluster_are_permuted_together():
    studies = [np.repeat(draw_pass_fail_scores([0.7] * 8, 10, seed), 10, axis=1) for seed in range(20)]
    assert sum(bool(find_change_runs(scores, cluster_size=10)) for scores in studies) <= 2
    assert find_change_runs(studies[0])


@pytest.mark.parametrize(
    ("rates", "expected"), [(np.linspace(0.9, 0.6, 12), True), (np.repeat([0.9, 0.6], 6), False)], ids=["slide", "step"]
)
def test_linear_trend_is_distinguished_from_step(rates, expected):
    series = build_series(draw_pass_fail_scores(rates, 300))
    assert is_linear_trend(series, find_boundaries(series)) is expected
