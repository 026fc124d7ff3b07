"""A verdict on these cases only, from repeats."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import write_run

import evalreport
from benchmarks import false_ships

Z = stats.norm.ppf(0.975)


def make_table(grid, column="score"):
    cases, repeats = np.indices(grid.shape).reshape(2, -1)
    return pd.DataFrame({"id": cases, "trial": repeats, column: grid.ravel()})


def make_flaky_run(repeats):
    """Return sixty cases, of which six pass half the time."""
    grid = np.ones((60, repeats))
    grid[:6, ::2] = 0
    return make_table(grid)


def test_fixed_cases_ships_on_repeats_and_outputs_state_scope():
    assert evalreport.decide(make_flaky_run(10), make_flaky_run(10), limit=-0.03).decision.verdict == "inconclusive"
    results = evalreport.decide(make_flaky_run(10), make_flaky_run(10), limit=-0.03, fixed_cases=True)
    variance, k = 2 * 6 * (0.25 * 10 / 9) / 10 / 60**2, Z**2 / 600
    assert results.difference().low == pytest.approx(-k / 2 - np.sqrt(Z**2 * variance + k**2 / 4))
    assert results.decision.verdict == "ship"
    for text in (repr(results), results.text(".md"), results.text(".md", memo=True), results.text(".html")):
        text = " ".join(text.split())
        assert "these 60 cases only" in text and "95% intervals: from the noise between repeats." in text
        assert not any(
            sampling_phrase in text for sampling_phrase in ("score interval", "on fewer cases", "Twice the cases")
        )


def test_recommendation_and_plan_count_repeats():
    [rule] = evalreport.decide(make_flaky_run(2), make_flaky_run(2), limit=-0.03, fixed_cases=True).decision.rules
    [plan] = evalreport.plan(make_flaky_run(2), make_flaky_run(2), limit=-0.03, fixed_cases=True).plans
    assert (plan.unit, plan.pilot_size, plan.size_needed, plan.budget) == ("repeat", 2, rule.repeats_needed, None)
    assert f"{rule.repeats_needed} repeats of each case" in rule.next_step


def test_safe_bound_allows_for_unobserved_collapses():
    grid = np.full((20, 2), 0.8)
    [rule] = evalreport.decide(make_table(grid), make_table(grid + 0.01), limit=-0.03, fixed_cases=True).decision.rules
    assert (rule.low > 0, rule.outcome) == (True, "inconclusive")
    assert rule.safe_bound == pytest.approx(0.01 - Z**2 / 40)


def test_quantile_pools_all_responses():
    latencies = np.random.default_rng(1).lognormal(size=(30, 5))
    fixed = evalreport.score(make_table(latencies, "latency"), statistic="p95", fixed_cases=True).score()
    pooled = evalreport.score(latencies.ravel(), statistic="p95").score()
    assert (fixed.estimate, fixed.low, fixed.high) == pytest.approx((pooled.estimate, pooled.low, pooled.high))


def test_ratio_interval_covers_true_ratio():
    rng, costs, covered_count = np.random.default_rng(2), np.linspace(1, 3, 30)[:, None], 0
    rules = [{"metric": "cost", "ratio_at_most": 1.1}]
    for _ in range(40):
        runs = [make_table(costs * factor * rng.uniform(0.7, 1.3, (30, 4)), "cost") for factor in (1, 1.1)]
        [rule] = evalreport.decide(*runs, rules=rules, fixed_cases=True, scale="unbounded").decision.rules
        covered_count += 1 < rule.low <= 1.1 <= rule.high < 1.3
    assert covered_count >= 35


def test_single_repeat_is_rejected(cli):
    cli("score", write_run("run.csv", [1] * 60), "--fixed-cases").assert_input_error("at least twice")
    cli("plan --limit -0.03 --discordance 0.1 --fixed-cases").assert_input_error("pilot runs")


@pytest.mark.parametrize("cell", [(60, 5, 0.1, "few", -0.03), (200, 2, 0.5, "all", -0.1), (20, 10, 0, "all", -0.03)])
def test_false_ship_rate_is_controlled(cell):
    assert false_ships.simulate_fixed_cases(*cell, studies=800, seed=1)[0] <= 0.035


@pytest.mark.parametrize("cached", [True, False])
def test_identical_repeats_produce_cache_note(cached):
    grid = np.tile(np.arange(40)[:, None] % 2, 5)
    grid[0, 0] = not cached
    results = evalreport.compare(make_table(grid), make_table(grid), fixed_cases=True)
    assert any("came from a cache" in note for note in results.notes) == cached
