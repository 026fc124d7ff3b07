"""The advice on cases against repeats, and the note on how repeats are combined."""

import numpy as np
import pytest
from support import make_ids

import evalreport


def build_run(pass_rates, repeat_count, rng):
    ids = make_ids(len(pass_rates))
    scores = rng.random((len(ids), repeat_count)) < pass_rates[:, None]
    return {
        "id": np.repeat(ids, repeat_count),
        "trial": np.tile(np.arange(repeat_count), len(ids)),
        "score": scores.ravel() * 1,
    }


def measure_width(row):
    return row.high - row.low


def test_advice_on_a_difference_predicts_a_rerun_with_twice_the_repeats():
    rng = np.random.default_rng(0)
    pass_rates = rng.beta(0.3, 0.3, 2000)
    results, doubled = (
        evalreport.compare(build_run(pass_rates, count, rng), build_run(pass_rates, count, rng)) for count in (2, 4)
    )
    [advice] = results.sampling_advice
    expected = 1 - measure_width(doubled.difference()) / measure_width(results.difference())
    assert (advice.quantity, advice.gated) == ("difference", False)
    assert advice.narrowing_by_repeats == pytest.approx(expected, abs=0.04)
    assert results.repeats[0].narrowing_by_repeats < 0.1
    assert "either helps about as much" in results.text()


def test_repeats_help_more_than_cases_for_pass_hat_k():
    rng = np.random.default_rng(0)
    pass_rates = rng.beta(8, 3, 2000)
    results, doubled = (
        evalreport.compare(build_run(pass_rates, count, rng), build_run(pass_rates, count, rng), statistic="pass^4")
        for count in (4, 8)
    )
    [advice] = results.sampling_advice
    expected = 1 - measure_width(doubled.difference()) / measure_width(results.difference())
    assert advice.narrowing_by_repeats == pytest.approx(expected, abs=0.04)
    assert "add repeats" in results.text()


def test_advice_is_computed_for_each_gated_quantity():
    rng = np.random.default_rng(0)
    pass_rates = rng.beta(0.3, 0.3, 2000)
    runs = [build_run(pass_rates, 2, rng) for _ in range(2)]
    limits = {"at_least": 0.4, "difference_at_least": -0.03, "ratio_at_least": 0.9}
    rules = [{"metric": "score", kind: limit} for kind, limit in limits.items()]
    score, difference, ratio = evalreport.decide(*runs, rules=rules).sampling_advice
    assert [row.quantity for row in (score, difference, ratio)] == ["score", "difference", "ratio"]
    assert score.narrowing_by_repeats < 0.1 < 0.2 < min(difference.narrowing_by_repeats, ratio.narrowing_by_repeats)
    assert not evalreport.decide(*runs, rules=rules, fixed_cases=True).sampling_advice


@pytest.mark.parametrize(
    ("statistics", "expected"),
    [
        (["mean"], "averaged within each case."),
        (["p95"], "pooled across cases."),
        (["p95", "pass@2"], "pooled across cases for p95; counted as attempts for pass@2."),
    ],
)
def test_note_describes_repeat_handling_of_each_metric(statistics, expected):
    run = build_run(np.full(30, 0.5), 2, np.random.default_rng(0))
    metrics = {name: {"column": "score", "statistic": name} for name in statistics}
    assert f"Repeats come from the column trial, and are {expected}" in evalreport.score(run, metrics=metrics).notes
