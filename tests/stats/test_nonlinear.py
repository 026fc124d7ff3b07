"""Each nonlinear statistic's estimate and unclustered interval, compared with reference implementations."""

from math import inf, isnan

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from evalreport.bundles.format2_corrected import PredictionPoweredMean
from evalreport.stats.classification import F1_SCORE, PRECISION, KappaFormula, MacroF1Formula
from evalreport.stats.means import compute_mean_interval
from evalreport.stats.nonlinear import compute_difference_interval, compute_statistic_interval
from evalreport.stats.quantile import QuantileFormula
from evalreport.stats.types import Observations, Sample

SCIKIT_LEARN_REFERENCES = [
    (PRECISION, 2, metrics.precision_score),
    (F1_SCORE, 2, metrics.f1_score),
    (
        MacroF1Formula(),
        30,
        lambda truth, predictions, **weights: metrics.f1_score(
            truth, predictions, labels=np.unique(truth), average="macro", **weights
        ),
    ),
    (KappaFormula(), 2, metrics.cohen_kappa_score),
    (KappaFormula(), 30, metrics.cohen_kappa_score),
]


def build_binary_observations(true_positives, false_positives, false_negatives, true_negatives):
    counts = [true_positives, false_positives, false_negatives, true_negatives]
    return Observations(np.repeat([1.0, 1, 0, 0], counts), np.repeat([1.0, 0, 1, 0], counts))


def draw_predictions(label_count, rows, seed=0):
    rng = np.random.default_rng(seed)
    truth, noise = rng.integers(label_count, size=(2, rows)).astype(float)
    return Observations(np.where(rng.random(rows) < 0.7, truth, noise), truth)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(("formula", "label_count", "reference"), SCIKIT_LEARN_REFERENCES)
def test_estimate_matches_scikit_learn(formula, label_count, reference):
    observations = draw_predictions(label_count, 40)
    assert formula.estimate(observations) == pytest.approx(reference(observations.truth, observations.values))
    weights = np.random.default_rng(1).integers(4, size=40) * 0.7
    row_mask = weights > 0
    expected = reference(observations.truth[row_mask], observations.values[row_mask], sample_weight=weights[row_mask])
    assert formula.estimate(observations._replace(weights=weights)) == pytest.approx(expected)


@pytest.mark.parametrize(("formula", "label_count"), [case[:2] for case in SCIKIT_LEARN_REFERENCES])
def test_influence_equals_derivative_in_row_weight(formula, label_count):
    observations = draw_predictions(label_count, 60)
    estimate = formula.estimate(observations)
    perturbed = [formula.estimate(observations._replace(weights=1 + 1e-6 * row)) for row in np.eye(60)]
    slopes = (np.array(perturbed) - estimate) * 60 / 1e-6
    assert formula.fit(observations, estimate).influence.values == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "observations"),
    [
        (PRECISION, build_binary_observations(0, 0, 3, 5)),
        (F1_SCORE, build_binary_observations(0, 0, 0, 5)),
        (KappaFormula(), build_binary_observations(5, 0, 0, 0)),
        (MacroF1Formula(), build_binary_observations(0, 0, 0, 0)),
        (QuantileFormula(0.5, None), Observations(np.ones(3), weights=np.zeros(3))),
        (PredictionPoweredMean((0, 1)), Observations(np.ones(3), np.full(3, np.nan))),
    ],
)
def test_undefined_statistic_is_nan_with_caveat(formula, observations):
    assert isnan(formula.estimate(observations))
    for interval in (
        compute_statistic_interval(formula, observations),
        compute_difference_interval(formula, observations, observations),
    ):
        assert isnan(interval.estimate)
        assert interval[1:3] == (-inf, inf)
        assert interval.caveat


def test_f1_interval_matches_reference_values():
    assert compute_statistic_interval(F1_SCORE, build_binary_observations(12, 2, 3, 40))[:3] == pytest.approx(
        (0.8276, 0.6382, 0.9289), abs=5e-5
    )


