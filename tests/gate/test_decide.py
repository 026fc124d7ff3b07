"""Release verdicts and the conditions that withhold them."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import make_ids, write_csv, write_run

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.estimation.estimand import Estimand
from evalreport.gate.decision import judge_rule
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.study.model import Rule

SHIP, DO_NOT_SHIP, BAD_INPUT, INCONCLUSIVE = 0, 1, 2, 3


def decide(cli, before, after, options="--limit -0.03", column="score"):
    return cli("decide", write_run("baseline.csv", before, column), write_run("new.csv", after, column), options)


def evaluate_rule(before, after, options=None, **rule):
    metrics = {"score": (options or {}).pop("spec", {})}
    return evalreport.decide(
        before, after, metrics=metrics, rules=[{"metric": "score", **rule}], **options or {}
    ).decision.rules[0]


@pytest.mark.parametrize("method", ["score", "percentile"])
@pytest.mark.parametrize(("n", "code"), [(20, INCONCLUSIVE), (124, INCONCLUSIVE), (125, SHIP)])
def test_identical_runs_need_125_cases(cli, method, n, code):
    result = decide(cli, [1] * n, [1] * n, f"--limit -0.03 --method {method}")
    assert result.exit_code == code
    assert ("about 125 cases" in result.normalized_output) == (code == INCONCLUSIVE)


def test_rising_hallucination_rate_does_not_ship(cli):
    result = decide(cli, [0] * 200, [1] * 30 + [0] * 170, column="hallucinated")
    result.assert_input_error("Which way is hallucinated better?", "--better lower", "better: lower")
    options = "--limit -0.03 --better lower"
    assert decide(cli, [0] * 200, [1] * 30 + [0] * 170, options, "hallucinated").exit_code == DO_NOT_SHIP
    assert decide(cli, [1] * 30 + [0] * 170, [0] * 200, options, "hallucinated").exit_code == SHIP


def test_rule_bounding_only_favourable_side_is_rejected():
    with pytest.raises(evalreport.InputError, match=r"guards only the good side.*Write difference_at_most"):
        evaluate_rule([0] * 300, [1] * 45 + [0] * 255, {"spec": {"better": "lower"}}, difference_at_least=-0.03)


def test_decide_requires_explicit_baseline(cli):
    write_run("tuned.csv", [0] * 50 + [1] * 150)
    write_run("vanilla.csv", [1] * 200)
    cli("decide tuned.csv vanilla.csv --limit -0.03").assert_input_error("never goes by position", "--baseline")
    assert cli("decide tuned.csv vanilla.csv --limit -0.03 --baseline vanilla").exit_code == DO_NOT_SHIP
    Path("study.yml").write_text("runs: [tuned.csv, vanilla.csv]\nrules: [{metric: score, difference_at_least: -0.03}]")
    cli("decide study.yml").assert_input_error("never goes by position")


def test_scores_missing_in_both_runs_are_inconclusive(cli):
    scores = [1] * 160 + [""] * 40
    result = decide(cli, scores, scores)
    assert result.exit_code == INCONCLUSIVE
    assert "160 of 200 scored" in result.normalized_output


def test_baseline_errors_cannot_hide_regressions(cli):
    before, after = [""] * 9 + [1] * 191, [1] * 9 + [0] * 6 + [1] * 185
    result = decide(cli, before, after, "--limit -0.03 --missing fail --json")
    [rule] = result.json["decision"]["rules"]
    assert rule["low"] > -0.03
    assert (result.exit_code, rule["outcome"]) == (INCONCLUSIVE, "inconclusive")
    assert "least favourable" in rule["reason"]


@pytest.mark.parametrize("missing", ["check", "fail", "skip"])
def test_incomplete_candidate_does_not_ship(cli, missing):
    assert decide(cli, [1] * 200, [1] * 150, f"--limit -0.03 --missing {missing}").exit_code in (
        DO_NOT_SHIP,
        INCONCLUSIVE,
    )


def test_missing_policy_changes_estimate_and_verdict(cli):
    before, after = [1] * 200, [1] * 195 + [""] * 5
    results_by_policy = {
        policy: decide(cli, before, after, f"--limit -0.03 --missing {policy} --json")
        for policy in ("check", "fail", "skip")
    }
    assert [result.exit_code for result in results_by_policy.values()] == [INCONCLUSIVE, INCONCLUSIVE, SHIP]
    scores = [result.json["scores"][1] for result in results_by_policy.values()]
    assert [(row["estimate"], row["n"], row["missing"]) for row in scores] == [
        (1, 195, 5),
        (0.975, 200, 5),
        (1, 195, 5),
    ]


def test_pass_under_worst_case_imputation_ships(cli):
    assert decide(cli, [1] * 1000, [1] * 998 + [""] * 2).exit_code == SHIP


def test_missing_repeat_counts_against_candidate(working_directory):
    before = {case: [1, 1, 1] for case in make_ids(200)}
    after = {case: [1, 1] if index < 24 else [1, 1, 1] for index, case in enumerate(make_ids(200))}
    assert evaluate_rule(before, after, difference_at_least=-0.03).outcome == "inconclusive"
    assert evaluate_rule(before, after, {"missing": "skip"}, difference_at_least=-0.03).outcome == "pass"


def test_case_without_attributes_is_included_in_every_rule(working_directory):
    cases = write_csv("cases.csv", id=make_ids(4))
    runs = [write_run(name, [1, 1, 1], critical=[True, False, False]) for name in ("a.csv", "b.csv")]
    assert evaluate_rule(*runs, {"cases": cases}, every_case=True, where={"critical": True}).cases == ["c0003"]


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ({"at_least": 0.8}, "pass"),
        ({"at_least": 0.9}, "inconclusive"),
        ({"at_least": 0.95}, "fail"),
        ({"at_most": 0.95}, "pass"),
        ({"at_most": 0.8}, "fail"),
        ({"difference_at_least": 0.02}, "pass"),
        ({"difference_at_least": 0.2}, "fail"),
        ({"difference_at_most": 0.2}, "pass"),
        ({"difference_at_most": 0.1}, "inconclusive"),
        ({"difference_at_most": 0}, "fail"),
        ({"every_case": True}, "fail"),
    ],
)
def test_each_rule_kind_gives_expected_outcome(rule, outcome):
    options = {"spec": {"better": "neither"}} if any("most" in kind for kind in rule) else {}
    assert evaluate_rule([1] * 160 + [0] * 40, [1] * 180 + [0] * 20, options, **rule).outcome == outcome


def test_limit_is_inclusive():
    latency = list(range(1, 101))
    options = {"spec": {"statistic": "median", "better": "lower"}}
    high = evaluate_rule(latency, latency, dict(options), at_most=99).high
    assert evaluate_rule(latency, latency, dict(options), at_most=high).outcome == "pass"
    assert evaluate_rule(latency, latency, dict(options), at_most=high - 0.001).outcome == "inconclusive"


def test_p95_needs_72_cases_and_imputes_missing_values_as_slow():
    def evaluate_p95(latency):
        return evaluate_rule(latency, latency, {"spec": {"statistic": "p95"}}, at_most=1000)

    assert (
        evaluate_p95(list(range(71))).outcome,
        evaluate_p95(list(range(71))).high,
        evaluate_p95(list(range(71))).cases_needed,
    ) == (
        "inconclusive",
        None,
        72,
    )
    assert evaluate_p95(list(range(72))).outcome == "pass"
    assert evaluate_p95([*range(99), None]).outcome == "inconclusive"
    assert evaluate_p95([*range(999), None]).outcome == "pass"


def test_unbounded_mean_with_missing_value_cannot_pass():
    cost = [*np.linspace(1, 2, 99), None]
    result = evaluate_rule(cost, cost, {"spec": {"scale": "unbounded"}}, at_most=50)
    assert (result.outcome, "could hold any value" in result.reason) == ("inconclusive", True)


def test_every_case_fails_on_missing_case_or_failed_repeat():
    after = {"a": [1, 1], "b": [1, 0], "c": [1, None], "d": [1, 1]}
    result = evaluate_rule(dict.fromkeys("abcde", 1), after, {"missing": "skip"}, every_case=True)
    assert (result.outcome, result.cases) == ("fail", ["b", "c", "e"])
    assert evaluate_rule([1], [1], every_case=True).outcome == "pass"
    assert evaluate_rule([0, 0], [0, 1], {"spec": {"better": "lower"}}, every_case=True).cases == ["1"]


def test_low_grade_withholds_pass():
    result = evaluate_rule([0] * 15, [1] * 15, difference_at_least=0)
    assert (result.outcome, "graded Low" in result.reason, "5 more cases" in result.next_step) == (
        "inconclusive",
        True,
        True,
    )
    assert evaluate_rule([0] * 15, [1] * 15, {"min_grade": "low"}, difference_at_least=0).outcome == "pass"


def test_estimate_beyond_limit_recommends_improving_candidate():
    result = evaluate_rule([1] * 100, [1] * 95 + [0] * 5, difference_at_least=-0.03)
    assert (result.outcome, result.cases_needed) == ("inconclusive", None)
    assert "Improve the candidate" in result.next_step


@pytest.mark.parametrize(
    ("values", "column", "options", "parts"),
    [
        ([1, 0], "score", "", ["no rule"]),
        ([1, 0], "score", "--limit -3", ["off the scale"]),
        ([10, 20], "verbosity", "--limit -1", ["--better", "needs its scale"]),
        ([10, 20], "score", "--limit -1", ["needs its scale", "unbounded"]),
    ],
)
def test_gate_rejects_unresolved_settings(cli, values, column, options, parts):
    decide(cli, values, values, options, column).assert_input_error(*parts)


def test_limit_requires_one_metric_and_one_candidate(cli):
    runs = [write_run(f"{name}.csv", [1, 0], passed=[0, 1]) for name in ("baseline", "b", "c")]
    cli("decide", *runs[:2], "--limit -0.03").assert_input_error("--metric score", "--metric passed")
    cli("decide", *runs, "--limit -0.03 --metric score").assert_input_error("--candidate")
    assert cli("decide", *runs, "--limit -0.03 --metric score --candidate c").exit_code == INCONCLUSIVE


def test_rule_that_selects_no_case_is_rejected(cli):
    write_run("run.csv", [1, 1], a=["x", "y"], b=["p", "q"])
    Path("study.yml").write_text("runs: [run.csv]\nrules: [{metric: score, where: {a: x, b: q}, every_case: true}]")
    cli("decide study.yml").assert_input_error("selects no case")


def test_limit_option_preserves_other_study_rules(cli):
    for name in ("baseline.csv", "new.csv"):
        write_run(name, [1] * 200, valid=[0] + [1] * 199)
    Path("study.yml").write_text(
        "runs: [baseline.csv, new.csv]\nrules:\n"
        "- {metric: valid, every_case: true}\n- {metric: score, difference_at_least: 0}"
    )
    rules = cli("decide study.yml --metric score --limit -0.1 --json").json["decision"]["rules"]
    assert [(rule["limit"], rule["outcome"]) for rule in rules] == [(None, "fail"), (-0.1, "pass")]


def test_exact_false_ship_rate_is_at_most_3_percent(monkeypatch):
    """Every outcome of n pairs is weighted by its probability, with the true difference on the limit."""
    # The advice on more cases is slow, and comes after the outcome.
    monkeypatch.setattr("evalreport.gate.decision.add_next_step", lambda result, *_: result)
    # Any mix of better, unchanged and worse cases is a selection from these.
    study = build_study([[0] * 300 + [1] * 600, [1] * 600 + [0] * 300], {}, ordered=True)
    analysis = analyze_study(study, "compare")
    rule, metric = Rule(metric="score", difference_at_least=-0.03), analysis.metrics["score"]

    @cache
    def is_pass(better, worse, n):
        items = np.r_[:better, 300 : 300 + n - better - worse, 600 : 600 + worse]
        evaluation = RuleEvaluation(
            analysis.study,
            analysis.dataset,
            analysis.attributes,
            analysis.estimator,
            rule,
            Estimand(metric, (0, 1), items, {}),
        )
        return judge_rule(evaluation, analysis.methods).outcome == "pass"

    worst = 0
    for n in range(10, 301):
        # More better cases never hurt, so each count of worse ones has a threshold.
        thresholds, better = [], 0
        for worse in range(min(n // 2, int(stats.binom.ppf(1 - 1e-7, n, 0.215))) + 1):
            while better + worse <= n and not is_pass(better, worse, n):
                better += 1
            thresholds.append(better)
        worse = np.arange(len(thresholds))
        for discordance in (0.03, 0.04, 0.05, 0.075, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.4):
            down, up = (discordance + 0.03) / 2, (discordance - 0.03) / 2
            probabilities = stats.binom.pmf(worse, n, down) * stats.binom.sf(
                np.array(thresholds) - 1, n - worse, up / (1 - down)
            )
            worst = max(worst, probabilities.sum())
    assert 0.02 < worst <= 0.03


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n=st.integers(100, 260),
    changed=st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(0, 20)),
    limit=st.sampled_from([-0.03, -0.05, -0.1]),
    losses=st.lists(
        st.tuples(st.integers(0, 44), st.sampled_from(["baseline", "candidate", "both"]), st.booleans()),
        min_size=1,
        max_size=12,
    ),
)
def test_removing_answers_never_produces_ship(n, changed, limit, losses):
    worse, better, both_wrong = changed
    pairs = [(1, 0)] * worse + [(0, 1)] * better + [(0, 0)] * both_wrong
    pairs += [(1, 1)] * (n - len(pairs))
    runs = {
        name: dict(zip(make_ids(n), column, strict=True))
        for name, column in zip(("baseline", "candidate"), zip(*pairs, strict=True), strict=True)
    }
    rules = [{"metric": "score", "difference_at_least": limit}, {"metric": "score", "at_least": 0.8}]

    def get_verdict():
        return evalreport.decide(*runs.values(), cases={"id": make_ids(n)}, rules=rules).decision.verdict

    complete_verdict = get_verdict()
    for index, side, delete in losses:
        for run in runs.values() if side == "both" else [runs[side]]:
            run[make_ids(n)[index]] = None
            if delete:
                del run[make_ids(n)[index]]
    assert complete_verdict == "ship" or get_verdict() != "ship"
