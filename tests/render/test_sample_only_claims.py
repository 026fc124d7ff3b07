"""Where the safe bound does not support a flag or a fail, the sentence claims only the sampled cases."""

import numpy as np
import pytest

import evalreport


def build_scores(case_count, change):
    baseline = np.linspace(0.3, 0.8, case_count)
    return baseline, baseline + change + np.resize([0.01, -0.01], case_count)


@pytest.mark.parametrize(("change", "flag"), [(0.02, "better"), (-0.02, "worse")])
@pytest.mark.parametrize(("case_count", "sample_only"), [(50, True), (400, False)])
def test_flag_is_qualified_until_the_safe_bound_supports_it(change, flag, case_count, sample_only):
    results = evalreport.compare(*build_scores(case_count, change))
    text = " ".join(str(results).split())
    assert (results.difference().significant, results.difference().sample_only) == (True, sample_only)
    assert f"is {flag} than baseline" in text
    assert (f"is {flag} than baseline on these" in text) == sample_only


@pytest.mark.parametrize(("case_count", "sample_only"), [(50, True), (400, False)])
def test_fail_is_qualified_until_the_safe_bound_supports_it(case_count, sample_only):
    [rule] = evalreport.decide(*build_scores(case_count, -0.05), limit=-0.03).decision.rules
    assert rule.outcome == "fail"
    assert ("That holds for these cases" in rule.reason) == sample_only


def test_leaderboard_is_qualified():
    runs = {name: build_scores(50, change)[1] for name, change in (("a", 0), ("b", 0.02), ("c", 0.04))}
    assert "c is first of 3 on these cases" in " ".join(str(evalreport.compare(runs=runs)).split())
