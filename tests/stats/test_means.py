from math import inf, isnan, sqrt

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from evalreport.stats import distributions, score_interval
from evalreport.stats.means import compute_mean_interval, compute_newcombe_interval
from evalreport.stats.types import Sample
from evalreport.stats.variance import compute_effective_size, compute_moments, normalize_sample

Z = stats.norm.ppf(0.975)
LIKERT = np.array([5, 5, 5, 4, 5, 3, 5, 4, 5, 5.0])


def compute_rate_interval(passes, n):
    return compute_mean_interval(Sample(np.repeat([1.0, 0.0], [passes, n - passes])), (0, 1))


def compute_paired_interval(better, worse, n):
    values = np.repeat([1.0, -1.0, 0.0], [better, worse, n - better - worse])
    return compute_mean_interval(Sample(values), (0, 1), paired=True)


def build_clustered_sample(*groups):
    values = np.array([float(digit) for group in groups for digit in group])
    return Sample(values, None, np.repeat(np.arange(len(groups)), [len(group) for group in groups]))


def match_four_decimals(*numbers):
    return pytest.approx(numbers, abs=5e-5)


@pytest.mark.parametrize(
    ("passes", "n", "low", "high"),
    [(4, 5, 0.3755, 0.9638), (20, 20, 0.8389, 1), (0, 10, 0, 0.2775), (94, 98, 0.8997, 0.9840)],
)
def test_rate_interval_matches_reference_values(passes, n, low, high):
    assert compute_rate_interval(passes, n)[:3] == match_four_decimals(passes / n, low, high)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((1, 12, 98), (-0.1122, -0.1937, -0.0485, 0.0023)),
        ((4, 10, 102), (-0.0588, -0.1390, 0.0147, 0.1088)),
        ((5, 22, 200), (-0.0850, -0.1397, -0.0368, 0.0011)),
        ((0, 0, 20), (0, -0.1611, 0.1611, 1)),
        ((0, 0, 200), (0, -0.0188, 0.0188, 1)),
        ((1, 2, 6), (-0.1667, -0.6302, 0.3976, 0.5637)),
    ],
)
def test_paired_interval_matches_reference_values(counts, expected):
    result = compute_paired_interval(*counts)
    assert (*result[:3], result.p_value) == match_four_decimals(*expected)


def test_likert_interval_matches_reference_values():
    assert compute_mean_interval(Sample(LIKERT), (1, 5))[:3] == match_four_decimals(4.6, 3.6009, 4.8589)
    result = compute_mean_interval(
        Sample(LIKERT - [4, 5, 5, 4, 4, 3, 5, 2, 5, 5]), (1, 5), paired=True, use_observed_range=False
    )
    assert (*result[:3], result.p_value) == match_four_decimals(0.4, -0.8211, 1.3991, 0.3173)


def test_clustered_interval_matches_reference_values():
    sample = build_clustered_sample("1111", "110", "11111", "00", "111", "101")
    moments = compute_moments(normalize_sample(sample))
    assert (moments.effective_clusters, *compute_effective_size(moments, (0, 1))) == match_four_decimals(
        5.5556, 9.9197, 5.9923
    )
    assert compute_mean_interval(sample, (0, 1))[:3] == match_four_decimals(0.8, 0.4168, 0.9572)


def test_unbounded_interval_matches_reference_values():
    latency = np.array([1.2, 0.8, 1.0, 1.5, 0.9, 1.1, 4.0, 1.3, 0.7, 2.5])
    assert compute_mean_interval(Sample(latency), None)[:3] == match_four_decimals(1.5, 0.7736, 4.4327)


