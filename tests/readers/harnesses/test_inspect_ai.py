"""The Inspect AI reader."""

import gzip
import json
import math
import re
import statistics
import struct
import zipfile
import zlib
from compression import zstd
from pathlib import Path

import pytest

import evalreport
from evalreport.readers.harnesses.inspect_ai.zip_archive import ZipArchive
from evalreport.readers.input_file import InputFile
from evalreport.readers.records import DeclaredMetric
from evalreport.readers.related_logs import disambiguate_task_names, find_superseded_logs, require_same_reducer
from evalreport.readers.tool_dispatch import read_log
from evalreport.render.messages import format_message
from evalreport.utils import limits
from evalreport.utils.errors import InputError

FIXTURES = Path(__file__).parents[2] / "fixtures" / "inspect"


def read_run(path, *requested_columns):
    (records,) = read_log(InputFile(path), requested_columns)
    return records


def format_notes(records):
    return " ".join(map(format_message, records.notes))


def get_column(records, name):
    return [row.get(name) for row in records.rows]


def make_sample(case, value, epoch=1, **fields):
    return {"id": case, "epoch": epoch, "scores": {"judge": {"value": value}}, **fields}


def make_header(ids=None, config=None, spec=(), **fields):
    default_spec = {
        "run_id": "r",
        "task": "shop",
        "dataset": {"sample_ids": ids},
        "model": "m",
        "config": config or {},
    }
    return {"version": 2, "status": "success", "eval": default_spec | dict(spec), **fields}


@pytest.fixture
def write_json_log(tmp_path):
    def write(samples, **fields):
        path = tmp_path / "log"
        path.write_text(json.dumps(make_header(**fields) | {"samples": samples}, indent=1))
        return path

    return write


@pytest.fixture
def write_archive(tmp_path):
    def write(members):
        path = tmp_path / "archive"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, value in members.items():
                file.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
        return path

    return write


def compute_case_means(records, metric):
    cases = {}
    for row in records.rows:
        if row[metric] is not None:
            cases.setdefault(row["case_id"], []).append(row[metric])
    return [statistics.fmean(epochs) for epochs in cases.values()]


def assert_reproduces(records, metric, reported):
    means = compute_case_means(records, metric)
    assert statistics.fmean(means) == pytest.approx(reported.get("accuracy", reported.get("mean")), abs=1e-9)
    if len(means) > 1:
        assert statistics.stdev(means) / math.sqrt(len(means)) == pytest.approx(reported["stderr"], abs=1e-9)


def test_scores_reproduce_reported_aggregates(external_data):
    directory = external_data / "harnesses" / "inspect"
    checked_count = 0
    for name, reported in json.loads((directory / "expected.json").read_text())["files"].items():
        records = read_run(directory / name, "repeat")
        assert records.system == reported["model"]
        assert len(records.rows) == reported["cases"] * (1 if name == "no_samples.eval" else reported["epochs"])
        assert "reproduce" not in format_notes(records)
        for score in reported["scores"]:
            if score["reducer"] in (None, "mean"):
                metric = ".".join(dict.fromkeys([score["scorer"], score["name"]]))
                assert_reproduces(records, metric, score["metrics"])
                assert len(compute_case_means(records, metric)) == score["scored_samples"]
                checked_count += 1
    assert checked_count == 28


def test_older_logs_reproduce_reported_aggregates(external_data):
    directory = external_data / "public" / "inspect-older"
    for name, reported in json.loads((directory / "expected.json").read_text()).items():
        if reported["metrics"]:
            records = read_run(directory / name, "label_confidence", "output")
            assert_reproduces(records, "match", reported["metrics"]["match"])
            assert all(get_column(records, "label_confidence")) and all(get_column(records, "output"))
        else:
            with pytest.raises(InputError, match="inspect score"):
                read_run(directory / name)


def test_eval_and_json_formats_give_identical_columns(external_data):
    directory = external_data / "harnesses" / "inspect"
    names = ("graded", "rubric.format", "two_spaces", "long_text", "long_list", "passage", "input", "output")
    from_json = read_run(directory / "candidate.json", *names)
    for name in names:
        assert get_column(read_run(directory / "candidate.eval", name), name) == get_column(from_json, name)


