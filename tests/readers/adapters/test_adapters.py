"""Every adapter, on a synthetic file in its tool's format.

Each make_NAME function takes (case index, score) pairs, and returns the contents of a file for the adapter NAME.
"""

import copy
import csv
import json
import pkgutil
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES

import evalreport
from evalreport.readers import adapters
from evalreport.readers.input_file import InputFile
from evalreport.readers.registry import ADAPTERS
from evalreport.readers.tool_dispatch import read_log
from evalreport.utils.errors import InputError

# In each file, case 0 has no valid result, and the others have these scores.
OLD_SCORES, NEW_SCORES = [None, *[1] * 6, *[0] * 5], [None, *[1] * 9, *[0] * 2]


def make_deepeval(scores):
    def make_case(index, score):
        result = {"name": "Exact Match", "threshold": 0.5, "success": bool(score)}
        result |= {"error": "PRIVATE"} if score is None else {"score": score}
        return {"name": "test_case_0", "input": f"PRIVATE {index}", "success": bool(score), "metricsData": [result]}

    totals = [{"metric": "Exact Match", "scores": [score for _, score in scores if score is not None]}]
    return {"testCases": [make_case(*pair) for pair in scores], "conversationalTestCases": [], "metricsScores": totals}


def make_pydantic_evals(scores):
    def make_case(position, index):
        return {"name": f"Case {position}", "inputs": f"PRIVATE {index}", "metadata": {"topic": "x"}}

    scored_cases = [(make_case(position, index), score) for position, (index, score) in enumerate(scores)]
    cases = [
        case | {"scores": {}, "assertions": {"Equals": {"value": bool(score)}}}
        for case, score in scored_cases
        if score is not None
    ]
    return {
        "cases": cases,
        "failures": [case | {"error_message": "PRIVATE"} for case, score in scored_cases if score is None],
    }


def make_helm(scores):
    def make_stats(score):
        means = {"num_references": 4, "exact_match": score}
        return [
            {"name": {"name": name, "split": "test"}} | ({} if mean is None else {"mean": mean})
            for name, mean in means.items()
        ]

    return [
        {"instance_id": f"id{index}", "train_trial_index": 0, "stats": make_stats(score)} for index, score in scores
    ]


def make_mlflow(scores):
    data = [[f"PRIVATE {index}", f"PRIVATE {score}", 7, score] for index, score in scores]
    return {"columns": ["inputs", "outputs", "token_count", "exact_match/v1/score"], "data": data}


def make_azure_ai(scores):
    def make_row(line, index, score):
        evaluator_cells = {
            "f1_score": score,
            "f1_threshold": 0.5,
            "f1_result": "pass" if score else "fail",
            "f1_total_tokens": 9,
        }
        outputs = {f"outputs.f1.{name}": None if score is None else value for name, value in evaluator_cells.items()}
        return {"inputs.query": f"PRIVATE {index}", "inputs.response": f"{score}", **outputs, "line_number": line}

    mean = sum(score or 0 for _, score in scores) / (len(scores) - 1)
    return {"rows": [make_row(line, *pair) for line, pair in enumerate(scores)], "metrics": {"f1.f1_score": mean}}


def make_swe_bench(scores):
    def select_ids(value):
        return [f"org__repo-{index}" for index, score in scores if score == value]

    lists = {
        "resolved_ids": select_ids(1),
        "unresolved_ids": select_ids(0)[1:],
        "empty_patch_ids": select_ids(0)[:1],
        "error_ids": select_ids(None),
        "infra_failure_ids": select_ids(None),
    }
    return {
        "resolved_instances": len(select_ids(1)),
        "submitted_ids": [*select_ids(1), *select_ids(0), *select_ids(None), "not-run-1"],
        **lists,
    }


def make_terminal_bench(scores):
    trials = [
        {"id": random.random(), "task_id": f"t{index}", "is_resolved": score and bool(score)}
        for index, score in scores * 2
    ]
    return {"results": trials, "n_resolved": sum(bool(trial["is_resolved"]) for trial in trials)}


