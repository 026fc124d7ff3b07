"""Sequential testing under a budget of cases."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, make_ids, write_csv

import evalreport
from benchmarks import false_ships, stopping
from evalreport import InputError

CASES = pd.DataFrame({"id": make_ids(600), "topic": np.arange(600) // 150, "doc": np.arange(600) // 7})
CASES["critical"] = np.arange(600) % 60 == 0
DIFFERENCE = {"metric": "score", "difference_at_least": -0.03}
CRITICAL = {"metric": "score", "every_case": True, "where": {"critical": True}}


def get_sampling_order(**options):
    return evalreport.next_cases([], [], size=600, **{"cases": CASES, "budget": "all", **options})


def make_run(case_ids, failing=()):
    return pd.DataFrame({"id": case_ids, "score": [int(case not in failing) for case in case_ids]})


def decide_with_budget(before, after, rules=(DIFFERENCE,), **options):
    return evalreport.decide(before, after, rules=list(rules), **{"cases": CASES, "budget": 400, **options})


def compute_look_level(information_fraction):
    return 1 - 2 * stats.norm.sf(2.51 * information_fraction**-0.15)


def make_labelled_run(seed):
    rng, gold = np.random.default_rng(seed), np.arange(300) % 2
    return {
        "id": make_ids(300),
        "gold": gold,
        "label": gold ^ (rng.random(300) < 0.2),
        "wait": rng.lognormal(size=300),
    }


@pytest.mark.parametrize(
    ("metric", "rule"),
    [
        ({"column": "label", "better": "higher"}, {"difference_at_least": -0.1}),
        ({"column": "label", "better": "higher"}, {"at_least": 0.45}),
        ({"column": "label", "truth": "gold", "statistic": "f1"}, {"difference_at_least": -0.1}),
        ({"column": "label", "truth": "gold", "statistic": "kappa"}, {"at_least": 0.5}),
        ({"column": "label", "truth": "gold", "statistic": "corrected", "better": "higher"}, {"at_least": 0.45}),
        ({"column": "wait", "scale": "unbounded", "better": "lower"}, {"ratio_at_most": 1.2}),
        ({"column": "wait", "statistic": "median", "better": "lower"}, {"difference_at_most": 0}),
        ({"column": "wait", "statistic": "p90", "better": "lower"}, {"at_most": 4.5}),
    ],
)
def test_budget_applies_look_level_to_every_statistic(metric, rule):
    study = {"metrics": {"it": metric}, "rules": [{"metric": "it", **rule}]}
    budgeted, strict = (
        evalreport.decide(make_labelled_run(1), make_labelled_run(2), **study, **design).decision.rules[0]
        for design in ({"budget": 900}, {"level": compute_look_level(1 / 3)})
    )
    assert (budgeted.low, budgeted.high) == pytest.approx((strict.low, strict.high), abs=2e-3)
    progress = budgeted.progress
    assert (progress.cases, progress.most, progress.looks[-1].low) == (300, 900, budgeted.low)
    assert budgeted.outcome == "inconclusive"
    assert 0 < progress.chance_to_pass + progress.chance_to_fail <= 1


def test_budget_widens_custom_statistic_interval():
    values, options = np.random.default_rng(1).normal(size=100), {"statistic": np.std, "resamples": 200}
    unbudgeted, budgeted = (evalreport.score(values, **options, budget=max_cases).score() for max_cases in (None, 1000))
    assert (budgeted.high - budgeted.low) / (unbudgeted.high - unbudgeted.low) == pytest.approx(
        2.51 * 10**0.15 / 1.96, rel=1e-3
    )


@pytest.mark.parametrize(("worse", "flagged"), [(9, False), (14, True)])
def test_significance_is_adjusted_for_interim_looks(worse, flagged):
    row = evalreport.compare([1] * 100, [0] * worse + [1] * (100 - worse), budget=1000).difference()
    assert (row.significant, row.high < 0) == (flagged, flagged)


def test_sampling_order_depends_only_on_seed_and_ids():
    ordered_ids = get_sampling_order()
    assert sorted(ordered_ids) == make_ids(600)
    assert ordered_ids == get_sampling_order(cases=CASES[::-1]) != get_sampling_order(seed=1)
    assert get_sampling_order(cases=CASES[:-1]) == [case for case in ordered_ids if case != "c0599"]
    assert stats.chisquare(CASES.set_index("id").topic[ordered_ids[:200]].value_counts()).pvalue > 0.01


def test_next_cases_resumes_after_runs_and_stops_at_budget():
    ordered_ids = get_sampling_order()

    def get_next_ids(before, candidate_ids):
        return evalreport.next_cases(make_run(before), make_run(candidate_ids), cases=CASES, budget=400, size=3)

    assert get_next_ids(ordered_ids, ordered_ids[:50]) == ordered_ids[50:53]
    assert get_next_ids(ordered_ids[:50], ordered_ids[:20] + ordered_ids[21:50]) == [
        ordered_ids[20],
        *ordered_ids[50:52],
    ]
    assert (get_next_ids(ordered_ids[:399], ordered_ids), get_next_ids(ordered_ids[:400], ordered_ids)) == (
        ordered_ids[399:400],
        [],
    )


def test_only_complete_prefix_of_sampling_order_counts():
    """The easy cases finished first, and the one that is still running is not missing."""
    ordered_ids = get_sampling_order()
    results = decide_with_budget(make_run(ordered_ids), make_run(ordered_ids[:40] + ordered_ids[41:]), by="topic")
    [rule] = results.decision.rules
    assert (rule.outcome, rule.n, rule.missing, results.cases, results.budget.waiting) == (
        "inconclusive",
        40,
        0,
        40,
        559,
    )
    assert sum(row.n for row in results.differences if row.slice) == 40
    assert "this rule has 40 of its 400 cases" in rule.next_step
    assert decide_with_budget(make_run(ordered_ids), make_run(ordered_ids[1:])).decision.verdict == "inconclusive"


def test_cases_beyond_budget_do_not_affect_verdict():
    ordered_ids = get_sampling_order()
    results = decide_with_budget(
        make_run(ordered_ids, ordered_ids[:400:10]), make_run(ordered_ids, ordered_ids[5:400:10] + ordered_ids[400:])
    )
    [rule] = results.decision.rules
    assert (rule.n, rule.estimate, rule.outcome) == (400, 0, "inconclusive")
    assert "is spent" in rule.next_step
    with pytest.raises(InputError, match="over the budget of 400"):
        decide_with_budget(make_run(ordered_ids), make_run(ordered_ids), cases=None)


def test_filtered_rule_has_its_proportion_of_budget():
    ordered_ids, topics = get_sampling_order(), CASES.set_index("id").topic
    [rule] = decide_with_budget(
        make_run(ordered_ids[:100]), make_run(ordered_ids[:100]), [{**DIFFERENCE, "where": {"topic": 1}}]
    ).decision.rules
    case_count, max_cases = (int((topics[ordered_ids[:size]] == 1).sum()) for size in (100, 400))
    assert (rule.progress.cases, rule.progress.most) == (case_count, max_cases)
    squared = (2.51 * (case_count / max_cases) ** -0.15) ** 2
    assert rule.low == pytest.approx(-squared / (case_count + squared), abs=1e-4)


def test_budget_samples_and_counts_complete_clusters():
    first = evalreport.next_cases([], [], cases=CASES[:595], cluster="doc", budget=400, size=10)
    assert CASES.set_index("id").doc[first].value_counts().tolist() == [7, 7]
    results = decide_with_budget(make_run(first), make_run(first[:13]), cases=CASES[:595], cluster="doc")
    assert (results.budget.cases, results.budget.most) == (7, 399)


def test_every_case_rule_passes_only_after_all_its_cases_ran():
    ordered_ids, critical = get_sampling_order(), CASES.id[CASES.critical].tolist()
    rules, late = [DIFFERENCE, CRITICAL], [case for case in ordered_ids[350:] if case in critical]
    assert sorted(get_sampling_order(rules=rules)[:10]) == critical
    for case_ids, failing, verdict in (([], [], "inconclusive"), (late, [], "ship"), (late, late[-1:], "do_not_ship")):
        assert (
            decide_with_budget(
                make_run(ordered_ids), make_run(ordered_ids[:350] + case_ids, failing), rules
            ).decision.verdict
            == verdict
        )
    unfiltered_rules = [{"metric": "score", "every_case": True}]
    assert (
        decide_with_budget(
            make_run(ordered_ids[:350]), make_run(ordered_ids[:350]), unfiltered_rules, cases=None
        ).decision.verdict
        == "inconclusive"
    )
    assert (
        evalreport.next_cases(make_run(ordered_ids[:400]), cases=CASES, budget=400, rules=unfiltered_rules)
        == ordered_ids[400:450]
    )


def test_batch_directories_work_from_empty_start(cli):
    CASES.to_csv("cases.csv", index=False)
    Path("study.yml").write_text("runs: {baseline: old, candidate: new}\ncases: cases.csv\nbudget: 400\nlimit: -0.03")
    exit_codes = []
    for batch in range(3):
        case_ids = cli("next study.yml --size 100").stdout.split()
        for name in ("old", "new"):
            write_csv(f"{name}/{batch}.csv", id=case_ids, score=[1] * 100)
        exit_codes.append(cli("decide study.yml").exit_code)
    assert exit_codes == [3, 3, 0]
    assert "300 of a budget of 400" in cli("decide study.yml").normalized_output


def test_plan_reports_expected_and_maximum_sample_size():
    [plan] = evalreport.plan(limit=-0.03, discordance=0.1, budget=1400).plans
    ships, _, cases = stopping.summarize_outcomes(
        map(stopping.run_until_stopped, stopping.draw_differences(0.1, 0, 300))
    )
    assert ships >= 0.85
    assert (plan.budget_chance, plan.expected_cases) == pytest.approx((ships, cases), rel=0.06)
    assert f"{plan.expected_cases} cases on average and 1,400 at most" in plan.summary
    assert 0.8 <= evalreport.plan(limit=-0.03, discordance=0.1).plans[0].budget_chance <= 0.9


@pytest.mark.parametrize("truth", [-0.085, 0.05])
def test_large_effect_stops_early(truth):
    assert (
        stopping.summarize_outcomes(map(stopping.run_until_stopped, stopping.draw_differences(0.1, truth, 200)))[2]
        <= 350
    )


def test_continuous_monitoring_controls_false_ship_rate():
    assert 0.015 < stopping.compute_exact_false_ship_rate(400, -0.03) <= 0.03
    assert stopping.simulate_false_ship_rate(false_ships.draw_cluster_collapses, (1, 0.1), 400, 2, studies=200) <= 0.04


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("next run.csv --budget 50", "--cases"),
        ("next run.csv --budget 50 --cases cases.csv --size 0", "--size"),
        ("score run.csv --budget 0", "budget is 0"),
        ("score run.csv --budget all", "--cases"),
        ("score run.csv --budget 50 --fixed-cases", "drop one"),
        ("score run.csv --budget 50 --method percentile", "--method"),
        ("score run.csv --budget 50 --cases cases.csv --cluster doc", "must be a column of --cases"),
    ],
)
def test_invalid_budget_options_are_rejected(cli, command, part):
    write_csv("run.csv", id=make_ids(20), doc=np.arange(20) // 2, score=[1] * 20)
    write_csv("cases.csv", id=make_ids(100))
    cli(command).assert_input_error(part)


@pytest.mark.parametrize(("failing", "code"), [("0", 0), ("01", 1)])
def test_documented_shell_loop_stops_early(working_directory, failing, code):
    page = (ROOT / "docs" / "budgets.md").read_text(encoding="utf-8")
    study, loop = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("yaml", "sh"))
    Path("gate.yml").write_text(study)
    write_csv("suite.csv", id=make_ids(2000))
    Path("run-cases").write_text(
        f"#!/bin/sh\n[ $1 = baseline ] && failing=0 || failing={failing}\nwhile read id; do\n"
        "case $id in *[$failing]) score=0;; *) score=1;; esac\n"
        'echo "{\\"id\\": \\"$id\\", \\"score\\": $score}"\ndone\n'
    )
    Path("run-cases").chmod(0o755)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["sh", "-c", loop], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (code, "")
    assert len(Path("after.jsonl").read_text().splitlines()) <= 400


HEAVY = pd.DataFrame({"id": make_ids(3000), "rare": np.arange(3000) < 8, "w": np.where(np.arange(3000) < 8, 30, 1)})
HEAVY["doc"] = np.maximum(np.arange(3000), 299)


@pytest.mark.parametrize("design", [{"weight": "w"}, {"balance": "rare"}, {"cluster": "doc"}])
def test_unsampled_heavy_cases_withhold_pass(design):
    heavy = set(make_ids(300 if "cluster" in design else 8))
    for seed in range(12):
        study = {"cases": HEAVY, "budget": 1400, "seed": seed, **design}
        case_ids = evalreport.next_cases([], [], size=400, **study)
        [rule] = decide_with_budget(make_run(case_ids), make_run(case_ids, heavy), **study).decision.rules
        assert rule.outcome != "pass"
        assert (rule.cause == "unsampled_weight") == heavy.isdisjoint(case_ids)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_unsampled_heavy_cases_withhold_fail(better):
    heavy, every_tenth = set(make_ids(8)), set(make_ids(3000)[9::10])

    def evaluate_rule(case_ids, regressed_ids, **study):
        runs = make_run(case_ids, heavy), make_run(case_ids, regressed_ids)
        rules = [DIFFERENCE] if better == "higher" else [{"metric": "score", "difference_at_most": 0.03}]
        return decide_with_budget(
            *runs[:: 1 if better == "higher" else -1], rules, better=better, **study
        ).decision.rules[0]

    study = {"cases": HEAVY.assign(w=np.where(HEAVY.rare, 60, 1)), "budget": "all", "weight": "w", "seed": 0}
    case_ids = get_sampling_order(**study)
    assert heavy.isdisjoint(case_ids)
    early = evaluate_rule(case_ids, every_tenth, **study)
    assert (early.outcome, early.cause) == ("inconclusive", "unsampled_weight")
    assert "misses the limit" in early.reason
    assert abs(evaluate_rule(make_ids(3000), every_tenth, **study).estimate) == pytest.approx(
        (8 * 60 - 300) / (2992 + 8 * 60)
    )
    assert evaluate_rule(case_ids, set(make_ids(3000)[::2]), **study).outcome == "fail"


@pytest.mark.parametrize("design", [{"weight": "w"}, {"balance": "topic"}, {"cluster": "doc"}])
def test_mildly_uneven_weights_allow_early_stopping(design):
    rng = np.random.default_rng(0)
    cases = {"id": make_ids(3000), "w": rng.uniform(1, 3, 3000), "topic": rng.choice(3, 3000, p=[0.5, 0.3, 0.2])}
    study = {"cases": cases | {"doc": rng.integers(2000, size=3000)}, "budget": 1400, **design}
    case_ids = evalreport.next_cases([], [], size=700, **study)
    assert decide_with_budget(make_run(case_ids), make_run(case_ids), **study).decision.verdict == "ship"