def test_limited_run_expects_only_selected_samples():
    records = read_run(FIXTURES / "limit.eval")
    assert get_column(records, "case_id") == ["q01", "q02", "q03", "q04", "q05", "q06"]
    assert (records.task, records.cluster, records.notes) == ("shop", "passage", ())
    assert records.metrics == {
        "graded": DeclaredMetric("higher", (0, 1)),
        "rubric.brevity": DeclaredMetric(),
        "rubric.has_number": DeclaredMetric(scale=(0, 1)),
        "rubric.format": DeclaredMetric("higher", (0, 1)),
    }
    assert {"category", "latency_s", "tokens_in"} <= records.rows[0].keys()
    assert not {"repeat", "input", "output", "long_text", "long_list", "cost_usd"} & records.rows[0].keys()


def test_requested_metadata_comes_from_full_samples():
    def read_first_cell(name):
        return read_run(FIXTURES / "limit.eval", name).rows[0][name]

    assert read_first_cell("two_spaces") == "a  b\nc"
    assert read_first_cell("metadata.long_text") == "word  " * 300
    assert json.loads(read_first_cell("long_list")) == list(range(400))
    assert read_first_cell("target") == "14"


def test_interrupted_run_has_missing_cases():
    records = read_run(FIXTURES / "interrupted.eval")
    assert [score is None for score in get_column(records, "graded")] == [False] * 6 + [True] * 2
    assert "did not finish" in format_notes(records)


def test_log_without_samples_uses_reduced_scores():
    records = read_run(FIXTURES / "no_samples.eval")
    assert_reproduces(records, "graded", {"accuracy": 0.625, "stderr": 0.05223193087733406})
    assert records.cluster == "passage"
    assert "only Inspect's reduced score" in format_notes(records)


def test_transcripts_are_read_only_for_requested_columns(write_archive):
    summaries = [make_sample(1, "C", metadata={"level": 3})]
    path = write_archive({"header.json": make_header(), "summaries.json": summaries, "samples/1_epoch_1.json": b"{"})
    assert get_column(read_run(path, "level", "judge"), "level") == [3]
    with pytest.raises(InputError, match=r"member samples/1_epoch_1\.json: damaged"):
        read_run(path, "output")


def test_unsummarized_samples_are_read_from_single_or_chunked_members(write_archive):
    members = {
        "_journal/start.json": make_header([1, 2, 3]),
        "_journal/summaries/10.json": [make_sample(1, "C")],
        "_journal/summaries/9.json": [make_sample(1, "I")],
        "samples/2_epoch_1.json": make_sample(2, "P"),
        "samples/3_epoch_1/sample.json": make_sample(3, "N"),
        "samples/3_epoch_1/metadata.json": {"topic": "sums"},
        "samples/3_epoch_1/events/0.json": [],
    }
    records = read_run(write_archive(members))
    assert get_column(records, "judge") == [1, 0.5, 0]
    assert get_column(records, "topic") == [None, None, "sums"]


def test_score_values_are_converted_to_numbers(write_json_log):
    values = ["C", "P", "I", "N", "Yes", "FALSE", True, "0.25", 7, math.nan, None]
    records = read_run(write_json_log([make_sample(case, value) for case, value in enumerate(values)]))
    assert get_column(records, "judge") == [1, 0.5, 0, 0, 1, 0, 1, 0.25, 7, None, None]
    assert records.metrics == {"judge": DeclaredMetric()}


def test_unscored_dict_values_are_missing(write_json_log):
    values = [math.nan, {"a": 1}, {"a": None}, {"a": math.nan}]
    records = read_run(write_json_log([make_sample(case, value) for case, value in enumerate(values)]))
    assert list(records.metrics) == ["judge.a"]
    assert get_column(records, "judge.a") == [None, 1, None, None]


