"""The lm-evaluation-harness reader."""

import hashlib
import json
import math
import statistics
from pathlib import Path

import numpy as np
import pytest

from evalreport.readers.harnesses.lm_eval.task import Task
from evalreport.readers.input_file import InputFile
from evalreport.readers.records import DeclaredMetric
from evalreport.readers.tool_dispatch import read_log, read_log_directory
from evalreport.render.messages import format_message
from evalreport.utils.errors import InputError

FIXTURES = Path(__file__).parents[2] / "fixtures" / "lm-eval"
FIRST_TIMESTAMP, SECOND_TIMESTAMP = "2025-01-01T10-00-00.123456", "2025-01-02T10-00-00"


def make_line(doc_id, filter="none", **scores):
    return make_legacy_line(doc_id, **scores) | {"filter": filter, "metrics": list(scores)}


def make_legacy_line(doc_id, **scores):
    standard_fields = {"doc_id": doc_id, "doc": {"task": "own"}, "resps": [["a\u2028b"]], "doc_hash": f"h{doc_id}"}
    return standard_fields | scores


def write_run(directory, tasks, reported=None, timestamp=FIRST_TIMESTAMP, model="m", **fields):
    directory.mkdir(exist_ok=True)
    results = {
        "results": dict.fromkeys(tasks, reported or {}),
        "group_subtasks": {},
        "n-samples": {task: {"effective": len({row["doc_id"] for row in rows})} for task, rows in tasks.items()},
        "model_name": model,
    }
    (directory / f"results_{timestamp}.json").write_text(json.dumps(results | fields))
    for task, rows in tasks.items():
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (directory / f"samples_{task}_{timestamp}.jsonl").write_text(text, encoding="utf-8")
    return directory


def read_run(path, *requested_columns):
    (records,) = (
        read_log_directory(path, requested_columns) if path.is_dir() else read_log(InputFile(path), requested_columns)
    )
    return records


def format_notes(records):
    return " ".join(map(format_message, records.notes))


def get_column(records, name):
    return [row.get(name, "not asked") for row in records.rows]


def test_scores_reproduce_reported_aggregates(external_data):
    directory = external_data / "harnesses" / "lm-eval"
    checked_count = 0
    for name, run in json.loads((directory / "expected.json").read_text())["runs"].items():
        records = read_run(directory / name)
        assert not {"f1", "mcc", "perplexity"} & {key for row in records.rows for key in row}
        for task, count in run["n-samples"].items():
            for key, mean in run["results"][task].items():
                if key.startswith(("acc,", "acc_norm,", "exact_match,")):
                    scores = [row[key.removesuffix(",none")] for row in records.rows if row["task"] == task]
                    standard_error = statistics.stdev(scores) / math.sqrt(len(scores))
                    assert len(scores) == count["effective"]
                    assert statistics.fmean(scores) == pytest.approx(mean, abs=1e-9)
                    assert standard_error == pytest.approx(run["results"][task][key.replace(",", "_stderr,")], abs=1e-9)
                    checked_count += 1
    assert checked_count == 22


def test_directory_parent_and_files_give_identical_rows():
    results, samples = sorted((FIXTURES / "dummy").iterdir())
    records = read_run(FIXTURES / "dummy")
    assert statistics.fmean(get_column(records, "acc")) == 0.125
    assert records.metrics == dict.fromkeys(["acc", "acc_norm"], DeclaredMetric("higher", (0, 1)))
    assert (records.task, records.slices, records.fingerprint) == ("shop_mc", (), "doc_hash")
    assert read_run(FIXTURES).rows == read_run(results).rows == read_run(samples).rows == records.rows
    hashes = [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in (results, samples)]
    assert (records.files, read_run(results).files, read_run(samples).files) == (
        tuple(hashes),
        (hashes[1],),
        (hashes[0],),
    )


def test_text_columns_are_read_only_when_requested():
    assert not {"input", "target", "choices"} & read_run(FIXTURES).rows[0].keys()
    row = read_run(FIXTURES, "input", "target", "choices", "doc.category").rows[0]
    assert row["input"].startswith("Q: A shop has 22 apples")
    assert (row["target"], row["doc.category"], row["category"]) == ("3", "subtract", "subtract")
    assert json.loads(row["choices"])[0] == "15"


@pytest.mark.parametrize("has_filter_names", [True, False])
def test_each_filter_is_a_separate_metric(tmp_path, has_filter_names):
    scores = [("strict", 0, 0), ("strict", 1, 1), ("loose", 0, 1), ("loose", 1, 1)]
    rows = [
        make_line(doc, name, em=em) if has_filter_names else make_legacy_line(doc, em=em) for name, doc, em in scores
    ]
    configs = {"t": {"filter_list": [{"name": "strict"}, {"name": "loose"}]}}
    records = read_run(write_run(tmp_path, {"t": rows}, configs=configs), "output")
    assert (get_column(records, "em,strict"), get_column(records, "em,loose")) == ([0, 1], [1, 1])
    assert get_column(records, "output") == ["a\u2028b"] * 2