@pytest.mark.parametrize(("true_positives", "false_positives"), [(23, 7), (5, 0), (0, 4), (1, 0)])
def test_precision_interval_is_wilson_on_predicted_positives(true_positives, false_positives):
    expected = proportion_confint(true_positives, true_positives + false_positives, 0.1, "wilson")
    observations = build_binary_observations(true_positives, false_positives, 1, 60)
    assert compute_statistic_interval(PRECISION, observations, 0.9)[1:3] == pytest.approx(expected)


def test_kappa_interval_matches_dirichlet_percentiles():
    tp, fp, fn, tn = stats.dirichlet.rvs(np.array([38, 4, 4, 54]) + 0.25, 50_000, 1).T
    expected_agreement = (tp + fp) * (tp + fn) + (tn + fp) * (tn + fn)
    expected = np.quantile((tp + tn - expected_agreement) / (1 - expected_agreement), [0.025, 0.975])
    interval = compute_statistic_interval(KappaFormula(), build_binary_observations(38, 4, 4, 54))
    assert interval[1:3] == pytest.approx(expected, abs=0.01)


def test_macro_f1_of_single_label_has_positive_interval_width():
    interval = compute_statistic_interval(MacroF1Formula(), build_binary_observations(20, 0, 0, 0))
    assert interval.low < 0.95 < interval.estimate == interval.high == 1


@pytest.mark.parametrize("q", [0, 0.05, 0.5, 0.95, 1])
@pytest.mark.parametrize("n", [1, 2, 21, 100])
def test_quantile_matches_numpy_with_weights_as_counts(q, n):
    rng = np.random.default_rng(n)
    values, quantile = rng.lognormal(size=n), QuantileFormula(q, None)
    assert quantile.estimate(Observations(values)) == pytest.approx(np.quantile(values, q), rel=1e-14)
    counts = np.append(1, rng.integers(4, size=n - 1))
    expected = np.quantile(np.repeat(values, counts), q)
    assert quantile.estimate(Observations(values, weights=counts / 7)) == pytest.approx(expected)


@pytest.mark.parametrize("q", [0.01, 0.5, 0.95])
@pytest.mark.parametrize("n", [5, 6, 72, 200, 5000])
def test_quantile_limits_are_binomial_order_statistics(q, n):
    ranks = np.arange(1.0, n + 1)
    low = ranks[stats.binom.cdf(ranks - 1, n, q) <= 0.025].max(initial=-inf)
    high = ranks[stats.binom.sf(ranks - 1, n, q) <= 0.025].min(initial=inf)
    assert compute_statistic_interval(QuantileFormula(q, None), Observations(ranks))[1:3] == (low, high)


def test_p95_needs_72_cases_for_finite_upper_limit():
    too_small, large_enough = Observations(np.arange(71.0)), Observations(np.arange(72.0))
    interval = compute_statistic_interval(QuantileFormula(0.95, None), too_small)
    assert interval.high == inf
    assert interval.caveat
    assert compute_statistic_interval(QuantileFormula(0.95, (0, 100)), too_small).high == 100
    interval = compute_statistic_interval(QuantileFormula(0.95, None), large_enough)
    assert (interval.high, interval.caveat) == (71, "")


@pytest.mark.parametrize("missing", [1, 5, 6, 50, 100])
@pytest.mark.parametrize("q", [0.5, 0.95])
def test_infinite_values_never_lower_quantile_upper_limit(q, missing):
    values, quantile = np.arange(100.0), QuantileFormula(q, None)
    is_missing = values < missing
    best, worst = Observations(np.where(is_missing, -inf, values)), Observations(np.where(is_missing, inf, values))
    complete = Observations(values)
    assert compute_statistic_interval(quantile, worst).high >= compute_statistic_interval(quantile, complete).high
    all_infinite = Observations(np.where(is_missing, -inf, inf))
    for pair in (best, worst), (worst, worst), (all_infinite, complete):
        difference = compute_difference_interval(quantile, *pair)
        assert difference.low <= difference.estimate <= difference.high
        assert 0 <= difference.p_value <= 1
    assert (
        compute_difference_interval(quantile, best, worst).high
        >= compute_difference_interval(quantile, complete, complete).high
    )


