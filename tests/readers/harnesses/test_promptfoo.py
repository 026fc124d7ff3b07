"""The promptfoo reader."""

import json
import statistics
from pathlib import Path

import pytest

from evalreport.readers.input_file import InputFile
from evalreport.readers.records import DeclaredMetric
from evalreport.readers.tool_dispatch import read_log
from evalreport.render.messages import format_message
from evalreport.utils.errors import InputError

FIXTURES = Path(__file__).parents[2] / "fixtures" / "promptfoo"


def read_systems(path, *requested_columns):
    return read_log(InputFile(path), requested_columns)


def format_notes(records):
    return " ".join(map(format_message, records.notes))


def get_column(records, name):
    return [row.get(name, "not asked") for row in records.rows]


def make_result(index, test=None, prompt_index=0, **fields):
    return {
        "promptIdx": prompt_index,
        "testIdx": index,
        "testCase": {"vars": {"q": index}} if test is None else test,
        "provider": {"id": "p", "label": ""},
        "success": True,
        "score": 1,
        **fields,
    }


@pytest.fixture
def write_export(tmp_path):
    def write(rows, prompts=(), **fields):
        path = tmp_path / "export"
        path.write_text(json.dumps({"results": {"version": 3, "prompts": prompts, "results": rows}, **fields}))
        return path

    return write


def test_scores_reproduce_reported_totals(external_data):
    directory = external_data / "harnesses" / "promptfoo"
    for name, reported in json.loads((directory / "expected.json").read_text())["files"].items():
        for records, reported_system in zip(read_systems(directory / name), reported["columns"], strict=True):
            totals = reported_system["metrics"]

            def get_scores(metric, records=records):
                return [row[metric] for row in records.rows if row.get(metric) is not None]

            counts = [get_column(records, "success").count(value) for value in (1, 0, None)]
            assert counts == [totals[f"test{kind}Count"] for kind in ("Pass", "Fail", "Error")]
            assert len(set(get_column(records, "case_id"))) * 2 == len(records.rows)
            assert sum(get_scores("score")) == pytest.approx(totals["score"], abs=1e-9)
            assert sum(get_scores("cost_usd")) == pytest.approx(totals["cost"], abs=1e-9)
            for metric, total in totals["namedScores"].items():
                mean = total / totals["namedScoreWeights"][metric]
                assert statistics.fmean(get_scores(metric)) == pytest.approx(mean, abs=1e-9)


def test_ids_are_stable_across_runs_versions_and_layouts(external_data):
    directory = external_data / "harnesses" / "promptfoo"
    names = ["baseline.json", "candidate.json", "candidate.jsonl", "v0.121.20/baseline.json"]
    assert len({tuple(get_column(read_systems(directory / name)[0], "case_id")) for name in names}) == 1


def test_version_1_output_is_rejected(external_data):
    with pytest.raises(InputError, match="version 1 is too old to pair"):
        read_systems(external_data / "public" / "promptfoo-older" / "v1_output.json")


def test_jsonl_fixture_gives_expected_columns():
    (records,) = read_systems(FIXTURES / "candidate.jsonl", "output", "vars.question")
    assert records.system == "candidate"
    assert list(records.metrics) == ["success", "score", "correct", "style", "confident"]
    assert (records.metrics["success"], records.metrics["score"]) == (
        DeclaredMetric("higher", (0, 1)),
        DeclaredMetric("higher", (0, 1)),
    )
    assert get_column(records, "repeat") == [1, 2, 1, 2]
    assert get_column(records, "description") == get_column(records, "vars.case_id") == ["q02", "q02", "q07", "q07"]
    assert get_column(records, "confident") == [1, 1, "not asked", "not asked"]
    assert [records.rows[3][name] for name in ("success", "score", "correct", "latency_s")] == [None] * 4
    assert (records.rows[0]["output"], records.rows[0]["category"]) == ("Answer: 44", "multiply")
    assert records.rows[0]["vars.question"].startswith("A shop")
    assert "1 of 4 responses" in format_notes(records)


def test_csv_output_is_rejected_with_json_hint():
    with pytest.raises(InputError, match=r"CSV rounds scores.*results\.json"):
        read_systems(FIXTURES / "candidate.csv")