def test_tasks_have_separate_ids_metrics_and_groups(tmp_path):
    groups = {"all": ["inner"], "inner": ["mc"], "mc": []}
    tasks = {"mc": [make_line(0, acc=1)], "mc_extra": [make_line(0, em=0)]}
    records = read_run(write_run(tmp_path, tasks, group_subtasks=groups))
    assert get_column(records, "case_id") == ["mc/0", "mc_extra/0"]
    assert get_column(records, "acc") == [1, "not asked"]
    assert (get_column(records, "group"), get_column(records, "top_group")) == (["inner", None], ["all", None])
    assert (records.slices, records.task, get_column(records, "doc.task")) == (("task",), None, ["own", "own"])
    assert get_column(read_run(tmp_path / f"samples_mc_{FIRST_TIMESTAMP}.jsonl"), "case_id") == ["mc/0"]


def test_non_mean_metrics_are_excluded_with_note(tmp_path):
    rows = [make_line(doc, acc=doc, f1=[0, 1], perplexity=-2.0, scaled=doc, middle=1) for doc in (0, 1)]
    reported = {"acc,none": 0.5, "scaled,none": 50, "middle,none": 1, "acc_stderr,none": "N/A", "alias": "t"}
    configs = {"t": {"metric_list": [{"metric": "middle", "aggregation": "median"}]}}
    records = read_run(write_run(tmp_path, {"t": rows}, reported, configs=configs))
    assert list(records.metrics) == ["acc"]
    assert "left out f1, perplexity, scaled, middle" in format_notes(records)


def test_text_scores_are_parsed_and_nan_is_missing(tmp_path):
    rows = [make_line(doc, loss=value) for doc, value in enumerate(["0.5", "True", math.nan])]
    records = read_run(write_run(tmp_path, {"t": rows}, higher_is_better={"t": {"loss": False}}))
    assert get_column(records, "loss") == [0.5, 1, None]
    assert records.metrics == {"loss": DeclaredMetric("lower")}


def test_unlogged_cases_and_tasks_are_missing(tmp_path):
    counts = {"n-samples": {"a": {"effective": 3}, "b": {"effective": 1}}}
    write_run(tmp_path, {"a": [make_line(1, acc=1)], "b": [make_line(0, acc=1)]}, {"acc,none": 0.5}, **counts)
    (tmp_path / f"samples_b_{FIRST_TIMESTAMP}.jsonl").unlink()
    records = read_run(tmp_path)
    assert get_column(records, "case_id") == ["a/0", "a/1", "a/2", "b/0"]
    assert get_column(records, "acc") == [None, 1, None, None]
    assert "2 of 3 cases" in format_notes(records)


def test_mean_check_tolerates_float32_rounding_but_not_a_changed_score(tmp_path):
    scores = np.full(5000, 0.345, np.float32)
    configs = {"t": {"metric_list": [{"metric": "f", "aggregation": "mean"}]}}
    reported = float(sum(scores) / len(scores))
    assert abs(reported - 0.345) > 1e-6
    rows = [make_line(doc, f=str(score)) for doc, score in enumerate(scores)]
    assert list(read_run(write_run(tmp_path, {"t": rows}, {"f,none": reported}, configs=configs)).metrics) == ["f"]
    with pytest.raises(InputError, match="averages"):
        read_run(write_run(tmp_path, {"t": [make_line(doc, acc=1) for doc in range(5000)]}, {"acc,none": 0.9998}))


@pytest.mark.parametrize(("group_score", "balance"), [(0.25, None), (0.5, "task")])
def test_task_weighting_is_inferred_from_group_score(tmp_path, group_score, balance):
    tasks = {"a": [make_line(0, acc=1)], "b": [make_line(doc, acc=0) for doc in range(3)], "c": [make_line(0, em=1)]}
    results = {"a": {}, "b": {}, "c": {}, "both": {"acc,none": group_score}}
    records = read_run(write_run(tmp_path, tasks, results=results, group_subtasks={"both": ["a", "b"]}))
    assert (records.metrics["acc"].balance, records.metrics["em"].balance) == (balance, None)
    assert (records.slices, records.notes) == (("task", "group"), ())


def test_metric_can_be_requested_with_default_filter_suffix(tmp_path):
    assert list(read_run(write_run(tmp_path, {"t": [make_line(0, acc=1)]}), "acc,none").metrics) == ["acc,none"]


@pytest.mark.parametrize(("model_args", "system_count"), [("revision=a,batch_size=8", 1), ("revision=b", 2)])
def test_model_arguments_distinguish_systems_except_batch_size(tmp_path, model_args, system_count):
    write_run(tmp_path, {"a": [make_line(0, acc=1)]}, config={"model_args": "revision=a"})
    write_run(tmp_path, {"b": [make_line(0, acc=0)]}, timestamp=SECOND_TIMESTAMP, config={"model_args": model_args})
    assert len({records.system for records in read_log_directory(tmp_path, ())}) == system_count


