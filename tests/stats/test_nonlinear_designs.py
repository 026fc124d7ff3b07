"""Properties of every nonlinear statistic: pairing, clusters, weights and coverage."""

from math import inf, isnan

import numpy as np
import pytest
from scipy import stats

from evalreport.bundles.format2_corrected import PredictionPoweredMean
from evalreport.schema.messages import Caveat
from evalreport.stats.classification import F1_SCORE, PRECISION, KappaFormula, MacroF1Formula
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.nonlinear import compute_difference_interval, compute_statistic_interval
from evalreport.stats.quantile import QuantileFormula
from evalreport.stats.types import Observations, Sample, select_rows
from evalreport.stats.variance import compute_effective_size, compute_moments, normalize_sample

FORMULAS = {
    "precision": (PRECISION, 2),
    "f1": (F1_SCORE, 2),
    "macro_f1": (MacroF1Formula(), 4),
    "kappa": (KappaFormula(), 4),
    "kappa_of_many": (KappaFormula(), 12),
    "median": (QuantileFormula(0.5, None), 4),
    "corrected": (PredictionPoweredMean((0, 1)), 2),
}
for_each_formula = pytest.mark.parametrize("name", FORMULAS)


def draw_systems(name, rows, rng, harm=0.1):
    """Return the formula, a baseline, and a candidate that is worse on a proportion `harm` of the rows."""
    formula, label_count = FORMULAS[name]
    truth = rng.integers(label_count, size=rows).astype(float)
    wrong = (truth + 1) % label_count
    baseline = np.where(rng.random(rows) < 0.85, truth, wrong)
    harmed = rng.random(rows) < harm
    if name == "median":
        baseline = rng.lognormal(size=rows)
        return formula, Observations(baseline), Observations(np.where(harmed, baseline / 10, baseline))
    if name == "corrected":
        truth[rng.random(rows) < 0.5] = np.nan
        return formula, Observations(baseline, truth), Observations(baseline * ~harmed, truth * ~harmed)
    return formula, Observations(baseline, truth), Observations(np.where(harmed, wrong, baseline), truth)


def compute_results(formula, baseline, candidate):
    return [
        *compute_statistic_interval(formula, baseline)[:4],
        *compute_difference_interval(formula, baseline, candidate)[:5],
    ]


def match_approximately(numbers, **tolerance):
    return pytest.approx(numbers, nan_ok=True, **tolerance)