def test_tied_quantile_difference_has_positive_interval_width():
    median, grades = QuantileFormula(0.5, (1, 5)), np.repeat([2.0, 3, 4], [20, 160, 20])
    unchanged = compute_difference_interval(median, Observations(grades), Observations(grades))
    assert (*unchanged[:3], unchanged.p_value) == (0, -0.5, 0.5, 1)
    increased = compute_difference_interval(median, Observations(grades), Observations(grades + 1))
    assert increased[:3] == (1, 0.5, 1.5)
    assert increased.p_value < 1e-9
    constant = compute_difference_interval(median, Observations(np.ones(200)), Observations(np.ones(200)))
    assert constant.low < 0 < constant.high


def test_tied_median_difference_allows_one_step_per_system():
    baseline = Observations(np.repeat([2.0, 3.0], [16, 14]))
    candidate = Observations(np.repeat([3.0, 4.0], [14, 16]))
    assert compute_difference_interval(QuantileFormula(0.5, None), baseline, candidate)[:2] == (2, 0)


def test_prediction_powered_mean_matches_closed_form():
    rng = np.random.default_rng(0)
    human = rng.random(20_000)
    judge = 0.3 + 0.6 * human + 0.1 * rng.random(20_000)
    errors = (human - judge)[:2000]
    observations = Observations(judge, np.where(np.arange(20_000) < 2000, human, np.nan))
    error = np.sqrt(human.var() / 20_000 + errors.var() * (1 / 2000 - 1 / 20_000))
    for scale in (0, 1), None:
        interval = compute_statistic_interval(PredictionPoweredMean(scale), observations)
        assert interval.estimate == pytest.approx(judge.mean() + errors.mean())
        assert interval.standard_error == pytest.approx(error, rel=0.03)
        assert interval.high - interval.low == pytest.approx(2 * 1.96 * error, rel=0.06)


@pytest.mark.parametrize("scale", [(1, 5), None])
def test_fully_labelled_result_is_independent_of_judge(scale):
    judges, humans = np.random.default_rng(0).integers(1, 6, (2, 2, 40)).astype(float)
    baseline, candidate = map(Observations, judges, humans, strict=True)
    assert compute_statistic_interval(PredictionPoweredMean(scale), baseline)[:4] == pytest.approx(
        compute_mean_interval(Sample(humans[0]), scale)[:4]
    )
    expected = compute_mean_interval(Sample(humans[1] - humans[0]), scale, paired=True)
    assert compute_difference_interval(PredictionPoweredMean(scale), baseline, candidate)[:3] == pytest.approx(
        expected[:3], abs=0.03
    )


def test_judge_that_matches_30_labels_keeps_wide_interval():
    judge = np.arange(3000.0) % 2
    observations = Observations(judge, np.where(np.arange(3000) < 30, judge, np.nan))
    interval = compute_statistic_interval(PredictionPoweredMean((0, 1)), observations)
    assert 0.35 < interval.low < 0.4 < 0.6 < interval.high < 0.65
    assert compute_statistic_interval(PredictionPoweredMean(None), observations)[1:3] == (-inf, inf)


def test_prediction_powered_mean_is_clipped_to_scale():
    judge = np.repeat([0.0, 1.0], [3, 97])
    interval = compute_statistic_interval(
        PredictionPoweredMean((0, 1)), Observations(judge, np.where(np.arange(100) < 10, 1, np.nan))
    )
    assert interval.low < interval.estimate == interval.high == 1
