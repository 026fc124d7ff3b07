"""Runs with different cases on purpose: `paired: false`."""

import re

import numpy as np
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

import evalreport
from benchmarks.unpaired import DESIGNS, measure_design
from evalreport import InputError
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import create_zip_archive, make_bundle


def make_run(prefix, pass_count, fail_count, missing_count=0):
    scores = [1] * pass_count + [0] * fail_count + [None] * missing_count
    return [
        {"id": f"{prefix}{index}", "user": f"{prefix}{index // 10}", "topic": "xy"[index % 2], "score": score}
        for index, score in enumerate(scores)
    ]


def decide_unpaired(baseline, candidate, **options):
    return evalreport.decide(baseline, candidate, paired=False, metric="score", **options).decision


# Examples from Newcombe (1998), table II, method 10.
@pytest.mark.parametrize(
    ("baseline", "candidate", "expected"),
    [((48, 32), (56, 14), (0.0524, 0.3339)), ((3, 7), (9, 1), (0.1705, 0.8090)), ((0, 20), (0, 10), (-0.1611, 0.2775))],
)
@pytest.mark.parametrize("candidate_prefix", ["a", "b"])
def test_interval_is_newcombes_whether_or_not_ids_coincide(baseline, candidate, expected, candidate_prefix):
    runs = make_run("a", *baseline), make_run(candidate_prefix, *candidate)
    [rule] = decide_unpaired(*runs, limit=-0.03, ignore="user").rules
    assert (rule.low, rule.high) == pytest.approx(expected, abs=1e-4)
    assert (rule.n, rule.better, rule.worse) == (sum(baseline) + sum(candidate), None, None)


def test_interval_agrees_with_statsmodels():
    difference = evalreport.compare([1] * 190 + [0] * 10, [1] * 41 + [0] * 9, paired=False).difference()
    expected = confint_proportions_2indep(41, 50, 190, 200, method="newcomb")
    assert (difference.low, difference.high) == pytest.approx(expected)


def test_unpaired_is_offered_and_never_assumed():
    with pytest.raises(InputError, match=r"no id in common.*paired=False"):
        evalreport.compare(make_run("a", 5, 5), make_run("b", 5, 5))


@pytest.mark.parametrize(("baseline_missing", "candidate_missing"), [(40, 0), (0, 40)])
def test_missing_answers_count_at_their_worst(baseline_missing, candidate_missing):
    runs = make_run("a", 500, 500, baseline_missing), make_run("b", 520, 480, candidate_missing)
    assert decide_unpaired(*runs, limit=-0.03, missing="skip").verdict == "ship"
    assert decide_unpaired(*runs, limit=-0.03).rules[0].cause == "missing_answers"


def test_repeated_users_are_clusters():
    runs = make_run("a", 500, 500), make_run("b", 520, 480)
    assert decide_unpaired(*runs, limit=-0.03, cluster="none").verdict == "ship"
    assert decide_unpaired(*runs, limit=-0.03, cluster="user").verdict == "inconclusive"


def test_safe_bound_combines_both_runs():
    rng = np.random.default_rng(0)
    runs = [[row | {"score": rng.normal(0.9, 0.01)} for row in make_run(prefix, 100, 0)] for prefix in ("a", "b")]
    [rule] = decide_unpaired(*runs, limit=-0.03, cluster="user", scale=(0, 1)).rules
    assert rule.safe_bound <= rule.low
    assert rule.safe_bound < -0.2
    assert rule.outcome == "inconclusive"


