"""The adapters, on files that the tools wrote. tests/fixtures/adapters/README.md gives the origin of each."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support import FIXTURES, write_csv, write_jsonl

import evalreport

pytestmark = pytest.mark.usefixtures("working_directory")

ADAPTERS = FIXTURES / "adapters"


def summarize_score(path, metric, **options):
    row = evalreport.score(ADAPTERS / path, **options).score(metric=metric)
    return round(row.estimate, 3), row.n, row.expected


def load_fixture(path):
    return json.loads((ADAPTERS / path).read_text())


def write_text(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return Path(name).absolute()


def write_junit(test_cases, test_count):
    return write_text("run.xml", f'<testsuite tests="{test_count}">{"".join(test_cases)}</testsuite>')


@pytest.mark.parametrize(
    ("path", "metric", "expected"),
    [
        ("arena_hard/battles.jsonl", "win_share_by_question", (0.5, 8, 8)),
        ("bfcl/run.json", "accuracy", (0.8, 10, 10)),
        ("deepeval/skip_candidate.json", "success", (1, 6, 10)),
        ("junit/candidate.xml", "passed", (0.9, 10, 10)),
        ("langfuse/candidate.jsonl", "accuracy", (1, 9, 10)),
        ("lighteval/run.parquet", "metric.em", (0.75, 40, 40)),
        ("mlflow/run.csv", "exact/value", (0.6, 5, 6)),
        ("mlflow/run.csv", "safety/value", (0.75, 4, 6)),
        ("openai_evals/run.jsonl", "accuracy", (0.75, 8, 8)),
        ("ragas/noise.csv", "noise_sensitivity(mode=relevant)", (0.3, 4, 4)),
        ("swe_bench/run.json", "resolved", (0.3, 10, 10)),
    ],
)
def test_fixture_has_expected_score(path, metric, expected):
    assert summarize_score(path, metric) == expected


@pytest.mark.parametrize(
    ("tool", "suffix", "metric", "expected_difference", "pair_count"),
    [
        ("azure_ai", "json", "coherence.coherence", -1, 4),
        ("deepeval", "json", "Relevancy", -0.5, 4),
        ("junit", "xml", "passed", -0.1, 10),
        ("langfuse", "jsonl", "accuracy", 0, 9),
        ("ragas", "json", "tool_call_accuracy", -0.5, 6),
    ],
)
def test_fixture_runs_are_paired(tool, suffix, metric, expected_difference, pair_count):
    runs = (ADAPTERS / tool / f"{name}.{suffix}" for name in ("run", "candidate"))
    row = evalreport.compare(*runs).difference(metric=metric)
    assert (row.estimate, row.n) == (pytest.approx(expected_difference), pair_count)


@pytest.mark.parametrize(
    ("path", "expected_directions"),
    [
        ("lighteval/run.parquet", {"metric.em": "higher"}),
        ("mlflow/run.csv", {"safety/value": None, "exact/value": None}),
        ("ragas/noise.csv", {"noise_sensitivity(mode=relevant)": "lower"}),
        ("braintrust/run.json", {"correct": "higher", "judge": None, "hallucination": None}),
    ],
)
def test_metrics_have_only_stated_directions(cli, path, expected_directions):
    metrics = cli("score --json", ADAPTERS / path).json["metrics"]
    assert {metric["name"]: metric["better"] for metric in metrics} == expected_directions


def test_bfcl_crashed_calls_are_missing(cli):
    result = cli(
        "decide --limit -0.03 --baseline run", ADAPTERS / "bfcl/run.json", ADAPTERS / "bfcl/candidate_score.json"
    )
    assert result.exit_code == 3


def test_harbor_planned_trials_are_missing_for_every_system():
    assert [(row.n, row.expected) for row in evalreport.score(ADAPTERS / "harbor/run.json").scores] == [(2, 6)] * 2


def test_junit_first_attempt_of_a_rerun_test_is_a_failure():
    path = write_junit(['<testcase name="a"/>'] * 2 + ['<testcase name="b"/>', '<testcase name="a"/>'], test_count=2)
    assert summarize_score(path, "passed") == (1, 2, 2)
    assert summarize_score(path, "passed", retries="first") == (0.5, 2, 2)


def test_junit_error_in_the_last_attempt_is_missing():
    test_cases = ['<testcase name="a"/>', '<testcase name="a"><error/></testcase>', '<testcase name="b"/>']
    assert summarize_score(write_junit(test_cases, test_count=2), "passed") == (1, 1, 2)


def test_junit_retries_that_the_report_counts_require_retries_option(cli):
    test_cases = ['<testcase name="a"><failure/></testcase>', '<testcase name="a"/>', '<testcase name="b"/>']
    path = write_junit(test_cases, test_count=3)
    cli("decide --limit -0.5 --baseline run", path, write_text("new.xml", path.read_text() + "\n")).assert_input_error(
        "--retries"
    )
    assert summarize_score(path, "passed", retries="last") == (1, 2, 2)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('status="notrun" result="suppressed"', (1, 1, 2)),
        ('status="run" result="skipped"', (1, 1, 2)),
        ('status="disabled"', (1, 1, 2)),
        ('status="PENDING"', (1, 1, 2)),
        ('status="fail"', (0.5, 2, 2)),
        ('status="run" result="completed"', (1, 2, 2)),
    ],
)
def test_junit_status_attributes_decide_whether_a_test_ran(attributes, expected):
    path = write_junit(['<testcase name="a"/>', f'<testcase name="b" {attributes}/>'], test_count=2)
    assert summarize_score(path, "passed") == expected


def test_deepeval_metric_of_another_test_function_is_not_missing():
    run = load_fixture("deepeval/skip_candidate.json")
    for index, case in enumerate(run["testCases"]):
        case["name"] = f"test_with_{len(case['metricsData'])}_metrics[{index}]"
    path = write_text("run.json", run)
    assert summarize_score(path, "success") == (1, 10, 10)
    assert summarize_score(path, "Exact Match") == (1, 6, 6)


def test_deepeval_success_is_not_gated_when_one_run_skips_a_metric_entirely(cli):
    run = load_fixture("deepeval/skip_run.json")
    for case in run["testCases"]:
        case["metricsData"] = [result for result in case["metricsData"] if result["name"] == "Other"]
    runs = ADAPTERS / "deepeval/skip_run.json", write_text("new.json", run | {"metricsScores": []})
    cli("decide --limit -0.9 --candidate new", *runs).assert_input_error("Exact Match", "--metric Other")
    assert cli("decide --limit -0.9 --candidate new --metric Other --better higher", *runs).exit_code != 2


def test_deepeval_rerun_of_a_failed_test_is_a_retry():
    run = load_fixture("deepeval/skip_run.json")
    run["testCases"].insert(0, run["testCases"][0] | {"success": False})
    path = write_text("run.json", run | {"metricsScores": []})
    assert summarize_score(path, "success", retries="last") == (1, 10, 10)
    assert summarize_score(path, "success", retries="first") == (0.9, 10, 10)


def test_deepeval_span_scores_are_checked_against_totals():
    run = load_fixture("deepeval/candidate.json")
    run["testCases"][0]["trace"]["retrieverSpans"][0]["metricsData"][0]["score"] = 0.25
    with pytest.raises(evalreport.InputError, match="Relevancy sums to"):
        evalreport.score(write_text("run.json", run))


def test_swe_bench_verdict_asks_about_instances_that_were_not_evaluated(cli):
    runs = ADAPTERS / "swe_bench/run.json", write_text("new.json", load_fixture("swe_bench/run.json"))
    result = cli("decide --limit -0.9 --candidate new", *runs)
    result.assert_input_error("1 in run, 1 in new")
    missing_option, official_option = re.findall(r"--errors \S+", result.stderr)
    for option, scored_count in ((missing_option, 9), (official_option, 10)):
        assert cli("decide --limit -0.9 --candidate new --json", option, *runs).json["scores"][0]["n"] == scored_count


@pytest.mark.parametrize("id_field", ["uid", "question_id"])
def test_arena_hard_judgments_swap_sides_and_weigh_decisive_verdicts(id_field):
    verdicts = [("B>>A", "A>B"), ("A>B", "A=B"), ("B>A", None)]
    rows = [
        {id_field: f"u{index}", "model": "m", "games": [{"score": first}, second and {"score": second}]}
        for index, (first, second) in enumerate(verdicts)
    ]
    path = Path(write_jsonl("run.jsonl", rows)).absolute()
    assert summarize_score(path, "win_share_by_question") == (round((1 + 0.25) / 2, 3), 2, 3)
    assert summarize_score(path, "win_share") == (round(4.5 / 6, 3), 2, 3)


def test_arena_hard_runs_against_different_references_are_rejected():
    text = (ADAPTERS / "arena_hard/run.jsonl").read_text()
    with pytest.raises(evalreport.InputError):
        evalreport.compare(write_text("old.jsonl", text), write_text("new.jsonl", text.replace("o3-mini", "weak")))


def test_ragas_conversations_saved_as_csv_are_paired():
    for name in ("run", "candidate"):
        rows = load_fixture(f"ragas/{name}.json")
        scores = [row["tool_call_accuracy"] for row in rows]
        write_csv(f"{name}.csv", user_input=[repr(row["user_input"]) for row in rows], agent_goal_accuracy=scores)
    row = evalreport.compare("run.csv", "candidate.csv").difference()
    assert (row.estimate, row.n) == (-0.5, 6)


def test_openai_evals_sample_without_a_result_is_missing():
    rows = [json.loads(line) for line in (ADAPTERS / "openai_evals/run.jsonl").read_text().splitlines()]
    path = Path(write_jsonl("run.jsonl", [rows[0], *rows[2:-1]])).absolute()
    assert summarize_score(path, "accuracy") == (round(5 / 7, 3), 7, 8)
    assert any("did not finish" in note for note in evalreport.score(path).notes)


def test_lighteval_directory_is_one_run_of_several_tasks():
    frame = pl.read_parquet(ADAPTERS / "lighteval/run.parquet")
    Path("details").mkdir()
    for task in ("arc|0", "gsm|5"):
        document = pl.col("doc").struct.with_fields(task_name=pl.lit(task))
        frame.with_columns(document).write_parquet(f"details/details_{task[:3]}.parquet")
    assert [(row.metric, row.estimate, row.n) for row in evalreport.score("details").scores] == [
        ("metric.em", 0.75, 80)
    ]


def test_lighteval_corpus_metric_is_omitted():
    corpus_input = pl.struct(golds=pl.lit("a"), preds=pl.lit("b")).alias("bleu")
    frame = pl.read_parquet(ADAPTERS / "lighteval/run.parquet")
    frame.with_columns(pl.col("metric").struct.with_fields(corpus_input)).write_parquet("run.parquet")
    assert [row.metric for row in evalreport.score("run.parquet").scores] == ["metric.em"]


@pytest.mark.parametrize("value", ["1", "0.5000"])
def test_trec_eval_rejects_a_repeated_line(value):
    with pytest.raises(evalreport.InputError, match="appears twice"):
        evalreport.score(write_text("run.txt", f"map\tq1\t{value}\n" * 2))
