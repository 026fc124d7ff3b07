"""A rule passes only if the safe bound, which allows for unobserved collapses, clears its limit."""

import numpy as np
import pytest
from support import make_ids, write_csv

import evalreport
from benchmarks import differences, false_ships


def evaluate_rule(*runs, **options):
    return evalreport.decide(*runs, **options).decision.rules[0]


def make_clustered_runs(count, size=20, flips=10):
    """As many cases get better as get worse, whatever their cluster."""
    cases = np.arange(count * size)
    return [
        {"id": make_ids(len(cases)), "doc": cases // size, "score": (cases % flips != index) * 1} for index in (0, 1)
    ]


def test_uniform_decrease_on_sixty_cases_fails():
    before = np.linspace(0.3, 0.9, 60)
    results = evalreport.decide(before, before - 0.05, limit=-0.03)
    assert (results.difference().significant, results.decision.verdict) == (True, "do_not_ship")


def test_reason_names_safe_bound_when_it_withholds_pass():
    before = np.linspace(0.3, 0.9, 50)
    rule = evaluate_rule(before, before + np.resize([0.01, -0.01], 50), limit=-0.03)
    assert (rule.outcome, rule.low > -0.01) == ("inconclusive", True)
    assert rule.safe_bound == pytest.approx(-(1.96**2) / (50 + 1.96**2), abs=1e-4)
    assert "50 cases cannot rule out that 3% of cases collapse; 125 could" in rule.reason
    assert f"Set budget: {rule.budget_needed}" in rule.next_step
    assert "fixed_cases" in rule.next_step


@pytest.mark.parametrize(("count", "outcome"), [(124, "inconclusive"), (125, "pass")])
def test_safe_bound_counts_clusters(count, outcome):
    assert evaluate_rule(*make_clustered_runs(count), limit=-0.03, cluster="doc").outcome == outcome


def test_recommendation_and_plan_count_clusters():
    rule = evaluate_rule(*make_clustered_runs(60), limit=-0.03, cluster="doc")
    [plan] = evalreport.plan(*make_clustered_runs(60), limit=-0.03, cluster="doc").plans
    assert (rule.clusters_needed, rule.cases_needed) == (plan.size_needed, plan.cases_needed) == (125, 2500)
    assert "125 clusters" in rule.next_step
    assert "125 clusters" in plan.summary
    assert "by or balance" in rule.next_step


@pytest.mark.parametrize(
    ("rule", "metric"),
    [
        ({"at_least": 0.85}, {}),
        ({"ratio_at_least": 0.9}, {}),
        ({"at_least": 0.5}, {"statistic": "p20"}),
    ],
)
def test_safe_bound_applies_to_every_rule_kind(rule, metric):
    runs = make_clustered_runs(30, 30)
    result = evaluate_rule(*runs, cluster="doc", metrics={"score": metric}, rules=[{"metric": "score", **rule}])
    assert (result.outcome, result.cause) == ("inconclusive", "unseen_collapses")


def test_safe_bound_applies_to_imputed_answers(cli):
    before = np.full(140, 0.5)
    after = before + np.resize([0.01, -0.01], 140)
    files = (
        write_csv("baseline.csv", id=make_ids(140), score=before),
        write_csv("new.csv", id=make_ids(139), score=after[:139]),
    )
    [rule] = cli("decide", *files, "--limit -0.03 --json").json["decision"]["rules"]
    assert (rule["safe_bound"] > -0.03, rule["cause"]) == (True, "missing_answers")


@pytest.mark.parametrize(
    ("draw", "count", "sizes", "setting"),
    [
        (false_ships.draw_graded_scores, 60, None, (0.02, 1, -0.03)),
        (false_ships.draw_graded_scores, 200, None, (0.1, 0.5, -0.03)),
        (false_ships.draw_pass_rates, 50, "lognormal", (0.6, 0.95)),
        (false_ships.draw_paired_flips, 150, "ten", (0.6, 0.3, -0.1)),
        (false_ships.draw_cluster_collapses, 20, "ten", (1, 0.1, -0.1)),
        (false_ships.draw_cluster_collapses, 400, "weighted", (0.1, 0.8, -0.03)),
    ],
)
def test_false_ship_rate_is_controlled(draw, count, sizes, setting):
    assert false_ships.simulate_design(draw, count, sizes, setting, studies=500, seed=1)[0] <= 0.04


@pytest.mark.parametrize("name", differences.DIFFERENCES)
def test_graded_difference_has_power_of_t_test(name):
    t_test_power, power, coverage, false_positive_rate = differences.measure_power(name, 50, studies=500)
    assert power >= max(0.7, t_test_power - 0.03)
    assert (coverage >= 0.92, false_positive_rate <= 0.07) == (True, True)