def test_runs_of_one_model_are_merged(tmp_path):
    write_run(tmp_path / "one", {"a": [make_line(0, acc=1)]})
    write_run(tmp_path / "one", {"b": [make_line(0, acc=0)]}, timestamp=SECOND_TIMESTAMP)
    write_run(tmp_path / "two", {"a": [make_line(0, acc=0)]}, model="other")
    systems = {records.system: get_column(records, "acc") for records in read_log_directory(tmp_path, ())}
    assert systems == {"m": [1, 0], "other": [0]}


def test_task_run_twice_is_rejected_with_file_choices(tmp_path):
    write_run(tmp_path, {"a": [make_line(0, acc=1)]})
    write_run(tmp_path, {"a": [make_line(0, acc=0)]}, timestamp=SECOND_TIMESTAMP)
    with pytest.raises(InputError, match=f"results_{FIRST_TIMESTAMP}.json, .*results_{SECOND_TIMESTAMP}.json"):
        read_run(tmp_path)
    assert get_column(read_run(tmp_path / f"results_{SECOND_TIMESTAMP}.json"), "acc") == [0]


def test_samples_without_results_file_have_unchecked_note(tmp_path):
    write_run(tmp_path / "org__m", {"t": [make_line(0, acc=1, perplexity=-3)]})
    (tmp_path / "org__m" / f"results_{FIRST_TIMESTAMP}.json").unlink()
    records = read_run(tmp_path / "org__m")
    assert (records.system, list(records.metrics)) == ("org/m", ["acc"])
    assert "could not be checked" in format_notes(records)


def test_version_0_4_2_layout_is_read(tmp_path):
    results = {
        "results": {"mc": {}, "hard_mc": {}},
        "group_subtasks": {},
        "config": {"model_args": "pretrained=x"},
    }
    (tmp_path / "results.json").write_text(json.dumps(results))
    for task, acc in (("mc", 1), ("hard_mc", 0)):
        (tmp_path / f"pretrained__x_{task}.jsonl").write_text(json.dumps([make_legacy_line(0, acc=acc)], indent=2))
    records = read_run(tmp_path)
    assert (records.system, get_column(records, "task"), get_column(records, "acc")) == (
        "x",
        ["mc", "hard_mc"],
        [1, 0],
    )


def test_read_log_directory_returns_none_for_other_directories(tmp_path):
    (tmp_path / "results.json").write_text('[{"id": 1, "score": 1}]')
    (tmp_path / "baseline.jsonl").write_text('{"id": 1, "score": 1}\n')
    assert read_log_directory(tmp_path, ()) is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([make_line(0, acc=1), make_line(0, acc=1)], r"jsonl:2: doc_id 0 appears again"),
        ([make_legacy_line(0, acc=1), make_legacy_line(0, acc=1)], "name the filters"),
        ([make_line(0, acc=1), make_line(0, "other", acc=1) | {"doc_hash": "x"}], "second doc_hash"),
        ([make_line(0, acc=1), make_line(1, acc="n/a")], 'doc_id 1: acc is "n/a"'),
        ([make_line(0, acc=0)], "acc averages 0 here but is 1"),
        ([make_line("zero", acc=1)], r"jsonl:1: unexpected content .*doc_id"),
        ([make_line(0, bleu=["a", "b"])], r"no metric is a mean .*bleu"),
    ],
)
def test_invalid_samples_are_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_run(write_run(tmp_path, {"t": rows}, {"acc,none": 1}))


def test_truncated_or_absent_samples_file_is_rejected(tmp_path):
    samples = (
        write_run(tmp_path, {"t": [make_line(0, acc=1), make_line(1, acc=1)]}) / f"samples_t_{FIRST_TIMESTAMP}.jsonl"
    )
    samples.write_bytes(samples.read_bytes()[:-9])
    with pytest.raises(InputError, match="jsonl:2: damaged or cut-off"):
        read_run(tmp_path)
    samples.unlink()
    with pytest.raises(InputError, match="--log_samples"):
        read_run(tmp_path)


def test_large_samples_file_modified_before_parsing_is_rejected(tmp_path, monkeypatch):
    directory = write_run(tmp_path / "run", {"t": [make_line(doc_id, acc=1) for doc_id in range(50)]})
    monkeypatch.setattr("evalreport.readers.input_file.BLOCK_BYTES", 1000)

    def append_then_read_task(name, samples, *arguments):
        samples.path.write_bytes(samples.path.read_bytes() + b"\n")
        return Task(name, samples, *arguments)

    monkeypatch.setattr("evalreport.readers.harnesses.lm_eval.reader.Task", append_then_read_task)
    with pytest.raises(InputError, match="changed while it was read"):
        read_run(directory)
