"""Retries, uneven repeats, costs, summary rows, failure flags and the accounting of records."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support import make_ids, write_csv, write_jsonl, write_run

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle, make_vote_bundle
from evalreport.bundles.legacy_methods import Format2Methods
from evalreport.readers.adapters import junit
from evalreport.readers.adapters.base import EXCLUDED, PROPORTION_METRIC, Exclusion, Export, Response

pytestmark = pytest.mark.usefixtures("working_directory")


def get_counts(results, system=0):
    counts = json.loads(results.to_json())["records"][system]
    return counts["total"], counts["scored"], counts["missing"], counts["exclusions"]


def assert_bundle_reproduces(runs, **options):
    """`make_bundle` raises if the bundle's results differ from the study's."""
    files, _ = make_bundle(analyze_study(build_study(runs, options), "report"))
    assert "results.json" in files


@pytest.fixture
def write_export(monkeypatch):
    """Return a function that writes a file which an adapter reads as the given responses."""
    exports = {}
    monkeypatch.setattr(junit, "read_export", lambda file: exports[file.path.name])

    def write_file(name, responses, **settings):
        exports[name] = Export("Tool", responses, {"passed": PROPORTION_METRIC}, **settings)
        Path(name).write_text(f"<testsuite name='{name}'/>")
        return name

    return write_file


def write_retried_run(column="attempt"):
    attempts = {column: [10, 1, 2, 1, 1]}
    return write_csv("run.csv", id=[*"aaabc"], **attempts, passed=[1, 0, 0, 1, 0], total_cost=[1, 2, 4, 8, 3])


@pytest.mark.parametrize("column", ["attempt", "Retry", "try number"])
@pytest.mark.parametrize(
    ("retries", "estimate", "cost", "excluded_count"),
    [("last", 2 / 3, 6, 2), ("first", 1 / 3, 13 / 3, 2), ("repeats", 4 / 9, 40 / 9, 0)],
)
def test_retries_selects_the_attempts_that_count(column, retries, estimate, cost, excluded_count):
    results = evalreport.score(write_retried_run(column), retries=retries)
    assert {row.metric: row.estimate for row in results.scores} == pytest.approx(
        {"passed": estimate, "total_cost": cost}
    )
    assert get_counts(results) == (5, 5 - excluded_count, 0, {"other_attempt": 2} if excluded_count else {})
    assert_bundle_reproduces(["run.csv"], retries=retries)


def test_retries_is_asked_for_and_exclusions_are_reported(cli):
    run = write_retried_run()
    cli("score", run).assert_input_error("--retries last", "--retries first", "--retries repeats")
    assert "Excluded: 2 of 5 records" in cli("score --retries last", run).stdout
    cli("report --retries last -o report.html", run)
    assert "Excluded: 2 of 5 records" in Path("report.html").read_text()


def test_repeat_or_filter_on_attempt_column_needs_no_retries():
    run = write_retried_run()
    assert evalreport.score(run, metric="passed", repeat="attempt").score().estimate == pytest.approx(4 / 9)
    assert evalreport.score(run, metric="passed", where={"attempt": 1}).score().estimate == pytest.approx(1 / 3)


def test_retries_without_attempt_column_follow_row_order_within_filter(cli):
    run = write_csv("run.csv", id=[*"abaab"], split=["test"] * 3 + ["dev"] * 2, score=[0, 1, 1, 0, 0])
    cli("score --where split=test", run).assert_input_error("is repeated", "--retries last")
    results = evalreport.score(run, retries="last", where={"split": "test"})
    assert (results.score().estimate, get_counts(results)) == (1, (5, 2, 0, {"other_attempt": 1, "where": 2}))


@pytest.mark.parametrize(("attempts", "message"), [([1, 1], "is repeated"), (["a", "b"], "expected the number")])
def test_unordered_attempts_are_rejected(cli, attempts, message):
    write_csv("run.csv", id=["a", "a"], attempt=attempts, score=[0, 1])
    cli("score run.csv --retries last").assert_input_error("run.csv:3", message)


def test_retries_are_resolved_within_each_system_and_repeat():
    keys = [(system, trial, attempt) for system in ("old", "new") for trial in (1, 2) for attempt in (1, 2)]
    rows = [
        {"id": case, "system": system, "trial": trial, "attempt": attempt, "score": int(attempt == trial)}
        for case in "ab"
        for system, trial, attempt in keys
    ]
    for retries, response_count in (("last", 4), ("repeats", 8)):
        scores = evalreport.score(rows, retries=retries).scores
        assert [(row.estimate, row.responses) for row in scores] == [(0.5, response_count)] * 2


def make_repeats(counts):
    return [
        {"id": case, "epoch": repeat, "score": (index + repeat) % 2}
        for index, (case, count) in enumerate(zip(make_ids(len(counts)), counts, strict=True))
        for repeat in range(count)
    ]


@pytest.mark.parametrize(
    ("old_counts", "new_counts", "missing_counts"),
    [
        ([6, 2, 1, 1, 1], [6, 2, 1, 1, 1], [0, 0]),
        ([6, 2, 1, 1, 1], [5, 1, 1, 1, 1], [0, 1]),
        ([3, 3, 3, 3, 2], [3, 3, 3, 3, 2], [0, 0]),
        ([3, 3, 3, 3, 2], [3, 3, 3, 3, 1], [1, 2]),
        ([1, 1, 1, 1, 1], [4, 4, 3, 3, 1], [0, 5]),
    ],
)
def test_repeats_are_expected_as_the_runs_agree(old_counts, new_counts, missing_counts):
    runs = [write_jsonl("old.jsonl", make_repeats(old_counts)), write_jsonl("new.jsonl", make_repeats(new_counts))]
    results = evalreport.compare(*runs)
    assert [row.expected_responses - row.responses for row in results.scores] == missing_counts
    assert [get_counts(results, system)[2] for system in (0, 1)] == missing_counts
    assert_bundle_reproduces(runs)


def test_only_expected_repeats_are_imputed_as_failures():
    rows = [row | {"score": 1} for row in make_repeats([5, 2, 1, 1])]
    rows[5]["score"] = None
    assert evalreport.score(rows, missing="fail").score().estimate == (1 + 0.5 + 1 + 1) / 4


def test_single_run_with_few_short_cases_has_missing_repeats():
    row = evalreport.score(make_repeats([3, 3, 3, 2])).score()
    assert (row.responses, row.expected_responses) == (11, 12)


@pytest.mark.parametrize("column", ["cost", "total_cost_usd", "Price", "output_tokens"])
def test_cost_of_failed_call_counts_unless_it_is_zero(column):
    run = write_run("run.csv", [10, 1, 1, 0], column, exception=["budget exceeded", "", "", "refused"])
    row = evalreport.score(run, metric=column).score()
    assert (row.estimate, row.n, row.missing) == (4, 3, 1)
    assert_bundle_reproduces([run], metric=column)


@pytest.mark.parametrize("column", ["latency_s", "tokens_per_second", "cost_score"])
def test_other_values_of_failed_call_are_missing(column):
    run = write_run("run.csv", [10, 2, 2], column, exception=["reset", "", ""])
    assert evalreport.score(run, metric=column).score().estimate == 2


def test_format_2_expects_every_repeat_and_drops_failed_costs():
    rows = [row | {"cost": 1, "error": None} for row in make_repeats([3, 1, 1])]
    rows[-1] |= {"cost": 7, "error": "reset"}
    [score] = analyze_study(build_study([rows], {"metric": "cost"}), "score", Format2Methods()).findings.scores
    assert (score.estimate, score.responses, score.expected_responses) == (1, 4, 9)


@pytest.mark.parametrize(("label", "value", "index"), [("TOTAL", 2, 3), ("Average", 0.67, 0), ("mean:", 2 / 3, 1)])
@pytest.mark.parametrize("convert", [list, pd.DataFrame, lambda rows: write_jsonl("run.jsonl", rows)])
def test_summary_row_is_rejected_in_long_table(label, value, index, convert):
    scores = [("a", 1), ("b", 0), ("c", 1)]
    scores.insert(index, (label, value))
    rows = [{"id": case, "scorer": name, "score": score} for name in ("f1", "recall") for case, score in scores]
    with pytest.raises(evalreport.InputError, match="looks like a summary"):
        evalreport.score(convert(rows))


def test_case_named_like_a_summary_is_scored():
    assert evalreport.score({"max": 1, "min": 0, "sum": 1}).score().n == 3


@pytest.mark.parametrize(
    ("flag", "values", "options"),
    [
        ("timed_out", ["no", "yes"], {}),
        ("stop_reason", ["end_turn", "error"], {}),
        ("aborted", [0, 1], {"errors": "aborted"}),
        ("state", ["done", "killed"], {"errors": "state=killed"}),
    ],
)
def test_failure_flag_of_one_named_score_marks_its_response(flag, values, options):
    flags = [values[index == 0] for index in range(6)]
    run = write_csv(
        "run.csv", id=[*"aabbcc"], evaluator=["f1", "recall"] * 3, score=[0, 1, 1, 1, 1, 1], **{flag: flags}
    )
    results = evalreport.score(run, **options)
    assert [(row.metric, row.estimate, row.missing) for row in results.scores] == [("f1", 1, 1), ("recall", 1, 1)]


def test_long_table_row_without_metric_is_a_failed_call_or_an_error(cli):
    columns = {"id": [*"aabbcc"], "metric": ["f1", "recall", "f1", "recall", "f1", ""], "error": [""] * 5 + ["reset"]}
    row = evalreport.score(write_csv("run.csv", **columns, value=[1, 1, 1, 1, 0, ""])).score(metric="f1")
    assert (row.estimate, row.missing) == (1, 1)
    cli("score", write_csv("run.csv", **columns, value=[1] * 6)).assert_input_error("run.csv:7", "metric is empty")


def test_most_frequent_spelling_names_a_score():
    names = ["\uff46\uff11", "recall", "f1", "recall", "f1", "Recall"]
    results = evalreport.score(write_csv("run.csv", id=[*"aabbcc"], metric=names, value=[1] * 6))
    assert [(row.metric, row.n) for row in results.scores] == [("f1", 3), ("recall", 3)]


@pytest.mark.parametrize("extra_fields", [{}, {"reason": "note: fine"}, {"details": {"depth": 1}}])
def test_late_entry_with_another_field_is_not_lost(extra_fields):
    rows = [{"id": index, "scores": [{"name": "f1", "value": 1, **extra_fields}]} for index in range(300)]
    rows[-2]["scores"][0] |= {"value": 0, "timed_out": True}
    row = evalreport.score(write_jsonl("run.jsonl", rows)).score()
    assert (row.estimate, row.missing) == (1, 1)


def test_duplicate_score_in_long_table_is_a_duplicate_id(cli):
    write_csv("run.csv", id=[*"aabba"], metric=["f1", "recall"] * 2 + ["f1"], value=[0, 1, 1, 1, 1])
    cli("score run.csv").assert_input_error("run.csv:6", "is repeated")


@pytest.mark.parametrize(("flag", "values"), [("timeout", [True, False]), ("error_message", ["reset " * 30, None])])
def test_failure_flag_in_tool_file_marks_its_row(flag, values):
    rows = [
        {"user_input": f"q{index}", "response": "a", "faithfulness": min(index, 1), flag: values[index > 0]}
        for index in range(4)
    ]
    [row] = evalreport.score(write_jsonl("run.jsonl", rows)).scores
    assert (row.estimate, row.missing) == (1, 1)


@pytest.mark.parametrize("column", ["handles_errors", "no_exception", "assertions.status_ok", "error_handling"])
def test_check_named_like_a_failure_flag_is_asked_about(cli, column):
    write_run("run.csv", [1, 1, 0], "passed", **{column: ["true", "false", ""]})
    cli("score run.csv --metric passed").assert_input_error(f"--errors {column}", "--errors none")


@pytest.mark.parametrize("column", ["has_error", "is_timeout", "api_error", "timed_out", "error_occurred"])
def test_boolean_failure_flag_is_not_asked_about(column):
    run = write_run("run.csv", [0, 1, 1], "passed", **{column: ["true", "false", ""]})
    assert evalreport.score(run).score().missing == 1


def make_votes(**failure_fields):
    vote = {"model_a": "new", "model_b": "old"}
    votes = [vote | {"question_id": index, "winner": "b" if index == 0 else "a"} for index in range(5)]
    return votes + [vote | {"question_id": index, "winner": "tie"} | failure_fields for index in range(5, 12)]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"status": 500}, {}),
        ({"judge_error": "no verdict", "winner": "ERROR"}, {}),
        ({"aborted": True}, {"errors": "aborted"}),
    ],
)
def test_failed_votes_are_missing(fields, options):
    path = write_jsonl("votes.jsonl", make_votes(**fields))
    results = evalreport.rank(path, **options)
    assert (results.win_rates[0].estimate, get_counts(results)) == (0.8, (12, 5, 7, {}))
    assert "7 rows" in str(results)
    assert (
        "results.json" in make_vote_bundle(build_study([path], options).__replace__(runs=(), votes=(path,)), results)[0]
    )


def test_retried_votes_count_once(cli):
    votes = [vote | {"attempt": 1} for vote in make_votes(error="timeout")]
    votes += [vote | {"attempt": 2, "winner": "b", "error": None} for vote in votes[5:10]]
    cli("rank", write_jsonl("votes.jsonl", votes)).assert_input_error("--retries last")
    results = cli("rank votes.jsonl --retries last --json").json
    assert results["win_rates"][0]["estimate"] == 0.6
    assert [results["records"][0][key] for key in ("total", "scored", "missing", "excluded")] == [17, 10, 2, 5]


def test_records_account_for_filters_unlisted_ids_and_absent_cases():
    run = write_csv("run.csv", id=[*"abcde"], score=[1, "", "(not asked)", 1, 1])
    cases = write_csv("cases.csv", id=[*"abcdf"], split=["test", "test", "test", "dev", "test"])
    results = evalreport.score(run, cases=cases, where={"split": "test"})
    assert get_counts(results) == (6, 1, 2, {"where": 1, "unlisted": 1, "not_applicable": 1})


def make_responses(ids, **fields):
    return [Response(id=case, scores={"passed": 1}, **fields) for case in ids]


def test_planned_count_binds_for_several_systems(write_export):
    responses = make_responses("abc", system="old") + make_responses("ad", system="new")
    results = evalreport.score(write_export("run.xml", responses, expected_count=10))
    assert [(row.n, row.expected) for row in results.scores] == [(3, 5), (2, 5)]


def test_planned_repeats_are_missing_even_if_every_run_lacks_them(write_export):
    runs = [write_export(name, make_responses("aabc"), planned_repeats=3) for name in ("old.xml", "new.xml")]
    assert get_counts(evalreport.compare(*runs)) == (9, 4, 5, {})
    assert_bundle_reproduces(runs)


def test_tool_states_which_attempt_counts(write_export):
    responses = [Response(id="a", scores={"passed": 0}), *make_responses("a", attempt=2), *make_responses("b")]
    run = write_export("run.xml", responses, retries="last", reported_means={"passed": 1})
    assert [evalreport.score(run, retries=retries).score().estimate for retries in (None, "first")] == [1, 0.5]


def test_excluded_response_is_not_missing_unless_another_run_scores_its_case(write_export):
    stopped = Response(id="a", scores={"passed": 0}, exclusion=Exclusion.EARLY_STOPPING)
    responses = [*make_responses("abb"), stopped, *[Response(id="c", scores={"passed": EXCLUDED})] * 2]
    new = write_export("new.xml", responses, has_repeats=True)
    results = evalreport.score(new)
    assert (results.score().estimate, get_counts(results)) == (1, (6, 3, 0, {"early_stopping": 1, "by_tool": 2}))
    old = write_export("old.xml", make_responses("aabbcc"))
    assert get_counts(evalreport.compare(old, new), 1) == (6, 3, 2, {"early_stopping": 1})
    assert_bundle_reproduces([old, new])


def test_metric_that_a_tool_record_lacks_is_missing(write_export):
    responses = [Response(id="a", scores={"passed": 1, "tone": 1}), *make_responses("b")]
    assert evalreport.score(write_export("run.xml", responses)).score(metric="tone").missing == 1


def test_polars_series_has_a_name_and_no_ids():
    series = pl.Series("latency_s", [1.0, 3.0])
    row = evalreport.score(series).score()
    assert (row.metric, row.estimate) == ("latency_s", 2)
    with pytest.raises(evalreport.InputError, match="a Series without ids"):
        evalreport.compare(series, series.reverse())


def test_series_with_multiindex_reads_as_its_frame():
    frame = pd.DataFrame(make_repeats([2, 2, 2])).rename(columns={"score": "accuracy"}).set_index(["id", "epoch"])
    expected = evalreport.compare(frame, 1 - frame)
    assert evalreport.compare(frame["accuracy"], 1 - frame["accuracy"]).to_json() == expected.to_json()
    assert (expected.difference().metric, expected.difference().n) == ("accuracy", 3)
