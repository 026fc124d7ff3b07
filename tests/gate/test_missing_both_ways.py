"""Sensitivity analysis that counts missing answers as failures."""

import pytest

import evalreport


def test_fail_that_depends_on_missing_answers_is_inconclusive():
    before, after = [1] * 140 + [None] * 60, [0] * 20 + [1] * 180
    results = evalreport.decide(before, after, limit=-0.03)
    [rule] = results.decision.rules
    assert (rule.outcome, rule.next_step) == (
        "inconclusive",
        "Rerun the 60 missing answers, in place of any row that failed.",
    )
    assert all(figure in rule.reason for figure in ("−0.143", "+0.200"))
    assert all(figure in repr(results).partition("Each system")[0] for figure in ("-0.143", "+0.200"))
    assert evalreport.decide(before, after, limit=-0.03, missing="skip").decision.verdict == "do_not_ship"


def test_fail_that_holds_under_imputation_does_not_ship():
    assert (
        evalreport.decide([1] * 195 + [None] * 5, [0] * 60 + [1] * 140, limit=-0.03).decision.verdict == "do_not_ship"
    )


@pytest.mark.parametrize(("missing", "second"), [(100, 0.5), (11, 0.945), (10, None)])
def test_headline_adds_imputed_estimate_above_five_percent_missing(missing, second):
    results = evalreport.score([1] * (200 - missing) + [None] * missing)
    assert getattr(results.score().if_failed, "estimate", None) == second
    assert second is None or f"{second:.3f}" in repr(results).partition("Each system")[0]


def test_imputed_estimate_is_reported_when_sign_changes():
    row = evalreport.compare([1] * 196 + [None] * 4, [0] * 2 + [1] * 198).difference()
    assert row.estimate < 0 < row.if_failed.estimate


def test_difference_reports_scores_on_paired_cases():
    row = evalreport.compare([1, 0, 0, None, 1], [1, 1, 0, 0, None]).difference()
    assert row.alone == pytest.approx((1 / 3, 2 / 3))
    assert row.estimate == pytest.approx(row.alone[1] - row.alone[0])


def test_missing_fail_policy_counts_every_case():
    assert "over 200 cases, 60 missing counted as failures" in repr(
        evalreport.score([1] * 140 + [None] * 60, missing="fail")
    )
