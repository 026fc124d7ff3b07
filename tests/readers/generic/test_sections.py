"""No section of a JSON document that could hold cases or errors is dropped."""

import json
import re
from pathlib import Path

import pytest

import evalreport

pytestmark = pytest.mark.usefixtures("working_directory")

CASE_LIST = [{"id": f"q{index}", "accuracy": 1} for index in range(20)]
CASE_MAP = {f"q{index}": {"accuracy": 1} for index in range(20)}
SCORE_MAP = {f"q{index}": 1 for index in range(20)}
NUMBERED_LIST = [{"id": index, "accuracy": 1} for index in range(20)]


def write_document(content):
    Path("run.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return "run.json"


def summarize_score(result):
    row = result.json["scores"][0]
    return round(row["estimate"], 3), row["n"], row["expected"]


def run_first_suggestion(cli, content):
    """Return the score with the first `--rows` that the error suggests."""
    result = cli("score", write_document(content))
    result.assert_input_error("several paths could hold cases or errors")
    return summarize_score(cli("score run.json --json", re.search(r"--rows \S+", result.stderr)[0]))


@pytest.mark.parametrize(
    "content",
    [
        {"main": CASE_MAP, "red_team": {"r1": {"accuracy": 0}}},
        {"main": CASE_MAP, "red_team": {"jailbreak": {"accuracy": 0}}},
        {"main": CASE_LIST, "extra": [{"task_id": "x", "accuracy": 0}]},
        {"main": CASE_LIST, "extra": {"x": {"accuracy": 0}}},
        {"a": {"b": CASE_LIST}, "c": {"d": {"e": [{"id": "x", "accuracy": 0}]}}},
        {"main": SCORE_MAP, "late": {"q99": 0}},
        {"main": SCORE_MAP, "policy": {"jailbreak": False}},
    ],
)
def test_second_section_of_cases_is_a_question_and_can_be_read(cli, content):
    assert run_first_suggestion(cli, content) == (round(20 / 21, 3), 21, 21)


@pytest.mark.parametrize(
    "content",
    [
        {"results": CASE_LIST, "crashed": {"q20": "oom", "q21": "oom"}},
        {"results": CASE_LIST, "pending": ["q20", "q21"]},
        {"results": NUMBERED_LIST, "pending": [20, 21]},
        {"results": CASE_LIST, "problems": [{"case": "q20", "why": "oom"}, {"case": "q21", "why": "oom"}]},
        {"results": CASE_LIST, "errors": ["The call timed out", "The call timed out"]},
        {"results": CASE_LIST, "errors": {"alpha": "timeout", "beta": "timeout"}},
        {"run": {"results": CASE_LIST}, "log": {"errors": ["q20", "q21"]}},
    ],
)
def test_possible_section_of_errors_is_a_question_and_can_be_read_as_missing(cli, content):
    assert run_first_suggestion(cli, content) == (1, 20, 22)


@pytest.mark.parametrize(
    "content",
    [
        {"results": CASE_LIST, "by_topic": [{"topic": "a", "accuracy": 1}]},
        {"results": [{"accuracy": 1}] * 20, "errors": [{"message": "timeout"}]},
        {**CASE_MAP, "errors": {"q20": "timeout", "q21": "timeout"}},
        {"old": {"cases": CASE_LIST}, "new": {"cases": CASE_LIST, "aborted": ["q20"]}},
        {"passed": CASE_LIST, "failed": [], "unfinished": ["q20"]},
    ],
)
def test_other_unread_sections_are_questions(cli, content):
    cli("score", write_document(content)).assert_input_error("several paths could hold cases or errors")


@pytest.mark.parametrize(
    ("content", "scored_count", "expected_count"),
    [
        ({"results": CASE_LIST, "errors": {"q20": "timeout", "q21": "timeout"}}, 20, 22),
        ({"results": CASE_MAP, "skippedTests": {"q20": {"code": 500}, "q21": {"code": 500}}}, 20, 22),
        ({"results": NUMBERED_LIST, "exceptions": {"30": "boom"}}, 20, 21),
        ({"results": CASE_LIST[:2], "errors": [{"id": f"x{index}", "code": 500} for index in range(5)]}, 2, 7),
        ({"results": CASE_LIST, "errors": {"q0": "timeout", "q1": None}}, 19, 20),
    ],
)
def test_failures_beside_the_cases_are_missing(cli, content, scored_count, expected_count):
    assert summarize_score(cli("score --json", write_document(content))) == (1, scored_count, expected_count)


@pytest.mark.parametrize(("passed", "failed"), [("passed", "failed"), ("Correct", "Incorrect")])
def test_maps_by_verdict_are_merged(passed, failed):
    content = {passed: CASE_MAP, failed: {f"x{index}": {"accuracy": 0} for index in range(5)}}
    assert evalreport.score(write_document(content)).score(metric="accuracy").estimate == 0.8


@pytest.mark.parametrize("cases", [CASE_LIST, CASE_MAP, NUMBERED_LIST])
def test_totals_and_settings_are_not_sections(cli, cases):
    content = {
        "results": cases,
        "summary": {"accuracy": 1.0, "n": 20, "pass_at": {"1": 0.5, "5": 0.9}},
        "error_counts": {"timeout": 0},
        "errors": [],
        "flags": {"dry_run": False},
        "config": {"model": "gpt-4", "seeds": [1, 2], "tags": ["nightly"], "overrides": ["a=1"], "cache": True},
        "messages": [{"role": "system", "content": "Be brief."}],
    }
    assert summarize_score(cli("score --json", write_document(content))) == (1, 20, 20)


def test_sections_with_a_common_id_keep_their_cases_apart(cli):
    content = {"main": CASE_LIST, "holdout": [{"id": case_id, "accuracy": 0} for case_id in ("q0", "x", "y")]}
    assert run_first_suggestion(cli, content) == (round(20 / 23, 3), 23, 23)
    results = evalreport.score("run.json", rows="main,holdout", where={"section": "holdout"})
    assert (results.score().estimate, results.score().n) == (0, 3)


def test_listed_section_may_be_absent_only_if_nothing_else_is_unread(cli):
    assert cli("score --rows results,crashed", write_document({"results": CASE_LIST})).exit_code == 0
    write_document({"results": CASE_LIST, "crashed": ["q20"]})
    cli("score run.json --rows results,crashd").assert_input_error("--rows results,crashed")


@pytest.mark.parametrize(
    "template",
    [
        '{"q0": {"accuracy": 0}, CASES}',
        '{"run": {"cases": {"q0": {"accuracy": 0}, CASES}}}',
        '{"cases": {"x1": {"accuracy": 0}}, "cases": {CASES}}',
        '{"x": {"accuracy": 0, "accuracy": 1}, CASES}',
    ],
)
def test_duplicate_key_is_rejected(cli, template):
    text = template.replace("CASES", json.dumps(CASE_MAP)[1:-1])
    cli("score", write_document(text)).assert_input_error("appears 2 times in one object")