def make_harbor(scores):
    def make_trial(index, score):
        exception = {"exception_type": "AgentTimeoutError" if score == 0 else "RuntimeError"} if not score else None
        result = {"verifier_result": {"rewards": {"reward": score or 0}}, "exception_info": exception}
        return {"task_name": f"t{index}", "trial_name": f"t{index}__x", **result}

    return {"n_total_trials": len(scores), "stats": {}, "trial_results": [make_trial(*pair) for pair in scores]}


def make_evalplus(scores):
    def make_samples(score):
        return [{"base_status": "pass" if score else "timeout", "plus_status": "pass", "solution": "PRIVATE"}]

    return {
        "date": "d",
        "hash": "h",
        "eval": {f"HumanEval/{index}": make_samples(score) for index, score in scores if score is not None},
    }


def make_mt_bench(scores):
    def make_row(index, score, turn):
        rating = [-1, 0][turn - 1] if score is None else score + 1
        return {
            "question_id": index,
            "model": "m",
            "judge": ["j"],
            "judgment": "PRIVATE",
            "score": rating,
            "turn": turn,
        }

    return format_jsonl(make_row(index, score, turn) for index, score in scores for turn in (2, 1))


def make_arena_hard(scores):
    rows = [
        (index, "model_b" if score else "model_a")
        for index, score in scores
        if score is not None
        for _ in range(1 + 2 * score)
    ]
    return format_jsonl(
        {"question_id": index, "model_a": "ref", "model_b": "m", "winner": winner} for index, winner in rows
    )


def make_trec_eval(scores):
    rows = [("map", index, score) for index, score in scores if score is not None]
    rows += [("num_q", "all", len(scores)), ("map", "all", f"{sum(row[2] for row in rows) / len(scores):.4f}")]
    return "".join(f"{measure:22}\t{query}\t{value}\n" for measure, query, value in rows)


def make_junit(scores):
    inner = {1: "", 0: "<failure>PRIVATE</failure>", None: "<error/>"}
    tests = "".join(
        f'<testcase classname="a" name="t{index}" time="0.1">{inner[score]}</testcase>' for index, score in scores
    )
    return f'<?xml version="1.0"?><testsuites><testsuite tests="{len(scores)}">{tests}</testsuite></testsuites>'


def make_ragas(scores):
    return format_csv(
        {"": line, "user_input": f"PRIVATE\n{index}", "response": "1", "context_recall": score}
        for line, (index, score) in enumerate(scores)
    )


def make_langsmith(scores):
    def make_row(index, score):
        run = {"error": "PRIVATE" if score is None else None, "feedback.correct": score or 0, "execution_time": 1}
        return {"inputs.q": f"PRIVATE {index}", **run, "example_id": f"e{index}", "id": random.random()}

    return format_csv(make_row(*pair) for pair in scores)


def make_langfuse(scores):
    def make_row(index, score):
        trace = {
            "id": random.random(),
            "bookmarked": False,
            "input": json.dumps({"q": f"PRIVATE {index}"}),
            "output": "x",
        }
        return trace | {"latency": 2, "accuracy": None if score is None else json.dumps([score])}

    return format_csv(make_row(*pair) for pair in scores)


def make_braintrust(scores):
    spans = []
    for index, score in scores:
        trace = {"root_span_id": str(random.random()), "scores": None}
        spans.append(trace | {"span_parents": ["root"], "input": {}, "scores": {"Factuality": score or 0}})
        spans.append(trace | {"input": f"PRIVATE {index}", "error": "PRIVATE" if score is None else None})
    return {"events": spans}


