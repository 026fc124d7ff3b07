import numpy as np
import pytest
from scipy import stats

from evalreport.stats.repeat_variance import (
    build_repeats_power_function,
    compute_fixed_cases_interval,
    estimate_repeat_variance,
)

UNIT_SCALE = (0, 1)
Z = stats.norm.ppf(0.975)


def draw_two_runs(rng, rates, repeats):
    return [(rng.random((len(rates), repeats)) < rates[:, None]) * 1.0 for _ in range(2)]


def compute_paired_interval(systems, weights, clusters, level=0.95):
    return compute_fixed_cases_interval(
        estimate_repeat_variance(systems, weights, clusters, UNIT_SCALE), UNIT_SCALE, level, paired=True
    )


def test_fixed_cases_interval_matches_closed_form():
    baseline, candidate = draw_two_runs(np.random.default_rng(1), np.linspace(0.5, 1, 60), 5)
    variance = (baseline.var(axis=1, ddof=1) + candidate.var(axis=1, ddof=1)).sum() / 5 / 60**2
    k, difference = Z**2 / 300, candidate.mean() - baseline.mean()
    half_width = k / 2 + np.sqrt(Z**2 * variance + k**2 / 4)
    result = compute_paired_interval([baseline, candidate], None, None)
    assert result[:3] == pytest.approx((difference, difference - half_width, difference + half_width))
    boundary_result = compute_paired_interval([baseline, candidate], None, None, 1 - result.p_value)
    assert min(abs(boundary_result.low), abs(boundary_result.high)) == pytest.approx(0, abs=1e-9)


def test_duplicate_cases_in_a_cluster_do_not_change_interval():
    systems = draw_two_runs(np.random.default_rng(2), np.full(20, 0.7), 4)
    duplicated = compute_paired_interval(
        [np.repeat(responses, 3, axis=0) for responses in systems], None, np.arange(60) // 3
    )
    assert duplicated[:5] == pytest.approx(compute_paired_interval(systems, None, None)[:5])


def test_case_with_one_response_gets_maximum_variance():
    complete = np.ones((30, 3))
    incomplete = complete.copy()
    incomplete[:10, 1:] = np.nan
    assert estimate_repeat_variance([complete], None, None, UNIT_SCALE).variance == 0
    assert estimate_repeat_variance([incomplete], None, None, UNIT_SCALE).variance == pytest.approx(10 * 0.25 / 30**2)


def test_repeats_power_function_matches_simulation():
    rng, rates = np.random.default_rng(3), np.repeat([0.5, 1.0], [6, 54])
    pilot = estimate_repeat_variance(draw_two_runs(rng, rates, 200), None, None, UNIT_SCALE)._replace(mean=0)
    power = np.mean(
        [compute_paired_interval(draw_two_runs(rng, rates, 10), None, None).low >= -0.03 for _ in range(1000)]
    )
    assert build_repeats_power_function(pilot, 200, 0.95)(10, -0.03) == pytest.approx(power, abs=0.04)
