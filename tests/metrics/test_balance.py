"""The `balance` option, which gives each group of cases the same total weight."""

import numpy as np
import pandas as pd
import pytest
from support import make_ids

import evalreport

SUBJECTS = np.repeat(["law", "maths", "art"], [150, 40, 10])


def make_run(seed, missing_count=0):
    rng = np.random.default_rng(seed)
    scores = 1.0 * (rng.random(200) < np.repeat([0.9, 0.5, 0.2], [150, 40, 10]))
    scores[rng.permutation(200)[:missing_count]] = np.nan
    return pd.DataFrame({"id": make_ids(200), "score": scores, "subject": SUBJECTS, "half": np.arange(200) % 3 == 0})


def test_balanced_score_is_mean_of_group_means_despite_missing_scores():
    baseline, candidate = make_run(0, missing_count=30), make_run(1, missing_count=20)
    results = evalreport.compare(baseline, candidate, balance="subject", by="half")
    assert results.score("baseline").estimate == pytest.approx(baseline.groupby("subject").score.mean().mean())
    assert results.difference().estimate == pytest.approx(
        (candidate.score - baseline.score).groupby(SUBJECTS).mean().mean()
    )
    expected_slice_score = candidate[candidate.half].groupby("subject").score.mean().mean()
    assert results.score("candidate", half=True).estimate == pytest.approx(expected_slice_score)
    assert "each subject weighs alike" in " ".join(repr(results).partition("Each system")[0].split())


def test_balance_matches_equivalent_weight_column():
    run = make_run(2).assign(w=np.repeat([1 / 150, 1 / 40, 1 / 10], [150, 40, 10]))
    balanced, weighted = (
        evalreport.score(run, metric="score", balance="subject").score(),
        evalreport.score(run, weight="w").score(),
    )
    assert (balanced.low, balanced.high, balanced.effective_n) == pytest.approx(
        (weighted.low, weighted.high, weighted.effective_n)
    )


def test_percent_option_changes_text_but_not_json():
    default, in_percent = (
        evalreport.decide([1] * 200, [1] * 149 + [0] * 51, limit=-0.03, percent=percent) for percent in (False, True)
    )
    assert in_percent.to_json() == default.to_json()
    assert all(text in repr(in_percent) for text in ("74.5%", "-25.5 points", "more than 3 points"))