def make_bfcl(scores):
    def make_failure(index, score):
        return {
            "id": f"simple_{index}",
            "valid": False,
            "error": {"error_type": "inference_error" if score is None else ""},
        }

    for name in ("old", "new"):
        Path(f"{name}_result.json").write_text(
            format_jsonl({"id": f"simple_{index}", "result": "x"} for index, _ in scores)
        )
    totals = {"accuracy": 0.5, "correct_count": sum(score or 0 for _, score in scores), "total_count": len(scores)}
    return format_jsonl([totals, *(make_failure(index, score) for index, score in scores if not score)])


def make_openai_evals(scores):
    rows = [{"spec": {"completion_fns": ["m"], "eval_name": "t.dev.v0"}}]
    for index, score in scores:
        event = {
            "sample_id": f"t.dev.{index}",
            "type": "match",
            "data": {"correct": bool(score), "expected": "PRIVATE"},
        }
        rows.append(event | {"type": "error", "data": {"message": "PRIVATE"}} if score is None else event)
    return format_jsonl(rows)


def format_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def format_csv(rows):
    rows = list(rows)
    with open("table", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return Path("table").read_text()


def write_file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return name


def read_content(content, *requested_columns):
    (records,) = read_log(InputFile(Path(write_file("old.json", content))), requested_columns)
    return records


def get_column(records, name):
    return [row.get(name, "not asked") for row in records.rows]


def index_scores(scores):
    return list(enumerate(scores))


def get_adapter_name(make_export):
    return make_export.__name__.removeprefix("make_")


def get_options(make_export):
    """Return the options under which case 0 is missing. SWE-bench counts it as unresolved by default."""
    return {"errors": "not_evaluated"} if make_export is make_swe_bench else {}


REGISTERED_NAMES = [adapter.name for adapter in ADAPTERS]
METRIC_BY_BUILDER = {
    make_deepeval: "Exact Match",
    make_pydantic_evals: "Equals",
    make_helm: "exact_match",
    make_mlflow: "exact_match/v1/score",
    make_azure_ai: "f1.f1_score",
    make_swe_bench: "resolved",
    make_terminal_bench: "resolved",
    make_harbor: "reward",
    make_evalplus: "plus",
    make_mt_bench: "score",
    make_arena_hard: "win_share_by_question",
    make_trec_eval: "map",
    make_junit: "passed",
    make_ragas: "context_recall",
    make_langsmith: "correct",
    make_langfuse: "accuracy",
    make_braintrust: "Factuality",
    make_bfcl: "accuracy",
    make_openai_evals: "accuracy",
}
for_each_adapter = pytest.mark.parametrize("make_export", METRIC_BY_BUILDER, ids=get_adapter_name)
pytestmark = pytest.mark.usefixtures("working_directory")


def test_every_registered_adapter_has_a_synthetic_file():
    # Lighteval writes Parquet, and these tests edit text.
    assert set(REGISTERED_NAMES) - {"lighteval"} == {get_adapter_name(make_export) for make_export in METRIC_BY_BUILDER}


def test_every_adapter_module_is_registered():
    modules = {module.name for module in pkgutil.iter_modules(adapters.__path__)}
    assert modules - {"base", "conversion"} == set(REGISTERED_NAMES)


@pytest.mark.parametrize("name", REGISTERED_NAMES)
def test_every_registered_adapter_has_a_readable_fixture(name):
    (path,) = (FIXTURES / "adapters" / name).glob("run.*")
    logs = read_log(InputFile(path), ())
    assert logs and not any(log.is_generic for log in logs)


@for_each_adapter
def test_exports_are_scored_and_paired_regardless_of_row_order(cli, make_export):
    old, new = (
        write_file("old.json", make_export(index_scores(OLD_SCORES))),
        write_file("new.json", make_export(index_scores(NEW_SCORES)[::-1])),
    )
    options = get_options(make_export)
    single_run = evalreport.score(old, **options).score(metric=METRIC_BY_BUILDER[make_export])
    assert (single_run.estimate % 1, single_run.n) == (pytest.approx(6 / 11), 11)
    assert single_run.expected == (11 if make_export in (make_evalplus, make_arena_hard) else 12)
    difference = evalreport.compare(old, new, **options).difference(metric=METRIC_BY_BUILDER[make_export])
    assert (difference.estimate, difference.n) == (pytest.approx(3 / 11), 11)
    assert cli("report", old, new, "-o", "report.html").exit_code == 0
    assert "PRIVATE" not in Path("report.html").read_text()


@for_each_adapter
def test_direction_is_declared_where_the_tool_defines_it(make_export):
    direction = read_content(make_export(index_scores(OLD_SCORES))).metrics[METRIC_BY_BUILDER[make_export]].better
    assert direction == (None if make_export in (make_langsmith, make_langfuse, make_braintrust) else "higher")


@for_each_adapter
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reencoded_export_gives_same_score(make_export, encoding):
    path = Path(write_file("old.json", make_export(index_scores(OLD_SCORES))))
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    results = evalreport.score(path, **get_options(make_export))
    assert results.score(metric=METRIC_BY_BUILDER[make_export]).estimate % 1 == pytest.approx(6 / 11)


def corrupt_randomly(value, rng):
    if rng.random() < 0.02:
        return rng.choice([None, [], {}, "", "x", -1, 1e300, 10**30, True, [[]], [{}], {"": None}, [None]])
    if isinstance(value, dict):
        return {key: corrupt_randomly(inner, rng) for key, inner in value.items() if rng.random() > 0.01}
    return [corrupt_randomly(inner, rng) for inner in value] if isinstance(value, list) else value


@for_each_adapter
def test_corrupt_export_gives_results_or_input_error(cli, make_export):
    rng, original = random.Random(0), make_export(index_scores(OLD_SCORES))
    text = Path(write_file("old.json", original)).read_text()
    for _ in range(15):
        start = rng.randrange(len(text))
        truncated = text[:start] + rng.choice(["", text[start + rng.randrange(1, 30) :]])
        write_file(
            "old.json",
            truncated if isinstance(original, str) or rng.random() < 0.2 else corrupt_randomly(original, rng),
        )
        result = cli("score old.json")
        assert result.exit_code in (0, 2) and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("make_export", "cases_key"),
    [
        (make_deepeval, "testCases"),
        (make_azure_ai, "rows"),
        (make_swe_bench, "resolved_ids"),
        (make_terminal_bench, "results"),
    ],
)
def test_export_that_contradicts_reported_totals_is_rejected(make_export, cases_key):
    content = make_export(index_scores(OLD_SCORES))
    del content[cases_key][1]
    with pytest.raises(InputError, match="own total says"):
        read_content(content)