@pytest.mark.parametrize("n", [1, 2, 7, 50, 1000])
def test_rate_interval_matches_wilson_formula(n):
    for passes in range(0, n + 1, max(1, n // 50)):
        p = passes / n
        centre, half_width = p + Z**2 / (2 * n), Z * sqrt(p * (1 - p) / n + Z**2 / (4 * n * n))
        expected = [(centre + sign * half_width) / (1 + Z**2 / n) for sign in (-1, 1)]
        assert compute_rate_interval(passes, n)[1:3] == pytest.approx(expected, abs=1e-10)


def compute_tango_statistic(delta, better, worse, n):
    linear_term = -better - worse + (2 * n - better + worse) * delta
    worse_probability = (sqrt(linear_term**2 + 8 * n * worse * delta * (1 - delta)) - linear_term) / (4 * n)
    return (better - worse - n * delta) / sqrt(n * (2 * worse_probability + delta * (1 - delta)))


@pytest.mark.parametrize("n", [12, 98, 5000])
def test_paired_interval_matches_tango_statistic_and_mcnemar_test(n):
    for better in range(6):
        for worse in range(6):
            result = compute_paired_interval(better, worse, n)
            assert compute_tango_statistic(result.low, better, worse, n) == pytest.approx(Z, abs=1e-7)
            assert compute_tango_statistic(result.high, better, worse, n) == pytest.approx(-Z, abs=1e-7)
            mcnemar = stats.chi2.sf((better - worse) ** 2 / max(1, better + worse), 1)
            assert result.p_value == pytest.approx(mcnemar, abs=1e-9)


def test_continuous_lower_limit_solves_anchor_equation():
    values = np.random.default_rng(1).beta(2, 2, 30)
    values[0], mean, k = 0, (values.sum() - values[0]) / 30, Z**2 / 30
    anchor = optimize.brentq(lambda t: (mean - t) * np.mean(1 / (values - t)) - 1 - k, -1e3, -1e-12)
    assert compute_mean_interval(Sample(values), (0, 1)).low == pytest.approx((mean + k * anchor) / (1 + k))


def test_vectorized_threshold_check_agrees_with_lower_limit():
    values, rng = np.array([-1, -0.25, 0, 0.5, 1]), np.random.default_rng(2)
    probabilities = rng.multinomial(60, [0.02, 0.05, 0.85, 0.05, 0.03], 300) / 60
    lower_limits = [
        score_interval.compute_lower_limit(values[row > 0], row[row > 0], row @ values, -1, Z**2 / 60)
        for row in probabilities
    ]
    for limit in (-0.1, -0.06, -0.03):
        is_at_least = score_interval.is_lower_limit_at_least(values, probabilities, -1, Z**2 / 60, limit)
        assert 0 < is_at_least.sum() < 300
        assert is_at_least.tolist() == [lower_limit >= limit for lower_limit in lower_limits]


def test_unbounded_paired_interval_matches_t_test():
    values = np.random.default_rng(3).lognormal(size=25) - 1.2
    result, test = compute_mean_interval(Sample(values), None, paired=True), stats.ttest_1samp(values, 0)
    assert (result.low, result.high, result.p_value) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_constant_unbounded_values_have_infinite_interval():
    assert compute_mean_interval(Sample(np.full(30, 0.1)), None)[:3] == (0.1, -inf, inf)


@pytest.mark.parametrize("weighted", [False, True])
def test_clustered_standard_error_matches_statsmodels(weighted):
    rng = np.random.default_rng(4)
    values, clusters = rng.random(80), rng.integers(0, 9, 80)
    weights = rng.integers(1, 5, 80).astype(float) if weighted else np.ones(80)
    fit = sm.WLS(values, np.ones(80), weights).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    result = compute_mean_interval(Sample(values, weights, clusters), (0, 1))
    assert (result.estimate, result.standard_error) == pytest.approx((fit.params[0], fit.bse[0]))


@pytest.mark.parametrize("scale", [(1, 5), None])
def test_singleton_clusters_and_equal_weights_do_not_change_interval(scale):
    trivial_design = Sample(LIKERT, np.full(10, 0.3), np.arange(10)[::-1])
    assert compute_mean_interval(trivial_design, scale)[:4] == compute_mean_interval(Sample(LIKERT), scale)[:4]


def test_single_cluster_has_infinite_interval():
    result = compute_mean_interval(build_clustered_sample("11011"), (0, 1))
    assert result[:3] == (0.8, -inf, inf)
    assert isnan(result.standard_error)


def test_effective_size_of_constant_clusters_equals_cluster_count():
    moments = compute_moments(normalize_sample(build_clustered_sample(*["11111"] * 8)))
    assert compute_effective_size(moments, (0, 1))[0] == pytest.approx(8)


def test_newcombe_interval_matches_statsmodels():
    expected = sm.stats.confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    result = compute_newcombe_interval(compute_rate_interval(48, 80), compute_rate_interval(56, 70))
    assert result[1:3] == pytest.approx(expected)


@pytest.mark.parametrize("degrees", [0.06, 0.5, 1, 5.9923, 199, 1e4, 1e6, 1e8, inf])
def test_student_tail_and_critical_value_match_scipy(degrees):
    for t in (-2, 0, 0.01, 1.7, 4, 30):
        assert distributions.compute_upper_tail(t, degrees) == pytest.approx(
            stats.t.sf(t, degrees), rel=1e-6, abs=1e-99
        )
    for level in (0.5, 0.95, 0.999):
        expected = stats.t.ppf((1 + level) / 2, degrees)
        assert distributions.critical_value(level, degrees) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("n", "probability"), [(1, 0.5), (72, 0.95), (1000, 0.5), (1_000_000, 0.99)])
def test_binomial_cdf_matches_scipy(n, probability):
    for count in (-1, 0, int(n * probability), int(n * probability + sqrt(n) / 9), n - 1, n):
        expected = stats.binom.cdf(count, n, probability)
        assert distributions.compute_binomial_cdf(count, n, probability) == pytest.approx(expected, abs=1e-8)
