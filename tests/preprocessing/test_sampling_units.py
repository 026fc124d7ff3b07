"""Sampling units: repeats, clusters, weights, models and evidence grades."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import make_ids, round_interval, write_csv, write_run

import evalreport
from evalreport.stats.grades import Evidence, compute_grade

METHODS = ["score", "percentile"]


def make_runs(case_count=40, seed=0):
    rng = np.random.default_rng(seed)
    shared = {
        "id": make_ids(case_count),
        "topic": rng.choice(["a", "b"], case_count),
        "truth": rng.integers(0, 2, case_count),
    }
    return [
        pd.DataFrame(
            {
                **shared,
                "ok": rng.integers(0, 2, case_count),
                "judged": rng.random(case_count),
                "latency": rng.lognormal(size=case_count),
            }
        )
        for _ in range(2)
    ]


def compute_intervals(frames, **options):
    metrics = {
        "ok": {},
        "judged": {},
        "latency": {},
        "median": {"column": "latency", "statistic": "median"},
        "f1": {"column": "ok", "statistic": "f1", "truth": "truth"},
    }
    results = evalreport.compare(*frames, metrics=metrics, by="topic", resamples=200, **options)
    return [(row.estimate, row.low, row.high, row.n) for row in (*results.scores, *results.differences)]


@pytest.mark.parametrize("method", METHODS)
def test_duplicate_repeats_singleton_clusters_and_equal_weights_preserve_intervals(method):
    expected = compute_intervals(make_runs(), method=method)
    repeated_runs = [pd.concat([frame.assign(repeat=index) for index in range(5)]) for frame in make_runs()]
    annotated_runs = [frame.assign(trial=1, doc=make_ids(40)[::-1], w=0.3) for frame in make_runs()]
    assert compute_intervals(repeated_runs, method=method) == expected
    assert compute_intervals(annotated_runs, method=method, cluster="doc", weight="w") == expected


def test_files_under_one_run_name_are_repeats(working_directory):
    write_run("1.csv", [1, 0, 1]), write_run("2.csv", [1, 1, 0])
    Path("study.yml").write_text("runs: {bot: [1.csv, 2.csv]}")
    row = evalreport.analyze("study.yml").score()
    assert (row.n, row.responses, row.standard_error) == (3, 6, pytest.approx(np.std([1, 0.5, 0.5], ddof=1) / 3**0.5))


def test_unshared_job_numbers_count_as_repeats(working_directory):
    row = evalreport.score(write_csv("run.csv", id=list("aabbcc"), trial=range(6), score=[1, 0, 1, 1, 0, 0])).score()
    assert (row.estimate, row.n, row.completeness) == (0.5, 3, 1)


def test_clustered_standard_error_matches_statsmodels(working_directory):
    groups = ["1111", "110", "11111", "00", "111", "101"]
    scores, docs = (
        [int(digit) for digit in "".join(groups)],
        [index for index, group in enumerate(groups) for _ in group],
    )
    results = evalreport.score(write_run("run.csv", scores, doc=docs), cluster="doc")
    fit = sm.OLS(scores, np.ones(20)).fit(cov_type="cluster", cov_kwds={"groups": np.array(docs)})
    assert round_interval(results.score(), 4) == (0.8, 0.4168, 0.9572)
    assert results.score().standard_error == pytest.approx(fit.bse[0])
    assert (results.grades[0].units, results.grades[0].prompts) == (6, 20)


def test_bootstrap_resamples_whole_weighted_clusters():
    frame = make_runs()[0].assign(doc=np.arange(40) // 4, w=np.arange(40) % 3 + 1)
    row = evalreport.score(frame, metric="judged", cluster="doc", weight="w", method="percentile").score()
    resample_indices = np.random.default_rng(2026).integers(0, 10, size=(2000, 10))
    totals, weights = (
        (column.to_numpy().reshape(10, 4).sum(axis=1))[resample_indices].sum(axis=1)
        for column in (frame.judged * frame.w, frame.w)
    )
    assert row.estimate == pytest.approx(np.average(frame.judged, weights=frame.w))
    assert (row.low, row.high) == pytest.approx(np.quantile(totals / weights, [0.025, 0.975]))


@pytest.mark.parametrize("method", METHODS)
def test_single_cluster_has_no_interval(cli, method):
    command = "score", write_run("run.csv", [1, 0, 1], doc=["x"] * 3), f"--cluster doc --method {method}"
    [row] = cli(*command, "--json").json["scores"]
    assert (row["low"], row["high"], row["standard_error"]) == (None, None, None)
    assert "no interval: only one cluster" in cli(*command).normalized_output


@pytest.mark.parametrize(
    ("column", "values", "expected_fragments"),
    [
        ("cluster", ["x", "y", "z"], ['case "a"', "one cluster"]),
        ("cluster", ["x", "x", ""], ["run.csv:4", "is empty"]),
        ("weight", [1, 1, -1], ["run.csv:4", '"-1"']),
        ("weight", [1, 1, ""], ["run.csv:4", "empty"]),
        ("weight", [1, 2, 1], ["one weight"]),
        ("weight", [0, 0, 0], ["above 0"]),
    ],
)
def test_score_rejects_invalid_clusters_and_weights(cli, column, values, expected_fragments):
    table = write_csv("run.csv", id=list("aab"), repeat=[1, 2, 1], score=[1, 0, 1], extra=values)
    cli("score", table, f"--{column} extra").assert_input_error(*expected_fragments)


def make_multi_model_run():
    rng = np.random.default_rng(2)
    rows = [(case, model, repeat) for case in make_ids(12) for model in ("m1", "m2") for repeat in (1, 2)]
    return pd.DataFrame(rows, columns=["id", "model", "repeat"]).assign(score=rng.integers(0, 2, 48))


def test_sampling_unit_is_case_and_model_pair():
    frame = make_multi_model_run()
    units = frame.groupby(["id", "model"]).score.mean()
    resampled = evalreport.score(frame, model="model", method="percentile")
    resample_indices = np.random.default_rng(2026).integers(0, 24, size=(500, 24))
    assert resampled.resamples == 500
    assert (resampled.score().low, resampled.score().high) == pytest.approx(
        np.quantile(units.to_numpy()[resample_indices].mean(axis=1), [0.025, 0.975])
    )
    by_case = evalreport.score(
        units.reset_index().rename(columns={"id": "prompt", "model": "m"}).assign(id=range(24)),
        cluster="prompt",
        metric="score",
    )
    results = evalreport.score(frame, model="model", by="model")
    assert round_interval(results.score(), 9) == round_interval(by_case.score(), 9)
    grade = results.grades[0]
    assert (grade.grade, grade.effective_n, grade.units, grade.prompts, grade.models) == ("high", 48, 24, 12, 2)
    assert results.score(model="m1").grade == "low"


def test_missing_responses_lower_grade():
    frame = make_multi_model_run()
    results = evalreport.score(frame[~((frame.model == "m2") & frame.id.isin(make_ids(2)))], model="model")
    assert (results.score().responses, results.score().expected_responses, results.grades[0].grade) == (44, 48, "low")
    assert "44 of 48 responses" in repr(results)
    assert results.grades[0].advice == "To reach Medium, rerun the missing responses."


def test_effective_size_matches_kish_formula():
    frame = make_multi_model_run().assign(w=lambda frame: 1 + 4 * (frame.id == "c0000"))
    assert evalreport.score(frame, model="model", weight="w").grades[0].effective_n == pytest.approx(
        frame.w.sum() ** 2 / (frame.w**2).sum()
    )


HIGH, MEDIUM, LOW = Evidence(40, 20, 10, 2, 1), Evidence(20, 10, 5, 2, 1), Evidence(10, 8, 5, 1, 1)


@pytest.mark.parametrize(
    ("evidence", "grade"),
    [
        (HIGH, "high"),
        (HIGH._replace(effective_size=39.9), "medium"),
        (HIGH._replace(units=19), "medium"),
        (HIGH._replace(prompts=9), "medium"),
        (HIGH._replace(models=1), "low"),
        (HIGH._replace(models=None), "high"),
        (MEDIUM, "medium"),
        (MEDIUM._replace(effective_size=19.9), "low"),
        (MEDIUM._replace(units=9), "low"),
        (MEDIUM._replace(prompts=4), "insufficient"),
        (MEDIUM._replace(models=1), "low"),
        (LOW, "low"),
        (LOW._replace(effective_size=9.9), "insufficient"),
        (LOW._replace(units=7), "insufficient"),
        (LOW._replace(prompts=4), "insufficient"),
        (MEDIUM._replace(completeness=0.95), "medium"),
        (MEDIUM._replace(completeness=0.949), "low"),
    ],
)
def test_grade_changes_at_each_threshold(evidence, grade):
    assert compute_grade(evidence) == grade


@pytest.mark.parametrize(("scored_count", "grade"), [(190, "high"), (189, "low"), (160, "low"), (159, "insufficient")])
def test_grade_changes_at_80_and_95_percent_completeness(scored_count, grade):
    [actual] = evalreport.score([1] * scored_count + [None] * (200 - scored_count)).grades
    assert (actual.grade, actual.completeness) == (grade, scored_count / 200)
    assert bool(actual.reasons) == (grade != "high")


def test_case_and_repeat_variance_components_are_recovered():
    rng = np.random.default_rng(4)
    scores = rng.normal(10, 2, (3000, 1)) + rng.normal(0, 3, (3000, 4))
    [actual] = evalreport.score(dict(zip(make_ids(3000), scores.tolist(), strict=True))).repeats
    assert (actual.case_noise, actual.repeat_noise) == pytest.approx((2, 3), rel=0.04)
    assert actual.narrowing_by_repeats == pytest.approx(1 - np.sqrt((4 + 9 / 8) / (4 + 9 / 4)), abs=0.01)
    assert [mean for _, mean, _ in actual.totals] == pytest.approx(scores.mean(axis=0))


def test_unstable_cases_are_listed():
    results = evalreport.score({"a": [1, 1], "b": [1, 0], "c": [0, 0]})
    assert (results.repeats[0].unstable, results.repeats[0].unstable_cases) == (1, ["b"])
    assert "twice the repeats" in results.text(".md")


def test_quantile_pools_repeats_without_averaging():
    latency = {case: [1 + index / 100] * 9 + [60] for index, case in enumerate(make_ids(100))}
    assert evalreport.score(latency, statistic="p95").score().estimate == 60