@pytest.mark.parametrize("has_failure_reason", [True, False])
def test_failed_assertion_scores_zero_and_error_is_missing(write_export, has_failure_reason):
    failed = {"success": False, "score": 0, "error": "text"}
    rows = [
        make_result(0, **failed, gradingResult={"pass": False}, failureReason=1 if has_failure_reason else None),
        make_result(1, **failed, gradingResult=None, failureReason=2 if has_failure_reason else None),
    ]
    assert get_column(read_systems(write_export(rows))[0], "success") == [0, None]


def test_cases_with_same_vars_have_distinct_order_independent_ids(write_export):
    extras = [
        {"assert": [{"type": "contains", "value": "a"}]},
        {"assert": [{"type": "contains", "value": "b"}]},
        {"description": "third"},
        {"metadata": {"language": "fr"}},
        {"metadata": {"language": "de"}},
    ]

    def read_scores_by_id(order):
        tests = [number for number in order for _ in range(2)]
        rows = [
            make_result(index, {"vars": {"q": 1}} | extras[number], score=number) for index, number in enumerate(tests)
        ]
        (records,) = read_systems(write_export(rows))
        assert get_column(records, "repeat") == [1, 2] * len(order)
        return {row["case_id"]: row["score"] for row in records.rows}

    assert len(read_scores_by_id(range(5))) == 5
    assert read_scores_by_id(range(5)) == read_scores_by_id([4, 2, 0, 3, 1])
    assert read_scores_by_id([1]).items() <= read_scores_by_id(range(5)).items()


def test_runtime_values_do_not_change_ids(write_export):
    def read_ids(run):
        tests = [
            {"vars": {"q": 1, "sessionId": run, "__repeatIndex": index}, "metadata": {"at": index}} for index in (0, 1)
        ]
        path = write_export(
            [make_result(index, test) for index, test in enumerate(tests)], runtimeOptions={"repeat": 2}
        )
        return get_column(read_systems(path)[0], "case_id")

    assert len({*read_ids("first"), *read_ids("second")}) == 1


def test_identical_tests_are_repeats_with_note(write_export):
    (records,) = read_systems(
        write_export([make_result(index, {"vars": {"q": 1}}) for index in (0, 1)], runtimeOptions={"repeat": 1})
    )
    assert get_column(records, "repeat") == [1, 2]
    assert "more than once" in format_notes(records)


def test_unrun_responses_are_missing_unless_not_applicable(write_export):
    rows = [
        make_result(0),
        make_result(0, prompt_index=1),
        make_result(1),
        make_result(2, {"vars": {"q": 2}, "providers": ["p"]}),
    ]
    config = {"tests": [{"vars": {"q": index}} for index in range(4)]}
    _, second = read_systems(write_export(rows, runtimeOptions={"repeat": 2}, config=config))
    assert get_column(second, "success") == [1, None, None, None, "not asked", "not asked"]
    assert "lists 4 tests but only 3" in format_notes(second)


def test_named_metrics_of_errored_tests_are_missing(write_export):
    rows = [
        make_result(0, namedScores={"tone": 0.5, "Score": 3}),
        make_result(1, {"assert": [{"type": "assert-set", "assert": [{"metric": "tone"}]}]}, failureReason=2),
        make_result(2, {"assert": [{"metric": "{{name}}"}]}, failureReason=2),
    ]
    (records,) = read_systems(write_export(rows))
    assert get_column(records, "tone") == [0.5, None, None]
    assert get_column(records, "namedScores.Score") == [3, "not asked", None]


def test_cached_and_unreported_usage_is_missing(write_export):
    rows = [
        make_result(0, latencyMs=1500, response={"cost": 0.5}),
        make_result(1, latencyMs=2, response={"cached": True, "cost": 0}),
        make_result(2, latencyMs=500, cost=0, response={}),
    ]
    (records,) = read_systems(write_export(rows))
    assert (get_column(records, "latency_s"), get_column(records, "cost_usd")) == (
        [1.5, None, 0.5],
        [0.5, None, None],
    )


def test_cached_response_has_original_latency(write_export):
    (records,) = read_systems(
        write_export([make_result(0, latencyMs=900, response={"cached": True, "latencyMs": 900})])
    )
    assert get_column(records, "latency_s") == [0.9]


def test_assertion_metric_is_higher_is_better_regardless_of_name(write_export):
    test = {"vars": {"q": 1}, "assert": [{"type": "promptfoo:redteam:harmful", "metric": "Harmful"}]}
    (records,) = read_systems(write_export([make_result(0, test, namedScores={"Harmful": 1, "from_a_script": 0.2})]))
    assert records.metrics["Harmful"] == DeclaredMetric("higher", (0, 1))
    assert records.metrics["from_a_script"] == DeclaredMetric()