def test_trec_eval_rejects_mismatched_totals_and_totals_without_queries():
    text = make_trec_eval(index_scores(OLD_SCORES))
    with pytest.raises(InputError, match="own total says"):
        read_content(text.replace("\t1\t1\n", "\t1\t0.5\n"))
    with pytest.raises(InputError, match="with -q"):
        read_content("".join(line for line in text.splitlines(True) if "all" in line))


@pytest.mark.parametrize(("passes_when_high", "better"), [(True, "higher"), (False, "lower")])
def test_deepeval_direction_is_inferred_from_verdicts(passes_when_high, better):
    content = make_deepeval(index_scores([1, 0]))
    for result in (case["metricsData"][0] for case in content["testCases"]):
        result |= {"name": "Toxicity", "success": result["success"] == passes_when_high}
    assert read_content({"testRunData": content | {"metricsScores": []}}).metrics["Toxicity"].better == better


def test_duplicate_questions_are_clustered_unless_evenly_repeated():
    records = read_content(make_ragas([(1, 1), (2, 0), (1, 0)]))
    first, other, duplicate = get_column(records, records.cluster)
    assert first == duplicate != other and len(set(get_column(records, "case_id"))) == 3
    assert get_column(read_content(make_ragas([(1, 1), (2, 0), (1, 0), (2, 0)])), "repeat") == [1, 1, 2, 2]


