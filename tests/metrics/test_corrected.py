"""Corrected scores on synthetic judges, whose true scores are known."""

import numpy as np
import pandas as pd
import pytest

import evalreport
from evalreport.utils.errors import InputError

OPTIONS = {"metric": "judge", "truth": "human", "statistic": "corrected", "better": "higher"}
CASE_COUNT = 2000
IDS = np.array([f"case-{index:04}" for index in range(CASE_COUNT)])


def draw_scores(seed, break_rate=0.1, error_rate=0.1):
    """Return the judge's and the true scores, as arrays of runs by cases, and the generator."""
    rng = np.random.default_rng(seed)
    baseline = rng.random(CASE_COUNT) < 0.8
    human = np.array([baseline, baseline & (rng.random(CASE_COUNT) >= break_rate)])
    return (human ^ (rng.random(human.shape) < error_rate)).astype(float), human.astype(float), rng


def make_runs(judge, human, is_labelled, **columns):
    labels = np.where(is_labelled, human, np.nan)
    return [pd.DataFrame({"id": IDS, "judge": judge[run], "human": labels[run], **columns}) for run in range(2)]


def get_rule_result(runs, limit, **options):
    return evalreport.decide(*runs, limit=limit, **OPTIONS, **options).decision.rules[0]


def test_score_matches_poststratification_formula():
    judge, human, rng = draw_scores(0)
    run, _ = make_runs(judge, human, rng.random(CASE_COUNT) < np.where(judge[0], 0.1, 0.4))
    strata = run.groupby("judge").human.agg(["size", "count", "mean", "var"])
    shares = strata["size"] / CASE_COUNT
    estimate = shares @ strata["mean"]
    variance = shares**2 @ (strata["var"] / strata["count"]) + shares @ (strata["mean"] - estimate) ** 2 / CASE_COUNT
    unseen_margin = 1.96**2 * max((shares**2 / strata["count"]).sum(), (shares / (strata["count"] + 1.96**2)).max())
    row = evalreport.score(run, **OPTIONS).score()
    assert row.estimate == pytest.approx(estimate)
    assert row.standard_error == pytest.approx(np.sqrt(variance), rel=0.01)
    assert row.high - estimate == pytest.approx(np.sqrt(1.96**2 * variance + unseen_margin**2), rel=0.01)


@pytest.mark.parametrize("run", [0, 1])
@pytest.mark.parametrize("is_graded", [False, True])
def test_labels_only_on_judge_failures_never_ship(run, is_graded):
    judge, human, rng = draw_scores(1)
    if is_graded:
        judge = 0.5 * judge + 0.5 * rng.random(judge.shape)
    result = get_rule_result(make_runs(judge, human, judge[run] < 0.5), -0.03)
    assert result.outcome == "inconclusive"
    assert result.low < (human[1] - human[0]).mean() < result.high
    assert "next --labels" in result.next_step


def test_small_unlabelled_stratum_withholds_pass():
    _, human, rng = draw_scores(2, break_rate=0)
    judge = human.copy()
    judge[1, :3] = 1 - judge[0, :3]
    is_labelled = (rng.random(CASE_COUNT) < 0.3) & (np.arange(CASE_COUNT) >= 3)
    runs = make_runs(judge, human, is_labelled)
    result = get_rule_result(runs, -0.05)
    assert (result.outcome, result.cause) == ("inconclusive", "unlabelled_strata")
    is_labelled |= np.isin(IDS, evalreport.next_cases(*runs, labels=2, **OPTIONS))
    assert get_rule_result(make_runs(judge, human, is_labelled), -0.05).outcome == "pass"


@pytest.mark.parametrize("judge_runs", [[0], [1], [0, 1]])
def test_labels_chosen_by_either_judge_are_unbiased(judge_runs):
    errors = []
    for seed in range(8):
        judge, human, rng = draw_scores(seed)
        is_labelled = rng.random((len(judge_runs), CASE_COUNT)) < np.where(judge[judge_runs], 0.1, 0.7)
        results = evalreport.compare(*make_runs(judge, human, is_labelled), **OPTIONS)
        estimates = [row.estimate for row in (*results.scores, results.difference())]
        errors.append(estimates - np.array([*human.mean(axis=1), (human[1] - human[0]).mean()]))
    assert np.abs(np.mean(errors, axis=0)).max() < 0.02


def test_fully_labelled_estimate_is_weighted_human_mean():
    judge, human, rng = draw_scores(3)
    weights = rng.choice([1, 5], CASE_COUNT)
    row = evalreport.compare(*make_runs(judge, human, True, weight=weights), weight="weight", **OPTIONS).difference()
    assert row.estimate == pytest.approx(np.average(human[1] - human[0], weights=weights))
    assert row.high < 0 and row.p_value < 1e-6