def test_nonstandard_json_repair_preserves_strings(write_json_log):
    text = 'say "NaN", \\" or -Infinity 😀 \\'
    path = write_json_log([make_sample("NaN", math.nan, input=text), make_sample("b", 1, input="\ud83d")])
    records = read_run(path, "input")
    assert get_column(records, "case_id") == ["NaN", "b"]
    assert get_column(records, "input") == [text, "\ufffd"]


@pytest.mark.parametrize("invalid_value", ["maybe", "c", "1_0", math.inf, -math.inf, [1], 10**400])
def test_invalid_score_value_is_rejected(write_json_log, invalid_value):
    with pytest.raises(InputError, match=r"judge is|out of range"):
        evalreport.score(write_json_log([make_sample("a", 1), make_sample("b", invalid_value)]))


def test_label_scorer_is_excluded_with_note(write_json_log):
    path = write_json_log([make_sample(1, {"ok": True, "mood": "glad"}), make_sample(2, {"ok": False, "mood": "sad"})])
    assert list(read_run(path).metrics) == ["judge.ok"]
    assert "judge.mood" in format_notes(read_run(path))
    assert get_column(read_run(path, "judge.mood"), "judge.mood") == ["glad", "sad"]


def test_letters_among_other_labels_are_not_converted_to_scores(write_json_log):
    path = write_json_log([make_sample(1, {"ok": True, "choice": "C"}), make_sample(2, {"ok": False, "choice": "B"})])
    assert get_column(read_run(path), "judge.choice") == ["C", "B"]
    assert [row.metric for row in evalreport.score(path).scores] == ["judge.ok"]


def test_errored_and_unrun_epochs_are_missing_and_inherit_metadata(write_json_log):
    samples = [
        make_sample("a", "I", metadata={"topic": "x"}),
        {"id": "a", "epoch": 2, "error": {"message": "boom"}, "scores": {}},
        make_sample("a", "C", metadata={"topic": "x"}),
    ]
    records = read_run(write_json_log(samples, ids=["a"], config={"epochs": 3}))
    assert [(row["repeat"], row["judge"], row["topic"]) for row in records.rows] == [
        (1, 1, "x"),
        (2, None, "x"),
        (3, None, "x"),
    ]
    assert "1 of 2 responses" in format_notes(records)


def test_sample_count_without_ids_adds_missing_cases(write_json_log):
    assert get_column(read_run(write_json_log([make_sample(1, "C")], results={"total_samples": 2})), "judge") == [
        1,
        None,
    ]


def test_custom_score_mapping_is_rejected_unless_metric_is_requested(write_json_log):
    reported = {"name": "judge", "scorer": "judge", "metrics": {"accuracy": {"value": 0.25}}}
    path = write_json_log([make_sample(1, "P")], results={"scores": [reported]})
    with pytest.raises(InputError, match=r"Inspect reports 0\.25.*metrics='judge'"):
        read_run(path)
    assert get_column(read_run(path, "judge"), "judge") == [0.5]


def make_epoch_samples(cases):
    return [
        make_sample(case, value, epoch) for case, values in enumerate(cases) for epoch, value in enumerate(values, 1)
    ]


@pytest.mark.parametrize(
    ("reducer", "scores"),
    [
        ("max", [1, 1, 1]),
        ("min", [1, 0, 0]),
        ("median", [1, 1, 0.5]),
        ("mode", [1, 1, 0]),
        ("majority", [1, 1, None]),
        ("at_least_3", [1, 0, 0]),
        ("pass_at_2", [1, 1, 2 / 3]),
        ("pass_k_2", [1, 1 / 3, 0]),
    ],
)
def test_reducer_combines_epochs_and_incomplete_case_is_missing(write_json_log, reducer, scores):
    path = write_json_log(
        make_epoch_samples(["CCC", "CIC", "IPC", "CC"]), config={"epochs": 3, "epochs_reducer": [reducer, "mean"]}
    )
    assert get_column(read_run(path), "judge") == pytest.approx([*scores, None])
    assert len(read_run(path, "repeat").rows) == 12


