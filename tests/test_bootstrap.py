import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evalreport import InputError
from evalreport.bootstrap import (
    bootstrap_mean,
    bootstrap_statistic,
    paired_difference,
    resample_picks,
    standard_error,
    wins_losses,
)
from evalreport.stats import percentile
from evalreport.stats.types import Sample

FIVE_SCORES = [1, 1, 0, 1, 1]
BASELINE = dict(zip("ABCDEF", [1, 1, 1, 0, 1, 1], strict=True))
CANDIDATE = dict(zip("FEDCBA", [0, 1, 1, 1, 0, 1], strict=True))


def test_bootstrap_mean_of_five_cases_matches_reference_resamples():
    result = bootstrap_mean(FIVE_SCORES)
    assert str(result) == "0.800 [0.400, 1.000] (n=5)"
    resamples = ["".join("ABCDE"[index] for index in row) for row in resample_picks(5, 4)]
    assert resamples == ["EAADB", "CABDB", "EDDED", "AEDAB"]
    assert result.resampled[:4].tolist() == [1.0, 0.8, 1.0, 1.0]
    assert Counter(result.resampled.tolist()) == {0.2: 10, 0.4: 101, 0.6: 411, 0.8: 825, 1.0: 653}


def test_bootstrap_interval_narrows_with_more_cases():
    assert str(bootstrap_mean(FIVE_SCORES * 20)) == "0.800 [0.720, 0.880] (n=100)"


def test_paired_difference_and_wins_losses_align_by_id():
    assert str(paired_difference(BASELINE, CANDIDATE)) == "-0.167 [-0.667, 0.333] (n=6)"
    assert wins_losses(BASELINE, CANDIDATE) == {"better": ["D"], "worse": ["B", "F"], "same": ["A", "C", "E"]}
    assert paired_difference(pd.Series(BASELINE), pd.Series(CANDIDATE)) == paired_difference(BASELINE, CANDIDATE)


def test_standard_error_matches_reference_and_rejects_single_value():
    assert standard_error([1, 2, 3]) == pytest.approx(0.577350, abs=1e-6)
    with pytest.raises(InputError, match="at least two"):
        standard_error([1])


def test_paired_difference_resamples_pairs_jointly():
    result = paired_difference([0.1, 0.8, 0.4], [0.3, 1.0, 0.6], resamples=5, seed=4)
    assert result.resampled == pytest.approx([0.2] * 5)


def test_zero_width_interval_includes_warning():
    result = paired_difference(FIVE_SCORES, FIVE_SCORES)
    assert (result.estimate, result.low, result.high) == (0, 0, 0)
    assert "not certainty" in str(result)


def test_result_depends_on_seed_and_not_global_random_state():
    values = np.linspace(0, 1, 30)
    first = bootstrap_mean(values, seed=7)
    np.random.seed(1)
    assert bootstrap_mean(values, seed=7) == first
    assert bootstrap_mean(values, seed=8).low != first.low


@pytest.mark.parametrize(
    ("baseline", "candidate", "message"),
    [
        ([1, 0], [1], "2 cases and candidate 1"),
        ({"a": 1}, {"b": 1}, "unpaired: a, b"),
        ([1, None], [1, 1], r"baseline\[1\] is missing"),
        ([], [], "at least one case"),
        (["good"], [1], "expected a number"),
    ],
)
def test_paired_difference_rejects_invalid_input(baseline, candidate, message):
    with pytest.raises(InputError, match=message):
        paired_difference(baseline, candidate)


@pytest.mark.parametrize("size", [1, 7, 333, 1500])
def test_blocked_resampling_matches_single_generator_call(size):
    columns = np.random.default_rng(0).random((3, size))
    indices = np.random.default_rng(2026).integers(0, size, size=(2000, size))
    shared_means = percentile.resample_means([Sample(column) for column in columns], 2000, 2026)
    assert bootstrap_mean(columns[0]).resampled == pytest.approx(columns[0][indices].mean(axis=1), abs=1e-12)
    assert shared_means[2] == pytest.approx(columns[2][indices].mean(axis=1), abs=1e-12)
    quantiles = percentile.resample_quantiles([columns[0]], 0.95, 200, 2026)[0]
    assert quantiles == pytest.approx(np.quantile(columns[0][indices[:200]], 0.95, axis=1))


def test_resampling_by_counts_matches_binomial_distribution():
    result = bootstrap_mean(np.repeat([1, 0], [80_000, 20_000]))
    assert (result.low, result.high) == pytest.approx(stats.binom.ppf([0.025, 0.975], 100_000, 0.8) / 100_000, abs=2e-4)


def test_peak_memory_is_independent_of_resample_count():
    values = np.random.default_rng(0).random(20_000)
    tracemalloc.start()
    bootstrap_mean(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_bootstrap_statistic_matches_scipy():
    rng = np.random.default_rng(5)
    baseline = rng.lognormal(size=150)
    candidate = baseline * rng.uniform(0.9, 1.4, 150)
    result = bootstrap_statistic(np.std, baseline, candidate, resamples=4000)
    expected = stats.bootstrap(
        (baseline, candidate),
        lambda a, b: np.std(b) - np.std(a),
        paired=True,
        method="percentile",
        vectorized=False,
        rng=1,
    ).confidence_interval
    assert (result.low, result.high) == pytest.approx(expected, abs=0.03)


def test_bootstrap_statistic_resamples_whole_clusters():
    values = np.random.default_rng(6).random(12)
    duplicated = bootstrap_statistic(np.mean, np.repeat(values, 5), clusters=np.repeat(np.arange(12), 5))
    assert duplicated.resampled == pytest.approx(bootstrap_mean(values).resampled)
    with pytest.raises(InputError, match="only one cluster"):
        bootstrap_statistic(np.mean, values, clusters=["a"] * 12)