def test_duplicates_in_clusters_or_repeats_do_not_narrow_interval():
    judge, human, rng = draw_scores(4)
    run, _ = make_runs(judge, human, rng.random(CASE_COUNT) < 0.2)
    expected = evalreport.score(run, **OPTIONS).score()
    repeated = pd.concat([run.assign(trial=trial) for trial in range(3)])
    clustered = repeated.assign(document=repeated.id, id=repeated.id + repeated.trial.astype(str)).drop(columns="trial")
    for frame, option in ((repeated, {"repeat": "trial"}), (clustered, {"cluster": "document"})):
        row = evalreport.score(frame, **option, **OPTIONS).score()
        assert (row.estimate, row.low, row.high) == pytest.approx(
            (expected.estimate, expected.low, expected.high), abs=1e-3
        )


def test_labels_on_only_failed_repeats_never_pass():
    judge, human, _ = draw_scores(5, break_rate=0)
    runs = make_runs(judge, human, judge == 0)
    frame = pd.concat([run.assign(trial=trial) for trial, run in enumerate(runs)])
    row = evalreport.score(frame, repeat="trial", **OPTIONS).score()
    assert row.low < 0.2 and "could hold anything" in row.note


def test_labels_in_cases_file_give_no_difference():
    judge, human, _ = draw_scores(6)
    runs = [run.drop(columns="human") for run in make_runs(judge, human, True)]
    result = get_rule_result(runs, -0.03, cases=pd.DataFrame({"id": IDS, "human": human[0]}))
    assert (result.outcome, result.estimate) == ("inconclusive", None)
    assert "each run's own" in result.next_step


def test_percentile_bootstrap_is_close_to_default_interval():
    judge, human, rng = draw_scores(7)
    run, _ = make_runs(judge, human, rng.random(CASE_COUNT) < 0.3)
    expected = evalreport.score(run, **OPTIONS).score()
    row = evalreport.score(run, method="percentile", resamples=500, **OPTIONS).score()
    assert (row.low, row.high) == pytest.approx((expected.low, expected.high), abs=0.006)


def test_next_labels_oversamples_changed_cases_and_skips_labelled_ones():
    judge, human, _ = draw_scores(8)
    runs = make_runs(judge, human, False)
    ids = evalreport.next_cases(*runs, labels=400, **OPTIONS)
    assert evalreport.next_cases(*runs, labels=100, **OPTIONS) == ids[:100]
    assert evalreport.next_cases(*runs, labels=400, seed=1, **OPTIONS) != ids
    is_labelled, is_changed = np.isin(IDS, ids), judge[0] != judge[1]
    assert is_labelled[is_changed].mean() / is_labelled[~is_changed].mean() == pytest.approx(2.5, rel=0.05)
    remaining_ids = evalreport.next_cases(*make_runs(judge, human, is_labelled), labels=CASE_COUNT, **OPTIONS)
    assert sorted(ids + remaining_ids) == IDS.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labels": 0}, "from 1"), ({"labels": 5, "size": 5}, "only one"), ({"labels": 5, "statistic": "kappa"}, "none")],
)
def test_next_labels_rejects_invalid_options(options, message):
    judge, human, _ = draw_scores(9)
    with pytest.raises(InputError, match=message):
        evalreport.next_cases(*make_runs(judge, human, True), **OPTIONS | options)


def test_advice_and_plan_count_labels():
    judge, human, _ = draw_scores(10, break_rate=0)
    ids = evalreport.next_cases(*make_runs(judge, human, False), labels=CASE_COUNT, **OPTIONS)
    runs = make_runs(judge, human, np.isin(IDS, ids[:60]))
    result = get_rule_result(runs, -0.03)
    assert result.outcome == "inconclusive" and result.cases_needed is None
    assert f"{result.labels_needed} labels in all, up from 60" in result.next_step
    [plan] = evalreport.plan(*runs, limit=-0.03, **OPTIONS).plans
    assert (plan.unit, plan.pilot_size, plan.size_needed, plan.budget) == ("label", 60, result.labels_needed, None)
    assert get_rule_result(make_runs(judge, human, np.isin(IDS, ids[: plan.size_needed])), -0.03).outcome == "pass"


def test_rule_without_labels_is_inconclusive():
    judge, human, _ = draw_scores(11)
    result = get_rule_result(make_runs(judge, human, False), -0.03)
    assert (result.outcome, result.estimate) == ("inconclusive", None)
    assert "next --labels" in result.next_step


def test_next_command_prints_ids_to_label(cli):
    judge, human, _ = draw_scores(12)
    run, _ = make_runs(judge, human, False)
    run.to_csv("run.csv", index=False)
    result = cli("next run.csv --labels 5 --metric judge --truth human --statistic corrected")
    assert result.stdout.split() == evalreport.next_cases(run, labels=5, **OPTIONS)
