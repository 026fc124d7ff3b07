"""Statistics other than the mean, and leaderboards, tested end to end."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from statsmodels.stats.multitest import multipletests
from support import make_ids, round_interval, write_csv

import evalreport
from evalreport.bootstrap import bootstrap_statistic

SKLEARN_METRICS = {
    "accuracy": sk.accuracy_score,
    "precision": lambda *args, **kwargs: sk.precision_score(*args, labels=["spam"], average="macro", **kwargs),
    "recall": lambda *args, **kwargs: sk.recall_score(*args, labels=["spam"], average="macro", **kwargs),
    "f1": lambda *args, **kwargs: sk.f1_score(*args, labels=["spam"], average="macro", **kwargs),
    "macro_f1": lambda *args, **kwargs: sk.f1_score(*args, average="macro", **kwargs),
    "kappa": sk.cohen_kappa_score,
}


def make_classifier_run(copy_probability, seed, case_count=150):
    case_rng, rng, labels = np.random.default_rng(0), np.random.default_rng(seed), ["ham", "spam", "other"]
    frame = pd.DataFrame(
        {
            "id": make_ids(case_count),
            "gold": case_rng.choice(labels, case_count),
            "w": case_rng.integers(1, 4, case_count),
        }
    )
    frame = frame.assign(half=np.arange(case_count) % 2, doc=np.arange(case_count) // 3)
    return frame.assign(
        label=np.where(rng.random(case_count) < copy_probability, frame.gold, rng.choice(labels, case_count))
    )


@pytest.mark.parametrize("statistic", SKLEARN_METRICS)
@pytest.mark.parametrize("design", [{}, {"cluster": "doc", "weight": "w"}, {"method": "percentile", "resamples": 100}])
def test_classification_statistics_match_scikit_learn(statistic, design):
    frames = make_classifier_run(0.5, 1), make_classifier_run(0.9, 2)
    results = evalreport.compare(
        *frames, metric="label", truth="gold", statistic=statistic, positive="spam", by="half", limit=-0.03, **design
    )

    def compute_expected(frame):
        return SKLEARN_METRICS[statistic](
            frame.gold, frame.label, sample_weight=frame.w if "weight" in design else None
        )

    assert results.score("candidate").estimate == pytest.approx(compute_expected(frames[1]))
    assert results.score("baseline", half=1).estimate == pytest.approx(compute_expected(frames[0][1::2]))
    row = results.difference()
    assert row.estimate == pytest.approx(compute_expected(frames[1]) - compute_expected(frames[0]))
    assert 0 < row.low < row.estimate < row.high
    assert results.decision.verdict == "ship"


def test_confusion_matrix_matches_scikit_learn_and_is_reported():
    frame = make_classifier_run(0.7, 1)
    results = evalreport.score(frame, metric="label", truth="gold", statistic="kappa")
    assert results.confusions[0].counts == sk.confusion_matrix(frame.gold, frame.label).tolist()
    assert "| True label ↓ Answer → | ham | other | spam |" in results.text(".md")


def test_labels_are_normalized_and_empty_truth_is_excluded(working_directory):
    table = write_csv(
        "run.csv", id=make_ids(5), answer=["TRUE", "no", "1.0", "", "yes"], gold=["yes", "False", "0", "1", ""]
    )
    row = evalreport.score(table, metric="answer", truth="gold").score()
    assert (row.total, row.n, row.missing) == (2, 3, 1)


def test_kappa_difference_has_no_interval_with_single_true_label():
    frames = [
        make_classifier_run(0.5, seed).assign(gold="ham", label=["ham", other] * 75) for seed, other in enumerate("xy")
    ]
    row = evalreport.compare(*frames, metric="label", truth="gold", statistic="kappa", cluster="doc").difference()
    assert (round_interval(row), "one true label" in row.note) == ((0, None, None), True)


def test_f1_requires_positive_label(cli):
    make_classifier_run(0.7, 1).to_csv("run.csv")
    cli("score run.csv --metric label --truth gold --statistic f1").assert_input_error("--positive")


@pytest.mark.parametrize("statistic", SKLEARN_METRICS)
def test_missing_predictions_make_verdict_inconclusive(statistic):
    baseline = make_classifier_run(1, 1, 600)
    candidate = baseline.assign(label=baseline.label.mask(baseline.index % 25 == 0))
    options = {"metric": "label", "truth": "gold", "statistic": statistic, "positive": "spam", "limit": -0.04}
    assert evalreport.decide(baseline, candidate, **options).decision.verdict == "inconclusive"
    assert evalreport.decide(baseline, baseline, **options).decision.verdict == "ship"


@pytest.mark.parametrize(("statistic", "combine"), [("pass@2", any), ("pass^3", all)])
def test_pass_at_k_averages_over_all_attempt_subsets(statistic, combine):
    attempts = np.random.default_rng(3).integers(0, 2, (30, 5)).tolist()
    k = int(statistic[-1])
    row = evalreport.score(dict(zip(make_ids(31), [*attempts, [1]], strict=True)), statistic=statistic).score()
    assert row.estimate == pytest.approx(
        np.mean([combine(subset) for case in attempts for subset in combinations(case, k)])
    )
    assert (row.n, row.missing) == (30, 1)


def test_custom_statistic_works_in_slices_rules_and_reports():
    rng = np.random.default_rng(5)
    frames = [
        pd.DataFrame(
            {
                "id": make_ids(90),
                "wait": rng.normal(5, standard_deviation, 90),
                "doc": np.arange(90) // 3,
                "half": np.arange(90) // 45,
            }
        )
        for standard_deviation in (2, 1)
    ]
    results = evalreport.decide(
        *frames, metric="wait", statistic=np.std, cluster="doc", by="half", limit=0, better="lower"
    )
    expected = bootstrap_statistic(np.std, frames[0].wait, frames[1].wait, clusters=frames[0].doc)
    assert round_interval(results.difference(), 9) == round_interval(expected, 9)
    assert results.score("baseline", half=0).estimate == pytest.approx(np.std(frames[0].wait[:45].to_numpy()))
    assert results.decision.verdict == "ship"
    assert "std of wait" in results.text(".html")


def test_custom_statistic_with_constant_resamples_is_inconclusive():
    assert evalreport.decide([1] * 50, [1] * 50, statistic=np.mean, limit=-0.03).decision.verdict == "inconclusive"


def test_corrected_mean_removes_judge_bias():
    rng = np.random.default_rng(6)
    human = rng.random(2000) < 0.6
    frame = pd.DataFrame(
        {
            "id": make_ids(2000),
            "judge": human | (rng.random(2000) < 0.3),
            "human": np.where(rng.random(2000) < 0.15, human, np.nan),
        }
    )
    results = evalreport.score(
        frame,
        metrics={
            "judge": {},
            "human": {},
            "corrected": {"column": "judge", "truth": "human", "statistic": "corrected"},
            "kappa": {"column": "judge", "truth": "human", "statistic": "kappa"},
        },
    )
    raw, labelled, corrected, kappa = results.scores
    assert corrected.low < human.mean() < corrected.high < raw.low
    assert corrected.high - corrected.low < labelled.high - labelled.low
    assert (corrected.n, corrected.missing, kappa.n, kappa.missing) == (2000, 0, labelled.n, 0)


def make_leaderboard(rates, case_count=200, seed=7):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: (rng.random(case_count) < rate).astype(int) for name, rate in rates.items()})


def test_leaderboard_compares_all_pairs_with_holm_correction():
    results = evalreport.compare(make_leaderboard({"weak": 0.3, "good": 0.8, "close": 0.79, "middle": 0.55}), wide=True)
    estimates = {row.system: row.estimate for row in results.scores}
    assert len(results.differences) == 6
    for row in results.differences:
        assert row.estimate == pytest.approx(estimates[row.candidate] - estimates[row.baseline])
    assert [row.p_adjusted for row in results.differences] == pytest.approx(
        multipletests([row.p_value for row in results.differences], method="holm")[1]
    )
    assert {rank.system: (rank.best, rank.worst) for rank in results.ranks} == {
        "good": (1, 2),
        "close": (1, 2),
        "middle": (3, 3),
        "weak": (4, 4),
    }
    assert "5 of 6 pairs are told apart" in results.chart(kind="ties").description


def test_leaderboard_with_baseline_compares_each_system_to_baseline():
    results = evalreport.compare(make_leaderboard({"a": 0.3, "b": 0.6, "c": 0.8}), wide=True, baseline="b")
    assert [(row.baseline, row.candidate, row.estimate > 0) for row in results.differences] == [
        ("b", "a", False),
        ("b", "c", True),
    ]


def test_leaderboard_ranks_ascending_when_lower_is_better():
    results = evalreport.compare(make_leaderboard({"a": 0.3, "b": 0.1, "c": 0.6}), wide=True, metric="error_rate")
    assert [rank.system for rank in results.ranks] == ["b", "a", "c"]


def test_leaderboard_pair_uses_cases_scored_by_both():
    frame = make_leaderboard({"a": 0.5, "b": 0.5, "c": 0.5}).astype(float)
    frame.loc[:49, "c"] = np.nan
    assert [(row.n, row.missing) for row in evalreport.compare(frame, wide=True).differences] == [
        (200, 0),
        (150, 50),
        (150, 50),
    ]


def test_leaderboard_controls_familywise_error_rate():
    frames = (make_leaderboard({str(index): 0.7 for index in range(10)}, 100, seed) for seed in range(60))
    false_positive_count = sum(
        any(row.significant for row in evalreport.compare(frame, wide=True).differences) for frame in frames
    )
    assert false_positive_count <= 5
