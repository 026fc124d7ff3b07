"""Input text reaches no output unless it is a publishable name or its column is in `show`."""

import base64
import gzip
import hashlib
import html
import json
import re
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make_ids, write_csv

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.results import Results
from evalreport.study.yaml_io import dump_yaml

MARKER = "QXZSECRET"
CELL_TEMPLATES = [
    "{}",
    "{} and some words",
    "極秘{}ですか",
    "секрет{}",
    "{}@example.com",
    "سر{}",
    "{}" + "x" * 3000,
    "/home/me/{}/a.txt",
]
CASE_COUNT = 24


def make_marked_run(template, system, id_column):
    """Return a run with MARKER in every text cell that is not the name of a system, metric, slice or class."""

    def make_cells(column, count=CASE_COUNT):
        return [template.format(f"{MARKER}{column}{index % count}") for index in range(CASE_COUNT)]

    cases = pd.DataFrame(
        {
            # An id column publishes values that look like identifiers, so add a space.
            id_column: [f"{text} ?" for text in make_cells("id")] if id_column == "id" else make_cells("id"),
            "topic": ["billing", "delivery"] * (CASE_COUNT // 2),
            "gold": ["yes please", "no thanks", "later"] * (CASE_COUNT // 3),
            "reference": make_cells("reference"),
            "question": make_cells("question"),
            "doc": make_cells("doc", 12),
            "group": make_cells("group", 3),
            "tag": ["critical", *make_cells("tag")[1:]],
        }
    )
    run = cases.assign(
        score=[(index + system) % 2 for index in range(CASE_COUNT)],
        output=make_cells(f"output{system}", 2),
        error=[make_cells("error")[0]] + [""] * (CASE_COUNT - 1),
    )
    run = run.assign(pred=run.gold.where(run.score == 1, run.output), notes=make_cells("notes"))
    return pd.concat([run.assign(trial=label) for label in make_cells("trial")[:2]])


def make_study_keys(id_column):
    return {
        "id": id_column,
        "by": "topic",
        "cluster": "doc",
        "balance": "group",
        "metrics": {
            "score": {},
            "pred": {"truth": "gold"},
            "kappa": {"column": "pred", "truth": "gold", "statistic": "kappa"},
            "output": {"truth": "reference"},
        },
        "rules": [
            {"metric": "score", "difference_at_least": -0.03},
            {"metric": "score", "where": {"tag": "critical"}, "every_case": True},
        ],
    }


def decode_output(data):
    """Return the lowercase text of an output, with gzip payloads decompressed and HTML entities unescaped."""
    text = data.decode(errors="ignore") if isinstance(data, bytes) else data
    decompressed = [
        gzip.decompress(base64.b64decode(encoded)).decode() for encoded in re.findall(r"H4sI[\w+/=]{20,}", text)
    ]
    return html.unescape(" ".join([text, *decompressed])).lower()


@settings(max_examples=16, deadline=None, derandomize=True)
@given(st.sampled_from(CELL_TEMPLATES), st.sampled_from(["id", "prompt"]), st.booleans())
def test_private_text_reaches_no_report_or_bundle(template, id_column, with_cases_file):
    with TemporaryDirectory() as directory:
        runs = [Path(directory, f"{name}.csv") for name in ("baseline", "new")]
        for system, path in enumerate(runs):
            make_marked_run(template, system, id_column).to_csv(path, index=False)
        options = make_study_keys(id_column)
        if with_cases_file:
            cases_table = make_marked_run(template, 0, id_column)[[id_column, "topic", "gold", "tag"]][
                1:CASE_COUNT
            ].assign(tag="critical")
            options |= {"cases": cases_table, "unlisted": "skip"}
        results = evalreport.decide(*runs, **options)
        outputs = [results.text(suffix, memo) for suffix in (".html", ".md") for memo in (False, True)]
        outputs += [results.to_json(), *make_bundle(analyze_study(build_study(runs, options), "report"))[0].values()]
    for output in outputs:
        assert MARKER.lower() not in decode_output(output)
    assert "yes please" in outputs[0]


def test_private_text_reaches_no_site_file(cli):
    Path("book/studies").mkdir(parents=True)
    for index, template in enumerate(CELL_TEMPLATES[:3]):
        for system, name in enumerate(("baseline", "new")):
            make_marked_run(template, system, "prompt").to_csv(f"book/studies/{index}-{name}.csv", index=False)
        study = {"runs": [f"{index}-baseline.csv", f"{index}-new.csv"], **make_study_keys("prompt")}
        Path(f"book/studies/{index}.yml").write_text(dump_yaml(study))
    assert cli("build").exit_code == 0
    files = [file for file in Path("_build/html").rglob("*") if file.is_file()]
    assert {"searchindex.js", "report.md", "bundle.zip"} <= {file.name for file in files}
    for file in files:
        parts = [file.read_bytes()]
        if file.suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                parts = list(map(archive.read, archive.namelist()))
        assert not any(MARKER.lower() in decode_output(part) for part in parts), file


def test_show_publishes_named_column():
    run = make_marked_run("{}", 0, "prompt")
    assert f"{MARKER}notes3".lower() in decode_output(evalreport.score(run, id="prompt", show="notes").text(".html"))
    assert f"{MARKER}id3".lower() in decode_output(evalreport.score(run, id="prompt", show="prompt").text(".html"))


def test_hashed_id_is_reproducible_and_changes_no_estimate():
    cases = ["plain-1", "two words", "ann@example.com", "é", "x" * 65]
    runs = [dict(zip(cases, scores, strict=True)) for scores in ([1, 1, 1, 1, 1], [0, 0.1, 0.2, 0.3, 0.4])]
    redacted, shown = (evalreport.compare(*runs, method="percentile", show=show) for show in ((), "case_id"))
    assert redacted.changes[0].worse == [
        "plain-1",
        *(hashlib.sha256(case.encode()).hexdigest()[:16] for case in cases[1:]),
    ]
    assert "SHA-256" in " ".join(redacted.notes)
    assert (shown.changes[0].worse, shown.differences) == (cases, redacted.differences)


def test_prediction_outside_classes_is_published_as_other():
    run = {"id": make_ids(6), "gold": ["a", "b"] * 3, "pred": ["a", "b", "sorry, I cannot", "b", "my PIN is 1234", "a"]}
    [table] = evalreport.score(run, metric="pred", truth="gold").confusions
    assert (table.labels, table.counts[:2]) == (["a", "b", "(other)"], [[1, 0, 2], [1, 2, 0]])


@pytest.mark.parametrize("column", ["output", "answer", "model_response", "expected"])
def test_numeric_answer_column_is_not_published(cli, column):
    write_csv("run.csv", id=make_ids(40), correct=[1, 0] * 20, **{column: range(8675300, 8675340)})
    assert not re.search(r"8,?675,?3", cli("report run.csv -o -").stdout + cli("score run.csv --json").stdout)


def test_local_paths_are_stripped_from_filters(cli):
    files = ["/home/me/a/data.txt", "/home/me/b/data.txt", "/home/me/b/more.txt"]
    runs = [write_csv(name, id=make_ids(6), score=[1] * 6, source=files * 2) for name in ("baseline.csv", "new.csv")]
    where = {"source": files[1:]}
    options = {
        "where": where,
        "frozen": where,
        "rules": [{"metric": "score", "where": {"source": files[1]}, "at_least": 0.5}],
    }
    results = evalreport.decide(*runs, **options)
    files = make_bundle(analyze_study(build_study(runs, options), "report"))[0]
    assert json.loads(results.to_json())["where"] == {"source": ["data.txt", "more.txt"]}
    assert "/home" not in "".join(
        [results.to_json(), results.text(), results.text(memo=True), *map(decode_output, files.values())]
    )


@pytest.mark.parametrize("directories", [["/app/alice"], ["../alice"], ["/home/alice", "/home/bob"], ["D:\\alice"]])
def test_local_directories_are_stripped_from_ids_and_slices(directories):
    files = [f"{directories[index % len(directories)]}/{index}.wav" for index in range(6)]
    run = {"id": files, "score": [1, 0] * 3, "source": files[:2] * 3}
    assert "alice" not in decode_output(evalreport.score(run, by="source").text(".html"))


@pytest.mark.parametrize(
    "options",
    [
        {"missing_values": [0], "weight": "w", "metric": "stars"},
        {
            "metric": "stars",
            "scale": (0, 5),
            "rules": [{"metric": "stars", "where": {"kind": "(other)"}, "at_least": 1}],
        },
        {"metric": "cost"},
        {"metric": ["stars", "failed"], "errors": "failed"},
    ],
)
def test_redacted_bundle_reproduces_results(options):
    run = {"id": make_ids(12), "stars": [0, 3, 4, 5] * 3, "w": [0, 1, 2] * 4, "kind": ["(other)", "b", "c"] * 4}
    run |= {"cost": ["yes", "no"] * 6, "failed": [1] + [0] * 11}
    assert "results.json" in make_bundle(analyze_study(build_study([run], options), "report"))[0]


@pytest.mark.parametrize("column", ["case_id", "id", "customer"])
@pytest.mark.parametrize("key", ["where", "frozen", "by", "rule", "every_case", "metric"])
def test_id_in_case_filter_is_hashed(column, key):
    email_addresses = [f"{MARKER}{index}@example.com" for index in range(8)]
    run, where = {column: email_addresses, "score": [1, 0] * 4}, {column: email_addresses[:6]}
    options = {
        "by": {"by": column},
        "rule": {"rules": [{"metric": "score", "where": where, "difference_at_least": -0.1}]},
        "every_case": {"rules": [{"metric": "score", "where": where, "every_case": True}]},
        "metric": {"metrics": {"score": {"where": where}}},
    }.get(key, {key: where}) | {"id": column, "limit": -0.1}
    results = evalreport.decide(run, run, **options)
    files = make_bundle(analyze_study(build_study([run, run], options, ordered=True), "report"))[0]
    pages = [results.text(suffix, memo).encode() for suffix in (".md", ".html") for memo in (False, True)]
    published = "".join(map(decode_output, [*pages, *files.values()]))
    assert MARKER.lower() not in published
    assert hashlib.sha256(email_addresses[0].encode()).hexdigest()[:16] in published


def test_shown_id_in_filter_is_not_hashed():
    run = {"id": ["a@example.com", "b@example.com"], "score": [1, 0]}
    assert evalreport.score(run, where={"id": "a@example.com"}, show="id").where == {"id": ["a@example.com"]}


def test_id_in_vote_filter_is_hashed():
    votes = {"left": ["x", "y"], "right": ["y", "x"], "winner": ["left", "tie"], "user_id": ["a@example.com"] * 2}
    hashed = hashlib.sha256(b"a@example.com").hexdigest()[:16]
    assert evalreport.rank(pd.DataFrame(votes), where={"user_id": "a@example.com"}).where == {"user_id": [hashed]}


NUMERIC_MARKER = 8675300


def make_marked_records(template, container, system):
    """Return JSON records with a marker in map keys, score names, system cells, paths and numbers."""
    records = []
    for index in range(CASE_COUNT):
        name = template.format(f"{MARKER}{index}")[:60]
        passed = (index + system) % 2
        fields = {"passed": bool(passed), "error": "crashed" if index == 0 else None}
        containers = {
            "top-level keys": {name: passed},
            "map": {"rubric": {name: passed}},
            "map of objects": {"rubric": {name: fields}},
            "list": {"rubric": [{"criterion": name, **fields}]},
        }
        record = {
            "id": f"/data/{MARKER}{index}/{index}.txt",
            "system": f"You are {name}",
            "source": rf"C:\Users\{MARKER}{index % 2}\{index % 2}.txt",
            "generation": NUMERIC_MARKER + index,
        }
        if container == "long table":
            records += [record | {"metric": metric, "value": passed} for metric in (name, "accuracy")]
        else:
            records.append(record | containers[container] | {"accuracy": passed})
    return records


def write_records(path, records):
    if path.suffix == ".csv":
        pd.json_normalize(records).to_csv(path, index=False)
    elif path.suffix == ".json":
        path.write_text(json.dumps({"results": records}))
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.mark.parametrize("container", ["top-level keys", "map", "map of objects", "list", "long table"])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.sampled_from(CELL_TEMPLATES), st.sampled_from([".jsonl", ".json", ".csv"]), st.integers(1, 2))
def test_private_keys_names_paths_and_numbers_reach_no_report_or_bundle(container, template, suffix, run_count):
    if suffix == ".csv" and container in ("top-level keys", "list"):
        # A CSV header is not a cell, and pandas writes a list as Python source.
        suffix = ".jsonl"
    with TemporaryDirectory() as directory:
        runs = [
            write_records(Path(directory, f"run{system}{suffix}"), make_marked_records(template, container, system))
            for system in range(run_count)
        ]
        analysis = analyze_study(build_study(runs, {"by": "source"}), "report")
        results = Results.from_analysis(analysis)
        outputs = [results.text(".html"), results.text(".md"), *make_bundle(analysis)[0].values()]
    assert [metric.name for metric in results.metrics] == ["accuracy"]
    for output in map(decode_output, outputs):
        assert MARKER.lower() not in output
        assert not re.search(r"8,?675,?3\d\d", output)
