"""`objective` and `candidate_count`, on synthetic runs."""

import json

import numpy as np
import pytest

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.bundles.verify import verify_bundle
from evalreport.stats.cross_validation import cross_validate_maximum
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_files

RULES = [{"metric": "score", "at_least": 0.85}]


def build_run(pass_count, cost):
    return [
        {"id": case, "score": int(case < pass_count), "cost": cost * (1 + case % 3) / 2, "topic": f"t{case % 80}"}
        for case in range(400)
    ]


RUNS = {
    "large": build_run(380, 0.09),
    "medium": build_run(372, 0.02),
    "slow": build_run(368, 0.05),
    "small": build_run(344, 0.01),
    "tiny": build_run(240, 0.005),
}
# The winner gains 7 cases and loses none, which passes a limit of 0 at 95% but not as the best of 10.
PROMPTS = {"current": [1] * 100 + [0] * 100, "winner": [1] * 107 + [0] * 93} | {
    f"prompt-{index}": [1] * (90 + index) + [0] * (110 - index) for index in range(9)
}
ROLES = {"baseline": "current", "candidate": "winner", "limit": 0}


def test_selects_the_cheapest_system_that_passes():
    results = evalreport.decide(runs=RUNS, rules=RULES, objective="cost")
    assert [(row.system, row.status, row.dominated_by) for row in results.selection.candidates] == [
        ("tiny", "fail", None),
        ("small", "inconclusive", None),
        ("medium", "selected", None),
        ("slow", "pass", "medium"),
        ("large", "pass", None),
    ]
    assert (results.decision.verdict, results.candidate) == ("ship", "medium")
    assert results.selection.estimate == pytest.approx(results.selection.observed)
    memo = results.text(".md", memo=True)
    assert "Ship medium: 3 of 5 candidates pass every rule" in memo
    assert "not settled: small" in memo
    assert "95%" not in memo.partition("Provenance")[0]
    assert results.table("selection").to_polars()["rule_1_outcome"].to_list()[:3] == ["fail", "inconclusive", "pass"]


def test_rules_use_the_bonferroni_level():
    [rule] = evalreport.decide(runs=RUNS, rules=RULES, objective="cost").decision.rules
    expected = evalreport.score(RUNS["medium"], metric="score", level=0.99).score()
    assert (rule.low, rule.high) == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize(("limit", "verdict"), [(0.95, "inconclusive"), (0.995, "do_not_ship")])
def test_no_system_is_selected_unless_one_passes(limit, verdict):
    results = evalreport.decide(runs=RUNS, rules=[{"metric": "score", "at_least": limit}], objective="cost")
    assert (results.decision.verdict, results.selection.system, results.selection.estimate) == (verdict, None, None)


def test_the_baseline_is_no_candidate():
    results = evalreport.decide(runs=RUNS, baseline="large", metric="score", limit=-0.06, objective="cost")
    assert (results.selection.system, results.selection.candidate_count) == ("medium", 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidate": "small"}, "objective.* cannot be combined with candidate"),
        ({"trend": True}, "objective.* cannot be combined with trend"),
        ({"budget": 400}, "objective.* cannot be combined with budget"),
        ({"method": "percentile"}, "objective.* cannot be combined with method"),
        ({"candidate_count": 2}, "among 5 candidates"),
        ({"candidate_count": 501}, "new cases"),
        ({"candidate_count": 0}, "from 1"),
    ],
)
def test_rejects_incompatible_options(options, message):
    with pytest.raises(InputError, match=message):
        evalreport.decide(runs=RUNS, rules=RULES, objective="cost", **options)


def test_asks_for_candidate_count_only_if_it_would_undo_the_ship():
    with pytest.raises(InputError, match="best of the 10 candidates"):
        evalreport.decide(runs=PROMPTS, **ROLES)
    assert evalreport.decide(runs=PROMPTS, candidate_count=1, **ROLES).decision.verdict == "ship"
    assert evalreport.decide(runs=PROMPTS, candidate_count=10, **ROLES).decision.verdict == "inconclusive"
    results = evalreport.decide(runs=PROMPTS, **ROLES | {"limit": -0.1})
    assert results.decision.verdict == "ship"
    assert "selection" not in json.loads(results.to_json())


def test_there_is_no_cross_validated_score_without_every_candidate():
    results = evalreport.decide(runs=PROMPTS, candidate_count=30, **ROLES)
    assert (results.selection.observed, results.selection.estimate) == (pytest.approx(0.535), None)
    assert "not corrected" in results.text(".md")


def test_cross_validation_removes_selection_bias():
    rng = np.random.default_rng(0)
    studies = (rng.random((300, 200, 30)) < 0.7).astype(float)
    estimates = [cross_validate_maximum(scores, np.ones_like(scores), seed=1) for scores in studies]
    assert studies.mean(axis=1).max(axis=1).mean() > 0.75
    assert np.mean(estimates) == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"runs": RUNS, "rules": RULES, "objective": "cost"},
        {"runs": RUNS, "rules": [{"metric": "score", "at_least": 0.7}], "objective": "score", "cluster": "topic"},
        {
            "runs": RUNS,
            "baseline": "large",
            "rules": [{"metric": "score", "no_regressions": True}],
            "objective": "cost",
        },
        {"runs": PROMPTS, "candidate_count": 10, **ROLES},
        {"runs": PROMPTS, "candidate_count": 1, **ROLES},
    ],
)
def test_bundles_verify(options, tmp_path):
    files, _ = make_bundle(analyze_study(build_study((), options), "report"))
    write_files(tmp_path, files)
    assert not verify_bundle(tmp_path).mismatches