def test_custom_reducer_requires_logged_reductions(write_json_log):
    config = {"epochs": 2, "epochs_reducer": ["last"]}
    reductions = [{"scorer": "judge", "reducer": "last", "samples": [{"sample_id": 0, "value": "I"}]}]
    assert get_column(
        read_run(write_json_log(make_epoch_samples(["CI"]), config=config, reductions=reductions)), "judge"
    ) == [0]
    with pytest.raises(InputError, match="holds no reduced scores"):
        read_run(write_json_log(make_epoch_samples(["CI"]), config=config))


def test_primary_reducer_reproduces_reported_aggregates(external_data):
    directory = external_data / "harnesses" / "inspect"
    reported = json.loads((directory / "expected.json").read_text())["files"]["reducers.eval"]["scores"][0]
    assert reported["reducer"] == "max"
    assert_reproduces(read_run(directory / "reducers.eval"), reported["name"], reported["metrics"])


def test_logs_with_different_reducers_are_rejected(write_json_log):
    logs = [
        read_run(write_json_log(make_epoch_samples(["CI"]), config={"epochs": 2, "epochs_reducer": [name]}))
        for name in ("mean", "max")
    ]
    require_same_reducer([logs[0], None, logs[0]])
    with pytest.raises(InputError, match="by the mean and by max of 2 epochs"):
        require_same_reducer(logs)


def test_cluster_comes_from_computed_or_planned_metrics(write_json_log):
    samples = [make_sample(1, "C", metadata={"page": 1})]
    interval = {"name": "judge", "metrics": {"lower": {"name": "lower", "params": {"cluster": "page"}}}}
    assert read_run(write_json_log(samples, results={"scores": [interval]})).cluster == "page"
    planned = [{"name": "judge", "metrics": [{"name": "inspect_ai/ci", "options": {"cluster": "page"}}]}]
    assert read_run(write_json_log(samples, spec={"scorers": planned}, status="error")).cluster == "page"


def test_invalidated_and_errored_samples_are_missing(write_archive):
    summaries = [make_sample(1, "C"), make_sample(2, "C"), make_sample(3, "I", error="boom")]
    full_samples = {"samples/1_epoch_1.json": make_sample(1, "C", invalidation={"author": "a"})}
    path = write_archive({"header.json": make_header(invalidated=True), "summaries.json": summaries, **full_samples})
    assert get_column(read_run(path), "judge") == [None, 1, None]


def test_cached_response_has_no_latency(write_archive):
    summaries = [make_sample(case, "C", total_time=case) for case in (1, 2, 3)]
    members = {
        "samples/1_epoch_1.json": summaries[0] | {"events": [{"event": "model", "cache": "read"}]},
        "samples/2_epoch_1.json": summaries[1] | {"events": [{"event": "model", "cache": "write"}]},
        "samples/3_epoch_1/sample.json": summaries[2],
        "samples/3_epoch_1/events/0.json": [{"event": "model", "cache": "read"}],
    }
    path = write_archive({"header.json": make_header(), "summaries.json": summaries, **members})
    assert get_column(read_run(path, "Latency S"), "latency_s") == [None, 2, None]


def test_perplexity_scorer_is_named_log_perplexity(write_json_log):
    samples = [{"id": index, "epoch": 1, "scores": {"perplexity": {"value": nll}}} for index, nll in enumerate([1, 3])]
    reported = {"name": "perplexity", "scorer": "perplexity", "metrics": {"perplexity_per_seq": {"value": math.exp(2)}}}
    records = read_run(write_json_log(samples, results={"scores": [reported]}))
    assert records.metrics == {"log_perplexity": DeclaredMetric("lower", "unbounded")}
    assert "perplexity of 7.389" in format_notes(records)
    assert list(read_run(write_json_log(samples)).metrics) == ["perplexity"]


