"""A rule on a mean without a scale passes only if a bound that allows for a skewed tail clears its limit."""

import numpy as np
import pytest
from scipy import optimize, stats
from support import make_ids

import evalreport
from benchmarks import skewed_costs
from benchmarks.skewed_costs import Population
from benchmarks.trial import Trial


def evaluate_rule(baseline, candidate, rule, **options):
    runs = [{"id": make_ids(len(costs)), "cost": costs} for costs in (baseline, candidate)]
    metrics = {"cost": {"scale": "unbounded"}}
    return evalreport.decide(*runs, metrics=metrics, rules=[{"metric": "cost", **rule}], **options).decision.rules[0]


def draw_costs(case_count, candidate_mean=1.0, sigma=1.0):
    return Population(sigma, sigma, 0.8).draw_costs((case_count,), candidate_mean, np.random.default_rng(3))


@pytest.mark.parametrize(
    ("kind", "size", "design"),
    [
        ("difference_at_most", 50, "single"),
        ("difference_at_most", 200, "single"),
        ("ratio_at_most", 200, "single"),
        ("at_most", 200, "single"),
        ("difference_at_most", 50, "clusters"),
        ("at_most", 20, "fixed"),
        ("difference_at_most", 200, "budget"),
        ("ratio_at_most", 200, "budget"),
        ("at_most", 200, "budget"),
    ],
)
def test_false_ship_rate_is_controlled(kind, size, design):
    study_count = 60 if design == "budget" else 200
    rate, unadjusted_rate = skewed_costs.simulate_pass_rates(
        Population(0.5, 1.5, 0.5), kind, size, study_count, 1, design
    )
    assert rate <= 0.035 < unadjusted_rate


def test_equal_costs_with_little_skew_pass_on_200_cases():
    population = Population(0.3, 0.3, 0.5)
    rate, _ = skewed_costs.simulate_pass_rates(population, "difference_at_most", 200, 100, 1, candidate_mean=1)
    assert rate >= 0.95


def test_safe_bound_solves_halls_equation_with_a_pseudo_observation():
    baseline, candidate = draw_costs(2000)
    differences = candidate - baseline
    residuals = (differences - differences.mean()) / 2000
    residuals = np.append(residuals, 1.5 * residuals.max())
    skew = (residuals**3).sum() / 3 / (residuals**2).sum() ** 1.5
    critical = stats.t.ppf(0.975, 1999)
    root = optimize.brentq(lambda t: t + skew * t**2 + skew**2 * t**3 / 3 + skew / 2 + critical, -50, 0)
    expected = differences.mean() + residuals[-1] - root * np.sqrt((residuals**2).sum())
    assert skew > 0
    rule = evaluate_rule(baseline, candidate, {"difference_at_most": 1})
    assert rule.safe_bound == pytest.approx(expected, rel=2e-3)


def test_lower_bound_mirrors_upper_bound():
    baseline, candidate = draw_costs(300)
    trial = Trial(300, scale="unbounded")

    def compute_bound(kind, *systems):
        return trial.build_evaluation(kind, 1, systems).pass_bound

    upper_difference = compute_bound("difference_at_most", baseline, candidate)
    assert compute_bound("difference_at_least", candidate, baseline) == pytest.approx(-upper_difference)
    upper_ratio = compute_bound("ratio_at_most", baseline, candidate)
    assert compute_bound("ratio_at_least", candidate, baseline) == pytest.approx(1 / upper_ratio)


@pytest.mark.parametrize("rule", [{"difference_at_most": 0.5}, {"ratio_at_most": 1.5}, {"at_most": 4.0}])
def test_withheld_pass_gives_reason_and_sufficient_size(rule):
    baseline, candidate = draw_costs(50)
    result = evaluate_rule(baseline, candidate, rule)
    assert (result.outcome, result.cause) == ("inconclusive", "unseen_outliers")
    assert "50 cases are too few to rule out rare, extreme values, which could make it" in result.reason
    copy_count = -(-result.cases_needed // 50)
    assert evaluate_rule(np.tile(baseline, copy_count), np.tile(candidate, copy_count), rule).outcome == "pass"


def test_much_cheaper_candidate_passes_on_50_cases():
    assert evaluate_rule(*draw_costs(50, 0.5, sigma=0.5), {"ratio_at_most": 1.1}).outcome == "pass"


def test_chance_to_pass_allows_for_the_bound_narrowing():
    rule = evaluate_rule(*draw_costs(40), {"difference_at_most": 0.6}, budget=2000)
    assert rule.outcome == "inconclusive"
    assert rule.progress.chance_to_pass > 0.9