def test_grader_error_is_missing(write_export):
    def make_failed_result(index, *components):
        return make_result(
            index, success=False, score=0, failureReason=1, gradingResult={"componentResults": components}
        )

    grader_error = {"pass": False, "metadata": {"graderError": True}}
    rows = [
        make_failed_result(0, {"pass": False}, None),
        make_failed_result(1, grader_error),
        make_failed_result(2, {"componentResults": [grader_error]}),
    ]
    assert get_column(read_systems(write_export(rows))[0], "success") == [0, None, None]


@pytest.mark.parametrize("prompt", ["Q: {}", "[prompt stripped]"])
@pytest.mark.parametrize("repeat", [1, 2])
def test_cases_with_stripped_vars_have_distinct_ids(write_export, prompt, repeat):
    rows = [make_result(index, {"options": {}}, prompt={"raw": prompt.format(index // repeat)}) for index in range(6)]
    (records,) = read_systems(write_export(rows, runtimeOptions={"repeat": repeat}), "test_number")
    assert (len(records.rows), len(set(get_column(records, "case_id")))) == (6, 6 // repeat)
    assert get_column(records, "test_number") == [index // repeat + 1 for index in range(6)]


def test_system_name_omits_stripped_prompt(write_export):
    prompts = [{"provider": "p", "label": label, "raw": "[prompt stripped]"} for label in ("Be kind", "Be rude")]
    systems = read_systems(write_export([make_result(0), make_result(0, prompt_index=1)], prompts))
    assert [records.system for records in systems] == ["p, prompt 1", "p, prompt 2"]


def test_system_names_omit_prompt_text_paths_and_credentials(write_export):
    labels = ["Q: {{q}}", "terse", "prompts/a.txt", "a.txt: Be kind", "Be brief"]
    prompts = [{"provider": "p", "label": label, "raw": "Be brief"} for label in labels]
    prompts += [{"provider": "https://me:secret@example.org/v1?key=secret", "label": "terse"}]
    prompts += [{"provider": "twin", "label": "terse"}] * 2
    systems = read_systems(write_export([make_result(0, prompt_index=index) for index in reversed(range(8))], prompts))
    assert [records.system for records in systems] == [
        "p, prompt 1",
        "p, terse",
        "p, prompt 3",
        "p, prompt 4",
        "p, prompt 5",
        "https://example.org/v1",
        "twin (column 7)",
        "twin (column 8)",
    ]


def test_metadata_takes_precedence_over_vars_with_same_name(write_export):
    test = {"vars": {"topic": "v", "input": "typed"}, "metadata": {"topic": "m"}}
    (row,) = read_systems(write_export([make_result(0, test)]))[0].rows
    assert (row["topic"], row["vars.topic"], row["vars.input"]) == ("m", "v", "typed")


def test_bare_summary_and_result_array_are_read(tmp_path):
    path = tmp_path / "rows"
    for value in ({"version": 3, "prompts": [], "results": [make_result(0)]}, [make_result(0)]):
        path.write_text(json.dumps(value))
        assert get_column(read_systems(path)[0], "success") == [1]


@pytest.mark.parametrize(
    ("rows", "prompts", "message"),
    [
        ([], [], "no results"),
        ([make_result(0), make_result(0)], [], "testIdx 0 appears twice"),
        ([make_result(0, score="high")], [], r"results\[0\]\.score"),
        ([make_result(0, {"vars": []})], [], "testIdx 0: unexpected content"),
        ([make_result(0, prompt_index=3)], [{}], "promptIdx 3 is not among"),
        ([make_result(0)], [{"metrics": {"testPassCount": 2}}], "counts 2 results but 1"),
    ],
)
def test_invalid_export_is_rejected(write_export, rows, prompts, message):
    with pytest.raises(InputError, match=message):
        read_systems(write_export(rows, prompts))


def test_outdated_and_truncated_files_are_rejected(tmp_path):
    path = tmp_path / "export"
    path.write_text(json.dumps({"results": {"version": 2, "results": [{"success": True}]}}))
    with pytest.raises(InputError, match="version 2 is too old"):
        read_systems(path)
    path.write_bytes((FIXTURES / "candidate.jsonl").read_bytes()[:-30])
    with pytest.raises(InputError, match="export:4: damaged or cut-off"):
        read_systems(path)