def test_question_hash_ignores_system_message_choice_order_and_truncation(write_json_log, write_archive):
    long_input = "word " * 2000
    chat = [{"id": "random", "role": "system", "content": "Be kind"}, {"role": "user", "content": "q"}]
    samples = [
        make_sample(1, "C", input="q", choices=["a", "b"]),
        make_sample(2, "C", input=chat, choices=["b", "a"]),
        make_sample(3, "C", input="q", choices=["a", "c"]),
        make_sample(4, "C", input=long_input),
    ]
    records = read_run(write_json_log(samples))
    first, same, other, long_hash = get_column(records, records.fingerprint)
    assert first == same != other
    summary = make_sample(4, "C", input=long_input[:5120] + "...\n(content truncated)")
    path = write_archive(
        {"header.json": make_header(), "summaries.json": [summary], "samples/4_epoch_1.json": samples[3]}
    )
    assert get_column(read_run(path), records.fingerprint) == [long_hash]


def test_retry_supersedes_only_unfinished_logs(write_json_log):
    def read_variant(task_id, created, status):
        return read_run(
            write_json_log([make_sample(1, "C")], spec={"task_id": task_id, "created": created}, status=status)
        )

    logs = [
        read_variant("a", "2", "success"),
        read_variant("a", "1", "error"),
        read_variant("b", "1", "error"),
        read_variant("b", "2", "error"),
    ]
    assert find_superseded_logs([*logs, None, logs[0], read_variant("", "1", "error")]) == [
        False,
        True,
        True,
        False,
        False,
        False,
        False,
    ]


def test_arguments_that_select_questions_disambiguate_task_names(write_json_log):
    def read_variant(subject, prompt="plain"):
        arguments = {"subject": subject, "prompt": prompt}
        return read_run(write_json_log([make_sample(1, "C", input=f"about {subject}")], spec={"task_args": arguments}))

    first, second = disambiguate_task_names([read_variant("law"), read_variant("/home/someone/art.csv")])
    assert first.task == "shop-law" and re.fullmatch("shop-[0-9a-f]{6}", second.task)
    assert [
        records.task for records in disambiguate_task_names([read_variant("law"), read_variant("law", "terse")])
    ] == ["shop", "shop"]


