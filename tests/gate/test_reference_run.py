"""In a trend, a rule on a difference or ratio also fails if it fails against the reference run."""

from pathlib import Path

import numpy as np
import pytest
from support import make_ids, write_run

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.utils.errors import InputError
from evalreport.utils.files import write_files

# Each of twenty releases breaks 3 more of 600 cases, so the score falls from 0.92 to 0.82.
SCORES = {f"v{release:02}": (np.arange(600) >= 48 + 3 * release) * 1 for release in range(21)}
RUNS = {name: {"id": make_ids(600), "score": scores} for name, scores in SCORES.items()}


def test_cumulative_regression_fails():
    results = evalreport.trend(runs=RUNS, limit=-0.03)
    [rule] = results.decision.rules
    assert (rule.outcome, rule.cause, rule.reference_run) == ("fail", "cumulative_regression", "v00")
    assert (rule.estimate, rule.worse) == (pytest.approx(-0.1), 60)
    assert [score.system for score in rule.scores] == ["v00", "v20"]
    assert rule.reason.startswith("Against v00, the reference run, the difference is")
    assert "Against v19 alone it is" in rule.reason
    assert "no rule judges" not in results.text(memo=True)
    assert results.details().cases.featured == (0, 20)


def decide(runs=RUNS, rule=None, **options):
    rules = [{"metric": "score", **(rule or {"difference_at_least": -0.03})}]
    return evalreport.decide(runs=runs, trend=True, rules=rules, **options).decision.rules[0]


@pytest.mark.parametrize(
    ("reference_run", "outcome"), [("none", "pass"), ("v05", "fail"), ("v14", "pass"), ("v19", "pass"), ("v20", "pass")]
)
def test_rule_need_not_pass_against_the_reference_run(reference_run, outcome):
    assert decide(reference_run=reference_run).outcome == outcome


@pytest.mark.parametrize(("rule", "outcome"), [({"ratio_at_least": 0.96}, "fail"), ({"at_least": 0.7}, "pass")])
def test_only_differences_and_ratios_use_the_reference_run(rule, outcome):
    assert decide(rule=rule).outcome == outcome


def test_default_is_the_first_run_with_the_cases_of_the_rule():
    runs = {name: {**run, "topic": ["new"] * 600} for name, run in RUNS.items()}
    first_run = {"id": ["x1", "x2"], "score": [1, 0], "topic": ["old", "old"]}
    rule = decide({"v": first_run, **runs}, {"difference_at_least": -0.03, "where": {"topic": "new"}})
    assert rule.reference_run == "v00"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_run": "v99"}, "is not one of the runs"),
        ({"reference_run": "v10", "baseline": "v01", "candidate": "v02"}, "is later than the candidate"),
    ],
)
def test_invalid_reference_run_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        decide(**options)


def test_reference_run_needs_a_trend():
    with pytest.raises(InputError, match="applies only to a trend"):
        evalreport.decide(RUNS["v00"], RUNS["v01"], limit=-0.03, reference_run="baseline")


def test_path_names_the_reference_run_and_the_bundle_verifies(cli):
    paths = [write_run(f"{name}.csv", SCORES[name]) for name in ("v00", "v05", "v19", "v20")]
    result = cli("decide", *paths, "--trend --limit -0.03 --reference-run v05.csv")
    assert (result.exit_code, "Against v05, the reference run" in result.normalized_output) == (1, True)
    study = build_study(paths, {"trend": True, "limit": -0.03, "reference_run": "v05.csv"})
    files, _ = make_bundle(analyze_study(study, "report"))
    write_files(Path("bundle"), files)
    assert cli("verify bundle").exit_code == 0