def draw_unbalanced_systems(name, rows, rng):
    """Return weighted systems with non-consecutive unit codes, and with rows that only one system has."""
    formula, *pair = draw_systems(name, rows, rng, harm=rng.choice([0, 0.1, 0.5]))
    design = {
        "units": rng.integers(rows // 3, size=rows) * 7,
        "weights": rng.choice([0, 1, 1, 3.0], rows),
    }
    return formula, *(select_rows(observations._replace(**design), rng.random(rows) < 0.9) for observations in pair)


@for_each_formula
def test_equal_weights_and_singleton_units_do_not_change_results(name):
    formula, *pair = draw_systems(name, 50, np.random.default_rng(0))
    trivial_design = [observations._replace(weights=np.full(50, 0.3), units=np.arange(50) * 3) for observations in pair]
    assert compute_results(formula, *trivial_design) == match_approximately(
        compute_results(formula, *pair), rel=0, abs=0
    )


@pytest.mark.parametrize("name", [name for name in FORMULAS if name != "median"])
def test_duplicate_rows_in_a_unit_do_not_change_results(name):
    formula, *pair = draw_systems(name, 50, np.random.default_rng(0))
    rows = np.repeat(np.arange(50), 5)
    duplicated = [select_rows(observations, rows)._replace(units=rows) for observations in pair]
    assert compute_results(formula, *duplicated) == match_approximately(compute_results(formula, *pair))


@for_each_formula
def test_single_unit_has_infinite_interval(name):
    formula, *pair = draw_systems(name, 30, np.random.default_rng(0))
    pair = [observations._replace(units=np.full(30, 4)) for observations in pair]
    for interval in compute_statistic_interval(formula, pair[0]), compute_difference_interval(formula, *pair):
        assert (interval.low, interval.high, interval.caveat) == (-inf, inf, Caveat.ONE_CLUSTER())


@for_each_formula
def test_identical_runs_have_positive_interval_width(name):
    formula, baseline, _ = draw_systems(name, 20, np.random.default_rng(0))
    difference = compute_difference_interval(formula, baseline, baseline)
    assert (difference.estimate, difference.p_value) == (0, 1)
    assert difference.high == -difference.low > 0.1


@for_each_formula
def test_difference_is_antisymmetric_and_independent_of_row_order(name):
    rng = np.random.default_rng(1)
    formula, baseline, candidate = draw_unbalanced_systems(name, 120, rng)
    forward = compute_difference_interval(formula, baseline, candidate)
    backward = compute_difference_interval(formula, candidate, baseline)
    assert (-backward.estimate, -backward.high, -backward.low, backward.p_value) == match_approximately(
        (*forward[:3], forward.p_value)
    )
    shuffled = [
        select_rows(observations, rng.permutation(len(observations.values))) for observations in (baseline, candidate)
    ]
    assert compute_results(formula, *shuffled) == match_approximately(compute_results(formula, baseline, candidate))


@pytest.mark.parametrize("name", ["macro_f1", "kappa", "kappa_of_many"])
def test_results_are_independent_of_label_numbering(name):
    rng = np.random.default_rng(2)
    for rows in range(12, 60, 4):
        formula, *pair = draw_unbalanced_systems(name, rows, rng) if rows % 8 else draw_systems(name, rows, rng)
        codes = rng.permutation(200).astype(float)
        renumbered = [
            observations._replace(
                values=codes[observations.values.astype(int)], truth=codes[observations.truth.astype(int)]
            )
            for observations in pair
        ]
        assert compute_results(formula, *renumbered) == match_approximately(compute_results(formula, *pair))


@for_each_formula
def test_limits_are_ordered_and_agree_with_p_value(name):
    rng = np.random.default_rng(3)
    for rows in [3, 4, 6, 10, 30, 100] * 12:
        formula, *pair = (
            draw_unbalanced_systems(name, rows, rng) if rng.random() < 0.5 else draw_systems(name, rows, rng, 0.4)
        )
        level = rng.choice([0.5, 0.8, 0.95, 0.999])
        single = compute_statistic_interval(formula, pair[0], level)
        difference = compute_difference_interval(formula, *pair, level)
        if isnan(difference.p_value):
            assert difference.caveat
            continue
        lower_bound, upper_bound = formula.scale or (-inf, inf)
        assert lower_bound <= single.low <= single.estimate <= single.high <= upper_bound
        scale_width = upper_bound - lower_bound
        assert -scale_width <= difference.low <= difference.estimate <= difference.high <= scale_width
        assert difference.low < difference.high
        assert (difference.p_value < 1 - level) == (not difference.low <= 0 <= difference.high)


@for_each_formula
def test_p_value_is_alpha_at_which_limit_equals_zero(name):
    formula, *pair = draw_systems(name, 500, np.random.default_rng(4), harm=0.15)
    p_value = compute_difference_interval(formula, *pair).p_value
    assert 0 < p_value < 1e-3
    assert compute_difference_interval(formula, *pair, 0.5).p_value == pytest.approx(p_value, rel=0.02)
    if p_value > 1e-14:
        assert compute_difference_interval(formula, *pair, 1 - p_value * 2).high < 0
        assert compute_difference_interval(formula, *pair, 1 - p_value / 2).high >= 0


def test_kappa_difference_matches_paired_bootstrap_for_large_sample():
    formula, *pair = draw_systems("kappa", 2000, np.random.default_rng(5))

    def compute_difference(rows):
        return formula.estimate(select_rows(pair[1], rows)) - formula.estimate(select_rows(pair[0], rows))

    expected = stats.bootstrap(
        [np.arange(2000)], compute_difference, n_resamples=1000, method="percentile", vectorized=False, rng=0
    )
    assert compute_difference_interval(formula, *pair)[1:3] == pytest.approx(expected.confidence_interval, abs=0.003)


def test_difference_rejects_unequal_row_counts_without_units():
    with pytest.raises(ValueError, match="same number of rows"):
        compute_difference_interval(QuantileFormula(0.5, None), Observations(np.ones(3)), Observations(np.ones(4)))


@for_each_formula
@pytest.mark.parametrize("clustered", [False, True])
def test_coverage_and_type_i_error_hold_under_rare_regression(name, clustered):
    rng = np.random.default_rng(6)
    formula, *population = draw_systems(name, 300_000, rng, harm=0.03)
    baseline, candidate = (formula.estimate(observations) for observations in population)
    units = np.repeat(np.arange(60), 3) if clustered else None
    covered, shipped = [], []
    for _ in range(150):
        rows = rng.integers(300_000, size=180)
        if clustered:
            rows = np.where(rng.random(180) < 0.8, rows[units * 3], rows)
        pair = [select_rows(observations, rows)._replace(units=units) for observations in population]
        single, difference = compute_statistic_interval(formula, pair[0]), compute_difference_interval(formula, *pair)
        covered.append(
            [single.low <= baseline <= single.high, difference.low <= candidate - baseline <= difference.high]
        )
        shipped.append(difference.low > candidate - baseline)
    assert np.mean(covered, axis=0).min() >= 0.91
    assert np.mean(shipped) <= 0.055


def test_unchanged_clusters_count_as_one_case_each():
    clustered = compute_mean_interval(Sample(np.zeros(80), None, np.arange(80) // 4), (0, 1), paired=True)
    assert clustered[:3] == pytest.approx(compute_mean_interval(Sample(np.zeros(20)), (0, 1), paired=True)[:3])


def test_paired_effective_size_matches_closed_form():
    values = np.array([1.0, 1, 0, 0, 0, 0, -1, 0, 0, 0, 0, 0])
    moments = compute_moments(normalize_sample(Sample(values, None, np.arange(12) // 3)))
    pseudo_variance = 2 * ((1 + 1 / 12) / 12) ** 2
    total_variance = moments.variance + 3 * pseudo_variance
    expected = (
        12 * (moments.independent_variance + pseudo_variance) / total_variance,
        total_variance / moments.variance / (1 / 3 - 1 / 11),
    )
    assert compute_effective_size(moments, (-1, 1), paired=True) == pytest.approx(expected)