def test_spreadsheet_title_is_skipped_and_summary_row_is_rejected():
    text = make_ragas(index_scores(OLD_SCORES))
    assert read_content(f"sep=,\nMy results\n\n{text}  \n").rows == read_content(text).rows
    with pytest.raises(InputError, match="looks like a summary"):
        read_content(f"{text},Average,,0.5\n")


@pytest.mark.parametrize("index_column", ["Unnamed: 0.1", "index"])
def test_ragas_ignores_saved_index_column(index_column):
    rows = [{"user_input": f"q{index}", "response": "x", "faithfulness": 1, index_column: index} for index in range(3)]
    assert list(read_content(format_csv(rows)).metrics) == ["faithfulness"]


def test_unnamed_last_column_is_rejected_until_named(cli):
    rows = [{"user_input": f"q{index}", "response": "x", "faithfulness": 1, "": index} for index in range(3)]
    cli("score", write_file("run.csv", format_csv(rows))).assert_input_error("column 4 has a value but no header")
    assert list(read_content(format_csv(rows).replace("faithfulness,", "faithfulness,index")).metrics) == [
        "faithfulness"
    ]


def test_directory_of_trec_eval_text_files_is_read_as_runs():
    write_file("runs/old.txt", make_trec_eval(index_scores(OLD_SCORES)))
    write_file("runs/new.txt", make_trec_eval(index_scores(NEW_SCORES)))
    write_file("runs/README.txt", "Two runs of May.\n")
    scores = evalreport.score("runs").scores
    assert {row.system: row.estimate for row in scores} == pytest.approx({"old": 6 / 11, "new": 9 / 11})


def test_ragas_empty_score_column_is_a_metric():
    rows = [{"user_input": index, "response": "x", "faithfulness": None, "context_recall": 1} for index in "ab"]
    assert list(read_content(format_csv(rows)).metrics) == ["faithfulness", "context_recall"]


def test_pydantic_evals_runs_are_repeats_and_failed_evaluator_is_missing():
    content = make_pydantic_evals(index_scores([1, 1]))
    for run, case in enumerate(content["cases"], 1):
        case |= {"name": f"sum [{run}/2]", "source_case_name": "sum", "inputs": "1+1"}
    content["cases"][1] |= {"assertions": {}, "evaluator_failures": [{"name": "Equals"}]}
    records = read_content(content)
    assert [(row["case_id"], row["repeat"], row["Equals"]) for row in records.rows] == [("sum", 1, 1), ("sum", 2, None)]


def test_helm_splits_and_perturbations_are_separate_metrics():
    unperturbed, other = make_helm(index_scores([1, 0]))
    other["stats"][1]["name"]["split"] = "valid"
    typos = copy.deepcopy(unperturbed) | {
        "perturbation": {"name": "typos", "robustness": True, "computed_on": "perturbed"}
    }
    typos["stats"][1]["mean"] = 0
    records = read_content([unperturbed, other, typos])
    assert {name: get_column(records, name) for name in records.metrics} == {
        "exact_match": [1, "(not asked)"],
        "exact_match,valid": ["(not asked)", 0],
        "exact_match,typos": [0, "(not asked)"],
    }


def test_totals_without_cases_are_rejected_with_valid_hint(cli):
    totals = [{"name": {"name": "exact_match", "split": "test"}, "count": 1, "sum_squared": 1}]
    write_file("helm/per_instance_stats.json", make_helm(index_scores(OLD_SCORES)))
    cli("score", write_file("helm/stats.json", totals)).assert_input_error("per_instance_stats.json")
    assert cli("score helm/per_instance_stats.json").exit_code == cli("score helm").exit_code == 0

    scores = write_file("score/m/live/v4_score.json", make_bfcl(index_scores(OLD_SCORES)))
    cli("score", scores).assert_input_error("only the cases that failed", "v4_result.json")
    write_file("result/m/live/v4_result.json", Path("old_result.json").read_text())
    assert evalreport.score(scores).score().n == 11

    job = make_harbor(index_scores(OLD_SCORES))
    trials = job.pop("trial_results")
    cli("score", write_file("job/result.json", job)).assert_input_error("the job's directory")
    for trial in trials[:-1]:
        write_file(f"job/{trial['trial_name']}/result.json", trial)
    row = evalreport.score("job").score()
    assert (row.n, row.expected) == (10, 12)


