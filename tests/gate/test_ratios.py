"""Limits on the candidate over the baseline."""

import numpy as np
import pytest
from scipy import optimize, stats

import evalreport
from evalreport import InputError
from evalreport.stats.ratios import compute_ratio_interval
from evalreport.stats.types import Sample


def draw_costs(seed, factor, cases=60):
    rng = np.random.default_rng(seed)
    before = rng.gamma(4, size=cases)
    return before, before * factor * rng.gamma(10, 0.1, cases)


def test_fieller_limits_invert_paired_t_test():
    before, after = draw_costs(0, 1.3)
    computed = compute_ratio_interval(Sample(before), after, None)
    limits = [
        optimize.brentq(lambda r: stats.ttest_rel(after, r * before).pvalue - 0.05, computed.estimate, search_bound)
        for search_bound in (0.1, 9)
    ]
    assert (computed.estimate, computed.low, computed.high) == pytest.approx((after.mean() / before.mean(), *limits))


def test_ratio_intervals_cover_true_ratio():
    rng = np.random.default_rng(1)
    means = [
        compute_ratio_interval(Sample(before), after, None)
        for before, after in (draw_costs(seed, 1.2) for seed in range(400))
    ]
    rates = [
        compute_ratio_interval(Sample(1.0 * (rng.random(100) < 0.4)), 1.0 * (rng.random(100) < 0.48), (0, 1))
        for _ in range(200)
    ]
    for computed in (means, rates):
        assert np.mean([interval.low <= 1.2 <= interval.high for interval in computed]) > 0.92


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize(("factor", "verdict"), [(10, "do_not_ship"), (1, "ship"), (1.2, "inconclusive")])
@pytest.mark.parametrize("size", [0.001, 1000])
def test_percentage_limit_without_scale_is_relative(statistic, factor, verdict, size):
    before, after = (size * values for values in draw_costs(2, factor, 400))
    decision = evalreport.decide(
        before, after, scale="unbounded", better="lower", statistic=statistic, limit="-20%"
    ).decision
    [rule], measure = decision.rules, getattr(np, statistic)
    assert (decision.verdict, rule.kind, rule.limit) == (verdict, "ratio_at_most", 1.2)
    assert rule.estimate == pytest.approx(measure(after) / measure(before), rel=1e-4)
    assert "by more than 20%" in rule.statement


def test_percentage_rule_without_scale_is_relative():
    options = {"scale": "unbounded", "rules": [{"metric": "score", "difference_at_most": "20%"}], "metric": "score"}
    assert evalreport.decide([0.01, 0.02] * 50, [0.1, 0.19] * 50, **options).decision.verdict == "do_not_ship"


@pytest.mark.parametrize(
    ("values", "limit", "cause"),
    [([-1.5, 2.5, -0.5], 1.2, "under zero"), ([1, 2, 3], -0.2, "write a rise of 20% as 1.2")],
)
def test_negative_values_or_limit_are_rejected(values, limit, cause):
    with pytest.raises(InputError, match=cause):
        evalreport.decide(
            values,
            values,
            metrics={"score": {"scale": "unbounded"}},
            rules=[{"metric": "score", "ratio_at_most": limit}],
        )


def test_zero_baseline_is_inconclusive():
    rules = [{"metric": "score", "ratio_at_most": 1.2}]
    decision = evalreport.decide(
        [0] * 200, [0] * 199 + [1], metrics={"score": {"better": "lower"}}, rules=rules
    ).decision
    assert decision.verdict == "inconclusive"
