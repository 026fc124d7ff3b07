"""Differences between consecutive runs."""

import tracemalloc
from math import hypot
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import round_interval, write_run

import evalreport
from benchmarks import trends


def make_week(passed, n=80, prefix="c"):
    return pd.DataFrame({"id": [f"{prefix}{index}" for index in range(n)], "score": [1] * passed + [0] * (n - passed)})


def test_runs_keep_argument_order(cli):
    files = [
        write_run(f"{name}.csv", [1] * passed + [0] * (60 - passed))
        for name, passed in (("z", 50), ("baseline", 30), ("a", 31))
    ]
    rows = cli("trend", *files, "--json").json["differences"]
    assert [(row["baseline"], row["candidate"], row["significant"]) for row in rows] == [
        ("z", "baseline", True),
        ("baseline", "a", False),
    ]
    Path("study.yml").write_text("trend: true\nruns: {2027-01-04: z.csv, 2027-01-11: a.csv}")
    assert "2027-01-11 0.517" in cli("compare study.yml").normalized_output


def test_numbered_and_dated_runs_are_sorted(cli):
    files = [write_run(f"weeks/run{index}.csv", [1] * 30) for index in (1, 10, 2)]
    assert cli("trend weeks --json").json["systems"] == ["run1", "run2", "run10"]
    cli("trend", *files).assert_input_error("wildcard's order")
    dates = ["2027-01-15", "2027-01-01", "2027-01-08"]
    assert evalreport.trend(
        pd.concat([make_week(40).assign(day=day) for day in dates]), system="day"
    ).systems == sorted(dates)


def test_runs_with_same_cases_are_paired():
    results = evalreport.trend(make_week(48), make_week(56))
    assert round_interval(results.difference(), 9) == round_interval(
        evalreport.compare(make_week(48), make_week(56)).difference(), 9
    )
    assert results.difference().standard_error == pytest.approx(hypot(*(row.standard_error for row in results.scores)))


def test_runs_with_different_cases_use_newcombe_interval():
    results = evalreport.trend(make_week(48), make_week(56, 70, "d"))
    row = results.difference()
    assert (row.low, row.high) == pytest.approx(sm.stats.confint_proportions_2indep(56, 70, 48, 80, method="newcomb"))
    assert (row.significant, row.paired, [score.missing for score in results.scores]) == (True, False, [0, 0])


def test_perfect_runs_have_nonzero_interval_width():
    assert round_interval(evalreport.trend(make_week(40, 40), make_week(40, 40, "d")).difference()) == (
        0,
        -0.088,
        0.088,
    )


def test_percentile_method_uses_combined_standard_error():
    row = evalreport.trend(make_week(48), make_week(56), method="percentile").difference()
    error = hypot(*(np.std(make_week(passed).score, ddof=1) / 80**0.5 for passed in (48, 56)))
    assert (row.standard_error, row.low, row.high) == pytest.approx(
        (error, 0.1 - 1.96 * error, 0.1 + 1.96 * error), abs=1e-5
    )
    assert row.significant is False


def make_run_with_models(*models):
    return pd.concat([make_week(40).assign(model=model) for model in models])


@pytest.mark.parametrize(
    ("before", "after", "options", "expected_note"),
    [
        (make_week(48), make_week(10, 15, "d"), {}, "graded Low"),
        (make_week(48), make_week(48).head(70), {}, "graded Low"),
        (make_week(48), make_week(48).assign(score=lambda frame: 50 + 40 * frame.score), {}, "different scales"),
        (
            make_run_with_models("a", "b"),
            make_run_with_models("a", "c"),
            {"model": "model"},
            "different sets of models",
        ),
        (
            make_week(48).assign(w=1),
            make_week(48).assign(w=np.arange(80) % 2 + 1),
            {"weight": "w"},
            "weigh their cases differently",
        ),
    ],
)
@pytest.mark.parametrize("method", ["score", "percentile"])
def test_incomparable_runs_have_difference_without_interval(before, after, options, expected_note, method):
    results = evalreport.trend(before, after, method=method, **options)
    row = results.difference()
    assert row.estimate == pytest.approx(results.scores[1].estimate - results.scores[0].estimate)
    assert (row.low, row.high, row.significant) == (None, None, None)
    assert expected_note in row.note
    assert expected_note in " ".join(repr(results).split())


def test_run_without_metric_has_no_difference():
    row = evalreport.trend(make_week(48), make_week(48).rename(columns={"score": "f1"})).difference("score")
    assert (row.estimate, row.low) == (None, None)
    assert "has no score for this metric" in row.note


def test_slices_have_separate_differences():
    frames = [frame.assign(half=np.arange(80) // 40) for frame in (make_week(40), make_week(70))]
    results = evalreport.trend(*frames, by="half")
    assert [results.difference(half=half).significant for half in (0, 1)] == [False, True]


@pytest.mark.parametrize("method", ["score", "percentile"])
@pytest.mark.parametrize("earlier", [1, 4])
def test_dropping_hard_cases_is_not_improvement(method, earlier):
    complete_run = make_week(100, 200)
    results = evalreport.trend(
        *[complete_run] * earlier, pd.concat([complete_run[:100], make_week(1, 1, "new")]), method=method
    )
    step = results.differences[-1]
    assert (step.estimate, step.n, step.significant) == (0, 100, False)
    assert results.shifts == []
    assert "100 cases that both runs scored, of 200 and 101" in " ".join(repr(results).split())


@pytest.mark.parametrize("options", [{}, {"metric": "score", "truth": "gold", "weight": "w", "by": "gold"}])
def test_peak_memory_is_linear_in_row_count(options):
    def measure_peak_memory(days):
        table = pd.DataFrame(trends.generate_runs(np.full(days, 0.8), True, np.random.default_rng(1), cases=40))
        table = table.assign(gold=table.id % 2, w=table.id % 3 + 1, score=table.score.mask(table.id % 97 == 0))
        tracemalloc.start()
        assert len(evalreport.trend(table, **{"metric": "score", **options}).systems) == days
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert measure_peak_memory(360)[0] < 5 * measure_peak_memory(90)[0]