def test_weights_repeats_and_quantiles_use_each_runs_own_cases():
    runs = [
        [
            {"id": index, "trial": trial, "w": 1 + index % 3, "latency": 1.0 + index * 7 % 11 + trial}
            for index in range(case_count)
            for trial in (1, 2)
        ]
        for case_count in (60, 45)
    ]
    for options in ({"weight": "w"}, {"statistic": "median"}):
        before, after = (evalreport.score(run, metric="latency", **options).score().estimate for run in runs)
        results = evalreport.compare(*runs, paired=False, metric="latency", **options)
        assert results.difference().estimate == pytest.approx(after - before)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"budget": 100}, "budget"),
        ({"fixed_cases": True}, "fixed_cases"),
        ({"trend": True}, "trend"),
        ({"method": "percentile"}, "percentile"),
        ({"statistic": "kappa", "truth": "topic"}, "kappa"),
        ({"rules": [{"metric": "score", "no_regressions": True}]}, "no_regressions"),
        ({"rules": [{"metric": "score", "ratio_at_least": 0.9}]}, "ratio"),
    ],
)
def test_features_that_need_pairs_are_refused(options, name):
    with pytest.raises(InputError, match=f"{name}.*paired=False"):
        decide_unpaired(make_run("a", 50, 50), make_run("b", 50, 50), limit=-0.03, **options)


def test_plan_is_refused():
    with pytest.raises(InputError, match=r"plan.*paired=False"):
        evalreport.plan(make_run("a", 50, 50), make_run("b", 50, 50), limit=-0.03, paired=False)


@pytest.mark.parametrize("candidate_prefix", ["a", "b"])
def test_outputs_have_no_changed_cases_and_bundle_verifies(cli, tmp_path, candidate_prefix):
    paths = [tmp_path / "old.csv", tmp_path / "new.csv"]
    for path, run in zip(paths, (make_run("a", 300, 200, 3), make_run(candidate_prefix, 260, 140)), strict=True):
        lines = [",".join("" if cell is None else str(cell) for cell in row.values()) for row in run]
        path.write_text("\n".join(["id,user,topic,score", *lines]))
    options = {"paired": False, "limit": -0.03, "by": "topic", "cluster": "user"}
    results = evalreport.decide(*paths, **options)
    exit_code, stdout, stderr = cli("compare", *paths, "--unpaired --by topic")
    assert exit_code == 0, stderr
    for text in (stdout, results.text(".md"), results.text(".html"), results.text(".md", memo=True)):
        assert "unpaired" in text
        assert not re.search(r"\d (better|worse)\b|got worse|case by case|both scored|\| Worse|>Worse<", text)
    for build_view in (results.size_table, results.explorer, results.case_list):
        with pytest.raises(InputError, match="paired=False"):
            build_view()

    files, _ = make_bundle(analyze_study(build_study(paths, options, ordered=True), "report"))
    (tmp_path / "bundle.zip").write_bytes(create_zip_archive(files))
    exit_code, stdout, stderr = cli("verify", tmp_path / "bundle.zip")
    assert exit_code == 0, stdout + stderr


@pytest.mark.parametrize("shared_judge_count", [0, 300])
def test_changed_judge_blocks_the_verdict(shared_judge_count):
    runs = [
        [row | {"judge_model": judge} for row in make_run(judge, pass_count, 1000 - pass_count)]
        for judge, pass_count in (("strict", 500), ("lenient", 600))
    ]
    for row in runs[1][::3][:shared_judge_count]:
        row["judge_model"] = "strict"
    with pytest.raises(InputError, match="judge_model"):
        decide_unpaired(*runs, limit=-0.03, cluster="none")


def test_false_ships_are_rare_with_repeated_users():
    ship_rate, coverage = measure_design(DESIGNS[-1], study_count=60)
    assert ship_rate <= 0.05
    assert coverage >= 0.9


def test_placeholder_scores_are_compared_as_proportions_of_each_run():
    baseline, candidate = make_run("a", 140, 60), make_run("b", 1500, 500)
    for run in (baseline, candidate):
        for index, row in enumerate(run):
            row["route"] = "fallback" if index >= len(run) - 50 else "primary"
    with pytest.raises(InputError, match="Did the rows fail in which route"):
        decide_unpaired(baseline, candidate, limit=-0.03, cluster="none")
