"""The segments of a trend, their comparisons and their headlines."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import evalreport
from benchmarks import trends
from evalreport.estimation.segments import compute_segment_differences, pool_runs

STEP = np.repeat([0.9, 0.6], 4)


def make_series(pass_rates, has_new_cases=False, case_count=300, seed=1):
    rates = np.array(pass_rates)
    return pd.DataFrame(trends.generate_runs(rates, has_new_cases, np.random.default_rng(seed), case_count))


def get_text(results):
    return " ".join(repr(results).split())


def compare_with_runs_as_repeats(table, since, **options):
    table = table.rename(columns={"system": "week"})
    runs = table[table.week < since], table[table.week >= since]
    return evalreport.compare(*runs, repeat="week", **options).difference()


@pytest.mark.parametrize("has_new_cases", [False, True])
@pytest.mark.parametrize("index", range(1, 11))
def test_dip_is_named_at_every_position(index, has_new_cases):
    results = evalreport.trend(make_series(np.where(np.arange(12) == index, 0.7, 0.9), has_new_cases))
    assert [shift.since for shift in results.shifts] == results.systems[index : index + 2]
    assert f"the runs were worse in {results.systems[index]}, and the latest runs" in get_text(results)


def test_dip_in_first_or_last_run_is_one_change_point():
    assert "better since week-002 than in week-001" in get_text(evalreport.trend(make_series([0.7] + [0.9] * 7)))
    assert "worse since week-008:" in get_text(evalreport.trend(make_series([0.9] * 7 + [0.7])))


def test_two_falls_are_named_and_headline_compares_latest_with_first():
    table = make_series(np.repeat([0.9, 0.83, 0.68], 4), case_count=1000)
    results = evalreport.trend(table)
    means = table.groupby("system").score.mean()
    assert "worse since week-005, and again since week-009" in get_text(results)
    assert results.segmentations[0].net_change.estimate == pytest.approx(means[8:].mean() - means[:4].mean())
    assert {"week-005", "week-009"} <= {changes.candidate for changes in results.changes}


@pytest.mark.parametrize("has_new_cases", [False, True])
def test_slide_headline_compares_latest_run_with_first(has_new_cases):
    results = evalreport.trend(make_series(np.linspace(0.9, 0.7, 12), has_new_cases, 600))
    first, latest = results.scores[0].estimate, results.scores[-1].estimate
    expected = f"gradually worse from week-001 to week-012: {latest:.3f} in week-012 against {first:.3f} in week-001"
    assert expected in get_text(results)
    assert results.details().cases.featured == (0, 11)


def test_flat_series_has_one_segment():
    results = evalreport.trend(make_series([0.8] * 6, seed=2))
    assert (results.shifts, len(results.segmentations[0].segments)) == ([], 1)
    assert "no lasting change is seen over 6 runs" in get_text(results)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "topic"},
        {"weight": "w"},
        {"balance": "topic"},
        {"statistic": "f1", "truth": "gold"},
        {"metric": "latency", "statistic": "p90"},
    ],
    ids=str,
)
def test_interval_equals_that_of_compare_with_runs_as_repeats(options):
    table = make_series(STEP, case_count=120)
    latencies = np.random.default_rng(1).lognormal(0, 0.2, len(table)) * np.where(table.system < "week-005", 1, 2)
    table = table.assign(topic=table.id**2 % 37, w=table.id % 3 + 1, gold=(table.id % 5 > 0) * 1, latency=latencies)
    options = {"metric": "score", **options}
    [shift] = evalreport.trend(table, **options).shifts
    expected = compare_with_runs_as_repeats(table, shift.since, **options)
    assert (shift.estimate, shift.low, shift.high) == pytest.approx((expected.estimate, expected.low, expected.high))


def test_interval_on_fixed_cases_equals_that_of_compare():
    table = pd.concat(make_series(STEP, case_count=50, seed=seed).assign(trial=seed) for seed in (1, 2))
    [shift] = evalreport.trend(table, repeat="trial", fixed_cases=True).shifts
    table = table.assign(trial=table.system + table.trial.astype(str))
    runs = [rows.drop(columns="system") for _, rows in table.groupby(table.system >= shift.since)]
    expected = evalreport.compare(*runs, repeat="trial", fixed_cases=True).difference()
    assert (shift.low, shift.high) == pytest.approx((expected.low, expected.high))


def test_segments_of_new_cases_use_newcombe_interval():
    table = make_series(STEP, has_new_cases=True, case_count=100)
    [shift] = evalreport.trend(table).shifts
    expected = sm.stats.confint_proportions_2indep(
        table.score[400:].sum(), 400, table.score[:400].sum(), 400, method="newcomb"
    )
    assert (shift.low, shift.high) == pytest.approx(expected)


@pytest.mark.parametrize("has_new_cases", [False, True])
def test_interval_covers_permanent_break(has_new_cases):
    rng = np.random.default_rng(1)
    rates = np.repeat([0.9, 0.75], 3)
    is_covered = []
    for _ in range(30):
        results = evalreport.trend(trends.generate_runs(rates, has_new_cases, rng, noise_share=0))
        is_covered += trends.check_coverage(results, rates)
    assert len(is_covered) >= 25
    assert np.mean(is_covered) >= 0.9


def test_quantile_has_separate_change_point():
    """The mean does not move: a tenth of the answers get slow, and the rest fast."""
    rng = np.random.default_rng(1)
    latencies = rng.uniform(1, 3, (8, 100))
    latencies[5:] = np.where(rng.random((3, 100)) < 0.1, 11, latencies[5:] / 2)
    [shift] = evalreport.trend(*latencies, statistic="p95").shifts
    assert (shift.since, shift.significant) == ("run 6", True)
    assert (shift.before, shift.after) == pytest.approx((np.quantile(latencies[:5], 0.95), 11))


def test_rise_in_missing_answers_is_in_headline_and_memo():
    table = make_series([0.8] * 12)
    table["score"] = table.score.mask((table.system >= "week-008") & (table.id % 10 < 3))
    results = evalreport.trend(table, limit=-0.1)
    [shift] = results.missing_shifts
    assert (results.shifts, shift.since, shift.before, shift.after) == ([], "week-008", 0, pytest.approx(0.3))
    assert (shift.low, shift.high) == pytest.approx(sm.stats.proportion_confint(90, 300, method="wilson"), abs=0.01)
    assert "Missing answers rose from 0% to 30% in week-008" in get_text(results)
    assert "Missing answers have risen from 0% to 30% since week-008" in results.text(memo=True)


def test_second_metric_is_in_summary_and_featured_in_case_browser():
    table = make_series([0.8] * 8).assign(grounded=make_series(STEP, seed=2).score)
    results = evalreport.trend(table, metric=["score", "grounded"], better="higher")
    summary = " ".join(repr(results).split("\n\n")[0].split())
    assert "On grounded, the runs are worse since week-005" in summary
    cases = results.details().cases
    assert (cases.featured_metric, cases.featured) == ("grounded", (3, 4))


def test_case_browser_features_lasting_fall_before_larger_dip():
    results = evalreport.trend(make_series([0.9, 0.9, 0.2, 0.9, 0.9, 0.75, 0.75]))
    assert results.details().cases.featured == (4, 5)


def test_case_browser_features_the_fall_of_a_dip_even_with_a_ship_verdict():
    results = evalreport.trend(make_series([0.9] * 3 + [0.6] + [0.9] * 4), limit=-0.1)
    assert (results.decision.verdict, results.details().cases.featured) == ("ship", (2, 3))
    assert "has fallen" not in results.text(memo=True)


@pytest.mark.parametrize("has_new_cases", [False, True])
def test_change_point_names_the_slices_that_moved(has_new_cases):
    table = make_series([0.9] * 8, has_new_cases)
    table["topic"] = np.array(["billing", "delivery", "account"])[table.id % 3]
    table.loc[(table.system >= "week-005") & (table.topic == "billing") & (table.id % 2 == 0), "score"] = 0
    results = evalreport.trend(table, by="topic")
    [shift] = results.shifts
    [change] = shift.slices
    billing_means = table[table.topic == "billing"].groupby(table.system >= "week-005").score.mean()
    assert (change.slice, change.before, change.after) == ({"topic": "billing"}, *map(pytest.approx, billing_means))
    assert "In week-005, 1 of 3 slices moved on score: topic = billing by -0." in get_text(results)
    assert results.table("shifts").to_pandas().slices.tolist() == ["topic = billing"]


def test_segment_differences_are_differences_of_case_means():
    table = make_series(STEP, case_count=9)
    analysis = evalreport.trend(table)._analysis
    pooled = pool_runs(analysis.dataset, analysis.metrics["score"])
    scores = table.score.to_numpy().reshape(8, 9)
    differences = compute_segment_differences(pooled, range(3), range(3, 8)).differences
    assert differences == pytest.approx(scores[3:].mean(axis=0) - scores[:3].mean(axis=0))


def test_results_do_not_depend_on_row_order():
    table = make_series(STEP, case_count=50)
    shuffled = table.sample(frac=1, random_state=1).sort_values("system", kind="stable")
    first, second = (json.loads(evalreport.trend(rows).to_json()) for rows in (table, shuffled))
    assert (first["shifts"], first["history"]) == (second["shifts"], second["history"])