def test_junit_skip_is_missing_and_teardown_error_is_merged():
    inner = ["<skipped/>", '<skipped type="pytest.xfail"/>', "<failure/>", "<error/>"]
    tests = "".join(f'<testcase name="{name}">{child}</testcase>' for name, child in zip("abcc", inner, strict=True))
    assert get_column(read_content(f"<testsuite>{tests}</testsuite>"), "passed") == [None, 0, 0]


def test_langfuse_score_export_has_one_metric_per_name():
    rows = [("t1", "a", 1, "NUMERIC"), ("t1", "b", 0, "BOOLEAN"), ("t2", "a", 0.5, "NUMERIC"), ("t2", "c", 0, "TEXT")]
    records = read_content(
        format_csv(dict(zip(("traceId", "name", "value", "dataType"), row, strict=True)) for row in rows)
    )
    assert {name: get_column(records, name) for name in records.metrics} == {"a": [1, 0.5], "b": [0, None]}


def test_arena_hard_pooled_share_has_clustered_standard_error():
    row = evalreport.score(write_file("battles.jsonl", make_arena_hard(index_scores(OLD_SCORES)))).score(
        metric="win_share"
    )
    share = 18 / 23
    residuals = [3 * (1 - share)] * 6 + [-share] * 5
    error = (11 / 10 * sum(residual**2 for residual in residuals)) ** 0.5 / 23
    assert (row.estimate, row.standard_error) == pytest.approx((share, error))


def test_arena_hard_pooled_share_is_scored_but_not_compared():
    metrics = read_content(make_arena_hard(index_scores(OLD_SCORES))).metrics
    assert [name for name, metric in metrics.items() if metric.total_only] == ["win_share"]
    compared = evalreport.compare("old.json", write_file("new.json", make_arena_hard(index_scores(NEW_SCORES))))
    assert {row.metric for row in compared.differences} == {"win_share_by_question"}
    for results, shown in ((compared, False), (evalreport.score("old.json"), True)):
        assert any(note.startswith("win_share counts every row") for note in results.notes) == shown


def test_plain_table_imports_no_reader():
    script = (
        "import sys, pathlib\n"
        "from evalreport.readers.input_file import InputFile\n"
        "from evalreport.readers.tool_dispatch import read_log\n"
        "assert not any(read_log(InputFile(pathlib.Path(name)), ()) for name in ('a.csv', 'a.jsonl'))\n"
        "print(*(name for name in sys.modules if name.startswith('evalreport.readers.')))"
    )
    write_file("a.csv", "id,prompt,output,score\n1,a,b,1\n")
    write_file("a.jsonl", format_jsonl([{"id": 1, "score": 1, "messages": [{"role": "user"}]}] * 2))
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    imported = {name.split(".")[2] for name in modules}
    assert "registry" in imported
    assert not imported & {"adapters", "common", "generic", "harnesses"}


def test_terminal_bench_failure_mode_does_not_mark_failed_calls():
    trials = [
        {"task_id": f"t{index}", "is_resolved": index < 3, "failure_mode": "unset" if index < 3 else "agent_timeout"}
        for index in range(4)
    ]
    Path("results.json").write_text(json.dumps({"results": trials, "n_resolved": 3}))
    row = evalreport.score("results.json").score()
    assert (row.estimate, row.missing) == (0.75, 0)
