"""The rules `no_regressions` and `every_case`, and their output as JUnit XML."""

from xml.etree import ElementTree

import pytest
from support import write_escaping_study, write_run

import evalreport

NO_REGRESSIONS = {"metric": "score", "no_regressions": True}
EVERY_CASE = {"metric": "score", "every_case": True}


def judge_rule(baseline, candidate, rule=NO_REGRESSIONS, **options):
    runs = (dict(zip("abcd", scores, strict=True)) for scores in (baseline, candidate))
    return evalreport.decide(*runs, rules=[rule], **options).decision.rules[0]


@pytest.mark.parametrize(
    ("baseline", "candidate", "outcome", "cases"),
    [
        ([1, 1, 0, 0], [1, 1, 1, 0], "pass", []),
        ([1, 1, 0, 0], [1, 0, 1, 1], "fail", ["b"]),
        ([1, 1, 0, 0], [1, None, 1, 1], "fail", ["b"]),
        ([1, 1, 0, 0], [1, 1, None, 1], "pass", []),
        ([1, None, 0, 1], [1, 1, 0, 1], "pass", []),
        ([1, None, 0, 1], [1, 0, 0, 1], "inconclusive", []),
        ([1, None, 0, 1], [0, 0, 0, 1], "fail", ["a"]),
        ([[1, 1], [1, 0], [0, 0], [1, 1]], [[1, 1], [0, 0], [0, 0], [1, 0]], "fail", ["d"]),
    ],
)
def test_no_regressions_outcome(baseline, candidate, outcome, cases):
    result = judge_rule(baseline, candidate)
    assert (result.outcome, result.cases) == (outcome, cases)


def test_no_regressions_follows_direction_and_missing_setting():
    assert judge_rule([0, 1, 0, 0], [1, 1, 0, 0], better="lower").cases == ["a"]
    assert judge_rule([1, None, 0, 1], [1, 0, 0, 1], missing="skip").outcome == "pass"


def test_limit_option_does_not_replace_no_regressions(cli, working_directory):
    write_run("old.csv", [0] * 200, "toxic")
    write_run("new.csv", [1] + [0] * 199, "toxic")
    (working_directory / "study.yml").write_text(
        "runs: {baseline: old.csv, candidate: new.csv}\nmetrics: {toxic: {better: lower}}\n"
        "rules: [{metric: toxic, no_regressions: true}]\n"
    )
    result = cli("decide study.yml --limit -0.2")
    assert result.exit_code == 1
    assert "Of 200 cases that the baseline passed, 1 failed: c0000." in result.stdout
    assert "must not fail in any case that the baseline passed" in cli("report study.yml --memo -o -").stdout
    assert cli("report study.yml -o report.html").exit_code == 0


def test_no_regressions_fails_on_case_dropped_from_trend():
    results = evalreport.decide(
        runs={"w1": {"a": 1, "b": 1}, "w2": {"a": 1, "c": 0}}, trend=True, rules=[NO_REGRESSIONS]
    )
    assert results.decision.rules[0].cases == ["b"]


def test_no_regressions_is_inconclusive_until_every_case_has_run():
    run = dict.fromkeys(map(str, range(30)), 1)
    assert evalreport.decide(run, dict(run), rules=[NO_REGRESSIONS], budget=50).decision.verdict == "inconclusive"


def test_no_regressions_needs_a_baseline():
    with pytest.raises(evalreport.InputError, match="needs two runs"):
        evalreport.decide({"a": 1, "b": 0}, rules=[NO_REGRESSIONS])


def test_every_case_names_failures_that_the_baseline_shares():
    result = judge_rule([1, 0, 1, None], [1, 0, 0, 0], EVERY_CASE)
    assert (result.cases, result.shared_failures, result.shared_cases) == (["b", "c", "d"], 1, ["b"])
    assert result.reason.endswith("The baseline fails 1 of them too: b.")
    assert evalreport.decide({"a": 1, "b": 0}, rules=[EVERY_CASE]).decision.rules[0].shared_failures is None


def test_junit_has_a_test_for_each_rule_and_fails_unless_it_passes():
    rules = [NO_REGRESSIONS, EVERY_CASE, {"metric": "score", "difference_at_least": -0.01}]
    root = ElementTree.fromstring(evalreport.decide([1, 0] * 20, [1, 0] * 20, rules=rules).text(".xml").encode())
    assert (root.get("tests"), root.get("failures")) == ("3", "2")
    failures = [[failure.get("type") for failure in case.iter("failure")] for case in root.iter("testcase")]
    assert failures == [[], ["fail"], ["inconclusive"]]


def test_junit_escapes_text_and_needs_a_rule(cli, working_directory):
    assert cli("report", write_escaping_study(working_directory), "-o results.xml").exit_code == 0
    assert ElementTree.parse("results.xml").find("testsuite").get("name").startswith("<img src=x>")
    cli("report a.jsonl b.jsonl -o other.xml").assert_input_error("a test for each rule")