def test_decide_uses_reducer_cluster_and_question_hash_from_log(cli):
    def write(name, cases, **fields):
        log = make_header(spec={"model": name}, **fields) | {"samples": cases}
        Path(f"{name}.json").write_text(json.dumps(log))

    def get_decide_exit_code():
        return cli("decide old.json new.json --baseline old --limit -0.1").exit_code

    # The means are equal, but every case of the candidate has an incorrect epoch.
    for reducer, code in (("mean", 0), ("at_least_3", 1)):
        config = {"epochs": 3, "epochs_reducer": [reducer]}
        write("old", make_epoch_samples(["CCC", "CCC", "III"] * 100), config=config)
        write("new", make_epoch_samples(["CCI"] * 300), config=config)
        assert get_decide_exit_code() == code

    for params, code in (({}, 0), ({"cluster": "page"}, 3)):
        results = {"scores": [{"name": "judge", "metrics": {"stderr": {"params": params}}}]}
        for name, failing_page in (("old", 0), ("new", 1)):
            cases = [
                make_sample(index, "CI"[index // 20 == failing_page], metadata={"page": index // 20})
                for index in range(200)
            ]
            write(name, cases, results=results)
        assert get_decide_exit_code() == code

    for name, order in (("old", range(100)), ("new", range(99, -1, -1))):
        write(
            name, [make_sample(index, "CI"[question % 2], input=f"q{question}") for index, question in enumerate(order)]
        )
    assert get_decide_exit_code() == 0


def test_headline_score_is_first_metric(write_json_log):
    results = {"headline": {"scorer": "judge", "score": "b"}}
    assert list(read_run(write_json_log([make_sample(1, {"a": 1, "b": 0})], results=results)).metrics) == [
        "judge.b",
        "judge.a",
    ]


def test_metadata_does_not_overwrite_other_columns(write_json_log):
    metadata = {"judge": "x", "Case ID": "y", "info": {"level": 2}, "Topic": "upper", "topic": "lower"}
    (row,) = read_run(write_json_log([make_sample(1, "C", metadata=metadata)]), "topic", "absent").rows
    assert row == {
        "case_id": "1",
        "judge": 1,
        "metadata.judge": "x",
        "metadata.Case ID": "y",
        "info.level": 2,
        "topic": "lower",
    }


def test_usage_includes_cached_tokens_and_all_models(write_json_log):
    usage = {"input_tokens": 5, "input_tokens_cache_read": 2, "output_tokens": 3, "total_cost": 0.25}
    (row,) = read_run(write_json_log([make_sample(1, "C", model_usage={"m": usage, "grader": usage})])).rows
    assert (row["tokens_in"], row["tokens_out"], row["cost_usd"]) == (14, 6, 0.5)


@pytest.mark.parametrize(
    "resave",
    [gzip.compress, lambda data: data.decode().encode("utf-16"), lambda data: b"\xef\xbb\xbf" + data],
)
def test_compressed_or_reencoded_log_gives_same_scores(write_json_log, resave):
    path = write_json_log([make_sample(1, "C"), make_sample(2, "I")])
    path.write_bytes(resave(path.read_bytes()))
    assert get_column(read_run(path), "judge") == [1, 0]


def test_read_log_returns_none_for_other_files(tmp_path, write_archive):
    assert read_log(InputFile(write_archive({"[Content_Types].xml": b"<x/>"})), ()) is None
    assert read_log(InputFile(write_archive({"samples/a.csv": b"id\n1\n"})), ()) is None
    path = tmp_path / "run.eval"
    for text in ["", "id,eval\n1,2\n", '{"id": 1, "eval": {"task": "a"}, "doc_id": 2}\n', '[{"results": 1}]']:
        path.write_text(text)
        assert read_log(InputFile(path), ()) is None


@pytest.mark.parametrize(
    ("samples", "fields", "message"),
    [
        ([make_sample(1, "C", epoch="one")], {}, r"samples\[0\]\.epoch"),
        ([make_sample(1, "C"), make_sample("1", "I")], {}, "both a number and text"),
        ([make_sample(1, "C")], {"config": {"epochs": 10**12}}, "over the limit"),
        ([], {}, "no sample has a score"),
    ],
)
def test_invalid_log_is_rejected(write_json_log, samples, fields, message):
    with pytest.raises(InputError, match=message):
        read_run(write_json_log(samples, **fields))


def test_truncated_log_is_rejected(write_json_log):
    path = write_json_log([make_sample(1, "C")])
    for data in (path.read_bytes()[:-20], (FIXTURES / "limit.eval").read_bytes()[:9000]):
        path.write_bytes(data)
        with pytest.raises(InputError, match="cut-off"):
            read_run(path)


def test_deeply_nested_log_is_rejected(write_json_log):
    path = write_json_log([make_sample(1, "deep")])
    path.write_text(path.read_text().replace('"deep"', "[" * 100_000 + "]" * 100_000))
    with pytest.raises(InputError, match="nested too deeply"):
        read_run(path)


def test_archive_member_over_size_limit_is_rejected(write_archive, monkeypatch):
    path = write_archive({"header.json": make_header(), "summaries.json": b" " * 100_000})
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 10_000)
    with pytest.raises(InputError, match=r"summaries\.json: unpacked bytes"):
        read_run(path)


def test_multi_frame_zstandard_member_is_read_and_verified(tmp_path):
    path = tmp_path / "archive"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("member", zstd.compress(b"first ") + zstd.compress(b"second"))

    def open_as_zstandard(uncompressed):
        data = bytearray(path.read_bytes())
        entry = data.rindex(b"PK\x01\x02")
        struct.pack_into("<H4xI", data, entry + 10, 93, zlib.crc32(uncompressed))
        struct.pack_into("<I", data, entry + 24, len(uncompressed))
        path.write_bytes(data)
        return ZipArchive(InputFile(path))

    assert open_as_zstandard(b"first second").read_member("member") == b"first second"
    with pytest.raises(InputError, match="checksum"):
        open_as_zstandard(b"first ").read_member("member")
