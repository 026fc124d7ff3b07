import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import evalreport
from evalreport.utils.errors import InputError

OPTIONS = {"metric": "rating", "truth": "gold", "statistic": "weighted_kappa"}


def make_ratings(ratings, case_count=300):
    rng = np.random.default_rng(0)
    indices = rng.integers(len(ratings), size=case_count)
    predicted_indices = np.clip(indices + rng.integers(-1, 2, case_count), 0, len(ratings) - 1)
    return pd.DataFrame(
        {
            "id": [f"case-{index}" for index in range(case_count)],
            "gold": np.take(ratings, indices),
            "rating": np.take(ratings, predicted_indices),
        }
    )


def compute_expected_kappa(frame, weights=None):
    labels = np.arange(-2, 12)
    return cohen_kappa_score(frame.gold, frame.rating, labels=labels, weights="quadratic", sample_weight=weights)


@pytest.mark.parametrize("ratings", [[1, 2, 3, 4, 5], [1, 2, 5], [-2, -1, 0, 1, 2], list(range(1, 11)), [0, 1]])
def test_estimate_matches_scikit_learn(ratings):
    frame = make_ratings(ratings)
    assert evalreport.score(frame, **OPTIONS).score().estimate == pytest.approx(compute_expected_kappa(frame))
    weights = 1 + frame.index % 3
    row = evalreport.score(frame.assign(weight=weights), weight="weight", **OPTIONS).score()
    assert row.estimate == pytest.approx(compute_expected_kappa(frame, weights))


def test_interval_matches_bootstrap():
    frame = make_ratings([1, 2, 3, 4, 5], 2000)
    row = evalreport.score(frame, **OPTIONS).score()
    expected = evalreport.score(frame, method="percentile", resamples=500, **OPTIONS).score()
    assert (row.low, row.high) == pytest.approx((expected.low, expected.high), abs=0.005)


def test_distant_errors_fail_rule_at_equal_accuracy():
    baseline = make_ratings([1, 2, 3, 4, 5])
    farthest = np.where(baseline.gold > 3, 1, 5)
    candidate = baseline.assign(rating=np.where(baseline.rating == baseline.gold, baseline.gold, farthest))
    [result] = evalreport.decide(baseline, candidate, limit=-0.05, **OPTIONS).decision.rules
    assert result.outcome == "fail"
    assert result.estimate == pytest.approx(compute_expected_kappa(candidate) - compute_expected_kappa(baseline))


def test_non_numeric_rating_is_rejected():
    with pytest.raises(InputError, match="numeric ratings"):
        evalreport.score(make_ratings(["low", "medium", "high"]), **OPTIONS)
