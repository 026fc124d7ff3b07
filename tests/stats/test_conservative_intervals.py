"""The reported interval of a paired difference, and the conservative interval that a rule must satisfy to pass."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from evalreport.stats.classification import F1_SCORE
from evalreport.stats.means import compute_mean_interval, compute_safe_interval
from evalreport.stats.nonlinear import compute_difference_interval, compute_statistic_interval
from evalreport.stats.quantile import QuantileFormula
from evalreport.stats.types import Observations, Sample

UNIT_SCALE = (0, 1)
Z = stats.norm.ppf(0.975)


def compute_observed_range_interval(differences):
    return compute_mean_interval(Sample(differences), UNIT_SCALE, paired=True, use_observed_range=True)


@pytest.mark.parametrize("counts", [(1, 12, 85), (22, 5, 173), (0, 0, 20), (3, 3, 0), (0, 9, 0), (4, 0, 50)])
def test_observed_range_and_safe_intervals_agree_on_pass_fail_differences(counts):
    values = np.repeat([1.0, -1.0, 0.0], counts)
    assert compute_observed_range_interval(values)[:5] == pytest.approx(
        compute_safe_interval(Sample(values), UNIT_SCALE, paired=True)[:5], abs=1e-12
    )


def test_p_value_matches_sign_flip_test_and_agrees_with_interval():
    rng = np.random.default_rng(1)
    values = rng.laplace(0.02, 0.05, 80)
    flipped = rng.choice([-1, 1], (40_000, 80)) @ values
    assert compute_observed_range_interval(values).p_value == pytest.approx(
        np.mean(abs(flipped) >= abs(values.sum())), abs=0.004
    )
    for result in map(compute_observed_range_interval, rng.laplace(0.02, 0.05, (300, 40))):
        assert (result.p_value < 0.05) == (result.low > 0 or result.high < 0)


def test_constant_difference_interval_matches_closed_form():
    baseline = np.linspace(0.3, 0.9, 60)
    result = compute_observed_range_interval((baseline - 0.05) - baseline)
    assert (result.low, result.high) == pytest.approx((-0.05, -0.05 * (60 - Z**2) / (60 + Z**2)))


def test_rounding_error_does_not_count_as_observed_difference():
    assert compute_observed_range_interval(np.r_[1e-17, np.zeros(59)]).low == pytest.approx(-(Z**2) / (60 + Z**2))


def test_safe_interval_counts_each_cluster_as_one_case():
    clusters = np.repeat(np.arange(40), 7)
    result = compute_safe_interval(Sample((clusters >= 4) * 1.0, None, clusters), UNIT_SCALE)
    assert result[1:3] == pytest.approx(proportion_confint(36, 40, method="wilson"))


@pytest.mark.parametrize(("limit", "required_count"), [(-0.03, 125), (-0.10, 35)])
def test_identical_runs_need_minimum_cluster_count_to_pass(limit, required_count):
    def compute_lower_limit(count):
        return compute_safe_interval(
            Sample(np.zeros(count * 50), None, np.arange(count * 50) // 50), UNIT_SCALE, paired=True
        ).low

    assert compute_lower_limit(required_count - 1) < limit <= compute_lower_limit(required_count)


def test_safe_interval_uses_effective_count_of_unequal_clusters():
    sizes = np.array([30, 10, 5, 5] * 10)
    effective_size = sizes.sum() ** 2 / (sizes**2).sum()
    result = compute_safe_interval(Sample(np.ones(sizes.sum()), None, np.repeat(np.arange(40), sizes)), UNIT_SCALE)
    assert result.low == pytest.approx(effective_size / (effective_size + Z**2))


@pytest.mark.parametrize(("clusters", "bounded"), [(72, False), (73, True)])
def test_conservative_p95_needs_73_clusters_for_finite_upper_limit(clusters, bounded):
    values = np.random.default_rng(2).lognormal(size=clusters * 20)
    observations = Observations(values, units=np.arange(len(values)) // 20)
    assert np.isfinite(compute_statistic_interval(QuantileFormula(0.95, None), observations).high)
    conservative = compute_statistic_interval(QuantileFormula(0.95, None), observations, conservative=True)
    assert np.isfinite(conservative.high) == bounded


def test_conservative_f1_controls_type_i_error_under_rare_cluster_failures():
    """A tenth of the clusters get every label wrong, which costs 0.1 of F1; the others change at random."""
    rng, units, pass_counts = np.random.default_rng(3), np.arange(600) // 30, np.zeros(2)
    for _ in range(200):
        truth = rng.integers(0, 2, 600) * 1.0
        baseline, candidate = (np.where(rng.random(600) < 0.97, truth, 1 - truth) for _ in range(2))
        candidate = np.where((rng.random(20) < 0.1 / 0.97)[units], 1 - truth, candidate)
        systems = [Observations(predictions, truth, None, units) for predictions in (baseline, candidate)]
        pass_counts += [
            compute_difference_interval(F1_SCORE, *systems, conservative=conservative).low >= -0.1
            for conservative in (False, True)
        ]
    assert pass_counts[0] > 15
    assert pass_counts[1] <= 6


def test_zero_mean_interval_is_antisymmetric():
    values = np.repeat([0.25, -0.5, 0], [8, 4, 9])
    interval = compute_observed_range_interval(values)
    negated = compute_observed_range_interval(-values)
    assert (interval.low, interval.high) == pytest.approx((-negated.high, -negated.low))
