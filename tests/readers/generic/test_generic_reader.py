"""The generic reader, on files of tools that are not in the registry."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import write_csv, write_jsonl

import evalreport
from evalreport.readers.generic import path_search
from evalreport.readers.input_file import InputFile
from evalreport.readers.tool_dispatch import read_log

pytestmark = pytest.mark.usefixtures("working_directory")

OLD_SCORES, NEW_SCORES = [1] * 6 + [0] * 6, [1] * 9 + [0] * 3
TOTALS = {"summary": {"accuracy": 0.5, "n": 12}, "by_topic": {"a": 0.5, "b": 0.5}}


def write_json(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content))
    return name


def make_cases(scores, name="id"):
    return [{name: f"q{index}", "accuracy": score} for index, score in enumerate(scores)]


def map_by_id(scores, value):
    return {f"q{index}": value(score) for index, score in enumerate(scores)}


def make_named_scores(score):
    return [{"name": "accuracy", "score": score, "reason": "why"}, {"name": "tone", "score": 0.5}]


SHAPES = {
    "a list": lambda scores: {"id": "run", **TOTALS, "results": make_cases(scores)},
    "a deep list": lambda scores: {"run": {"config": {"seed": 1}, "v1.2": {"items": make_cases(scores)}}},
    "named cases": lambda scores: {"tests": make_cases(scores, "name"), "seed": 1},
    "questions": lambda scores: {"tests": make_cases(scores, "question")},
    "suites": lambda scores: {"suites": [{"title": "a", "tests": make_cases(scores)[index::2]} for index in (0, 1)]},
    "named suites": lambda scores: {
        "suites": [
            {"name": "a", "tests": [record | {"note": ""} for record in make_cases(scores, "name")[index::2]]}
            for index in (0, 1)
        ]
    },
    "a long table of questions": lambda scores: [
        {"question": f"why {index}"} | record
        for index, score in enumerate(scores)
        for record in make_named_scores(score)
    ],
    "verdicts among scores": lambda scores: [
        {"id": index, "wait": 7, "checks": [{"name": "fits", "passed": score}, {"name": "tone", "score": 0.5}]}
        for index, score in enumerate(scores)
    ],
    "lists by verdict": lambda scores: {
        verdict: [record for record in make_cases(scores) if record["accuracy"] == score]
        for score, verdict in enumerate(["failed", "passed"])
    },
    "a map": lambda scores: map_by_id(scores, lambda score: {"accuracy": score}),
    "a map of scores": lambda scores: {"model": "m", "scores": map_by_id(scores, int)},
    "a map of repeats": lambda scores: {"eval": map_by_id(scores, lambda score: [{"accuracy": score}] * 2)},
    "a map of judges": lambda scores: map_by_id(scores, lambda score: {"a": {"score": score}, "b": {"score": score}}),
    "named scores": lambda scores: [
        {"id": index, "results": make_named_scores(score)} for index, score in enumerate(scores)
    ],
    "nested named scores": lambda scores: {
        "cases": map_by_id(scores, lambda score: {"metrics": make_named_scores(score)})
    },
    "a long table": lambda scores: [
        {"id": index} | record for index, score in enumerate(scores) for record in make_named_scores(score)
    ],
    "a split frame": lambda scores: {"columns": ["id", "accuracy"], "data": list(map(list, enumerate(scores)))},
    "a frame": lambda scores: {"id": {index: f"q{index}" for index in range(12)}, "accuracy": dict(enumerate(scores))},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_compare_detects_each_json_shape(shape):
    row = evalreport.compare(
        write_json("old.json", SHAPES[shape](OLD_SCORES)), write_json("new.json", SHAPES[shape](NEW_SCORES))
    ).difference()
    assert (row.estimate, row.n) == (0.25, 12)


@pytest.mark.parametrize(
    "content",
    [
        {
            "old": map_by_id(OLD_SCORES, lambda score: {"resolved": bool(score)}),
            "new": map_by_id(NEW_SCORES, lambda score: {"resolved": bool(score)}),
        },
        {"old": map_by_id(OLD_SCORES, int), "new": map_by_id(NEW_SCORES, int)},
        {"runs": {"old": make_cases(OLD_SCORES), "new": make_cases(NEW_SCORES)}},
        {"old": {"seed": 1, "cases": make_cases(OLD_SCORES)}, "new": {"seed": 1, "cases": make_cases(NEW_SCORES)}},
        {
            "runs": [
                {"model": "old", "cases": make_cases(OLD_SCORES)},
                {"model": "new", "cases": make_cases(NEW_SCORES)},
            ]
        },
        [{"model": "old", "cases": make_cases(OLD_SCORES)}, {"model": "new", "cases": make_cases(NEW_SCORES)}],
    ],
)
def test_keys_that_contain_the_same_cases_are_systems(content):
    results = evalreport.score(write_json("all.json", content))
    assert {row.system: (row.estimate, row.n) for row in results.scores} == {"old": (0.5, 12), "new": (0.75, 12)}


@pytest.mark.parametrize(
    "dev_cases", [make_cases(NEW_SCORES, "task_id"), [{"id": "other", "accuracy": 0}, {"id": "more", "accuracy": 0}]]
)
def test_ambiguous_record_path_error_suggests_valid_rows_option(cli, dev_cases):
    write_json("run.json", {"test": make_cases(OLD_SCORES), "dev": dev_cases})
    result = cli("score run.json")
    result.assert_input_error("test (12)", "dev (")
    assert cli("score run.json --json", re.findall(r"--rows \S+", result.stderr)[-1]).json["scores"][0]["n"] == 12
    cli("score run.json --rows tests").assert_input_error('no records at "tests"', "--rows test")


@pytest.mark.parametrize(("new_models", "systems"), [("ab", ["old", "new"]), ("cd", [*"abcd"])])
def test_multi_system_files_error_suggests_valid_option(cli, new_models, systems):
    for name, models, scores in (("old.json", "ab", OLD_SCORES), ("new.json", new_models, NEW_SCORES)):
        write_json(name, {model: map_by_id(scores, lambda score: {"resolved": bool(score)}) for model in models})
    result = cli("compare old.json new.json")
    result.assert_input_error("several systems")
    scores = cli("compare old.json new.json --json", re.search(r"--\w+ \S+", result.stderr)[0]).json["scores"]
    half = len(systems) // 2
    assert {row["system"]: row["estimate"] for row in scores} == dict(
        zip(systems, [0.5] * half + [0.75] * half, strict=True)
    )


def test_cases_in_sibling_error_lists_are_missing():
    content = {"results": make_cases(OLD_SCORES), "errors": [{"id": "x", "message": "boom"}], "skipped": ["y"]}
    row = evalreport.score(write_json("run.json", content)).score()
    assert (row.n, row.expected) == (12, 14)


def test_verdict_lists_are_merged_when_one_is_empty():
    content = {"passed": [{"id": "a"}, {"id": "b"}], "failed": [], "errors": [{"id": "c"}]}
    row = evalreport.score(write_json("run.json", content)).score(metric="verdict")
    assert (row.estimate, row.n, row.expected) == (1, 2, 3)


def test_named_score_with_error_is_missing():
    rows = [{"id": index, "scores": [{"name": "accuracy", "value": 1, "error": None}]} for index in range(3)]
    rows[0]["scores"][0] |= {"value": 0, "error": "judge crashed"}
    row = evalreport.score(write_jsonl("run.jsonl", rows)).score()
    assert (row.estimate, row.n, row.expected) == (1, 2, 3)


@pytest.mark.parametrize("count", [4, 300])
def test_long_csv_is_pivoted_unless_its_value_column_is_requested(count):
    columns = {"metric": ["accuracy"] * count + ["recall"] * count, "value": [1] * count + [0, 1] * (count // 2)}
    run = write_csv("run.csv", id=[*range(count)] * 2, **columns)
    assert {row.metric: row.estimate for row in evalreport.score(run).scores} == {"accuracy": 1, "recall": 0.5}
    assert evalreport.score(run, metrics="value", where={"metric": "recall"}).score().estimate == 0.5


def test_long_table_with_attempts_requires_retries_or_repeat_option(cli):
    write_csv("run.csv", id=[*"aaaabbbb"], attempt=[1, 1, 2, 2] * 2, metric=["x", "y"] * 4, value=[1, 0] * 3 + [0, 0])
    cli("score run.csv").assert_input_error("--retries repeats")
    assert [row["estimate"] for row in cli("score run.csv --repeat attempt --json").json["scores"]] == [0.75, 0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"a": inner},
        lambda inner: {"a": inner, "b": {}},
        lambda inner: [{"model": "m", "a": inner}],
        lambda inner: {"a": [inner]},
    ],
)
def test_path_search_visits_each_node_at_most_twice(monkeypatch, wrap):
    document, visits, search = "x", Counter(), path_search._PathSearch._search_node
    for _ in range(14):
        document = wrap(document)

    def count_visit(self, node, *arguments):
        visits[id(node)] += 1
        return search(self, node, *arguments)

    monkeypatch.setattr(path_search._PathSearch, "_search_node", count_visit)
    assert path_search.find_record_paths(document) == [] and max(visits.values()) <= 2


def test_named_score_is_primary_metric_when_first_case_has_no_scores():
    rows = [
        {"id": index, "wait": 7 + index, "graders": [{"name": "tone", "score": 1}] if index else []}
        for index in range(3)
    ]
    assert evalreport.score(write_jsonl("run.jsonl", rows)).scores[0].metric == "tone"


def test_read_log_returns_none_for_plain_tables():
    people = write_csv("a.csv", id=[1, 2, 3], Name=["a", "b", "a"], score=[1, 0, 1])
    retrievals = [{"id": index, "correct": 1, "docs": [{"name": f"title {index}", "score": 0.3}]} for index in range(5)]
    judged = [{"id": index, "judge": {"name": "j", "score": 1}} for index in range(3)]
    single_object = write_json("d.json", {"id": 1, "score": 1, "messages": [{"role": "user", "content": "x"}]})
    for name in (people, write_jsonl("b.jsonl", retrievals), write_jsonl("c.jsonl", judged), single_object):
        assert read_log(InputFile(Path(name)), ()) is None


def test_summary_file_in_run_directory_is_ignored():
    write_json("runs/old.json", {"results": make_cases(OLD_SCORES)})
    write_json("runs/new.json", {"results": make_cases(NEW_SCORES)})
    write_json("runs/summary.json", TOTALS | {"runs": {"old": {"accuracy": 0.5}, "new": {"accuracy": 0.75}}})
    assert sorted(evalreport.score("runs").systems) == ["new", "old"]


KEYS = st.sampled_from(
    ["id", "name", "score", "value", "metric", "model", "errors", "columns", "data", "0", "q1", "q2", "*", "", "a.b"]
)
VALUES = st.recursive(
    st.sampled_from([None, 0, 1, 0.5, True, "a", "pass", "", 10**30]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=25,
)


@settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.dictionaries(KEYS, VALUES, max_size=4) | st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=4),
    st.none() | KEYS,
)
def test_arbitrary_json_gives_results_or_input_error(cli, content, rows):
    result = cli("score", write_json("run.json", content), *([f"--rows={rows}"] if rows else []))
    assert result.exit_code in (0, 2) and "Traceback" not in result.stderr


def make_numbered_cases(scores, **fields):
    return {str(index): {"accuracy": score, **fields} for index, score in enumerate(scores)}


def test_decide_rejects_keys_that_could_be_systems_or_tasks(cli):
    write_json("run.json", {"gsm": make_numbered_cases(OLD_SCORES), "arc": make_numbered_cases(NEW_SCORES)})
    decide = "decide run.json --limit -0.5 --candidate arc"
    cli(decide).assert_input_error("or tasks", "--system system", "--rows gsm")
    for answer in (["--system system"], ["--rows", "*"]):
        assert cli(decide, *answer, "--json").json["baseline"] == "gsm"
    assert [row.estimate for row in evalreport.score("run.json").scores] == [0.5, 0.75]
    assert evalreport.score("run.json", rows="gsm").score().estimate == 0.5


@pytest.mark.parametrize(
    "content",
    [
        {"baseline": make_numbered_cases(OLD_SCORES), "new": make_numbered_cases(NEW_SCORES)},
        {
            "old": make_numbered_cases(OLD_SCORES, question="Why?"),
            "new": make_numbered_cases(NEW_SCORES, question="Why?"),
        },
        {"old": map_by_id(OLD_SCORES, int), "new": map_by_id(NEW_SCORES, int)},
        [{"model": name, "cases": [{"id": index, "accuracy": 1} for index in range(12)]} for name in ("old", "new")],
    ],
)
def test_decide_accepts_unambiguous_systems(cli, content):
    assert (
        cli("decide", write_json("run.json", content), "--limit -0.5 --candidate new --json").json["candidate"] == "new"
    )


@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize(
    ("entry", "scored_count"),
    [({"name": " Accuracy"}, 12), ({"name": "ACCURACY"}, 12), ({"name": None}, 11), ({"name": ""}, 11), ({}, 11)],
)
def test_score_name_variants_are_merged_and_unnamed_scores_are_missing(index, entry, scored_count):
    records = [
        {"id": f"q{case}", "scores": [{"name": "accuracy", "score": score}]} for case, score in enumerate(OLD_SCORES)
    ]
    records[index]["scores"] = [entry | {"score": 1}]
    row = evalreport.score(write_json("run.json", {"cases": records})).score()
    assert (row.metric, row.total, row.n, row.expected) == ("accuracy", scored_count - 6, scored_count, 12)


def test_duplicate_score_name_spellings_in_a_record_are_rejected():
    scores = [{"name": "accuracy", "score": 1}, {"name": "Accuracy", "score": 0}]
    with pytest.raises(evalreport.InputError, match="two columns are named"):
        evalreport.score(write_json("run.json", {"cases": [{"id": case, "scores": scores} for case in "abc"]}))
