"""`verify` reads only the bundle's files, and fails on any change to what the bundle claims."""

import json
import os
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest
from support import FIXTURES, make_ids

from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.bundles.comparison import compare_results
from evalreport.bundles.legacy_results import reword_statement
from evalreport.bundles.verify import verify_bundle
from evalreport.utils.files import write_files

RULE_PATH = ["decision", "rules", 0]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and named pipes")


def write_bundle(format_version):
    """Write a bundle whose first rule has a `where` to the directory `bundle`."""
    if format_version < 3:
        shutil.copytree(FIXTURES / {1: "bundle-format-1", 2: "bundle-format-2-rules"}[format_version], "bundle")
        return
    frame = pd.DataFrame({"id": make_ids(60), "score": [0, 1, 1] * 20, "topic": [*"abcd"] * 15, "error": ""})
    frame.loc[0, "error"] = "timeout"
    options = {
        "runs": {"baseline": frame, "candidate": frame},
        "where": {"topic": ["a", "b", "d"]},
        "rules": [
            {"metric": "score", "where": {"topic": ["a", "c"]}, "difference_at_least": -0.3},
            {"metric": "score", "where": {"topic": "b"}, "at_least": 0.1},
        ],
    }
    write_files(Path("bundle"), make_bundle(analyze_study(build_study([], options), "report"))[0])


def edit_results(path, edit):
    """Call `edit` with the parent object and the last key of `path` in results.json, and save the file."""
    results = json.loads(Path("bundle/results.json").read_text(encoding="utf-8"))
    edit(reduce(getitem, path[:-1], results), path[-1])
    Path("bundle/results.json").write_text(json.dumps(results))


def replace_text(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new, 1), encoding="utf-8")


def get_mismatch_locations():
    return [mismatch.partition(":")[0] for mismatch in verify_bundle(Path("bundle")).mismatches]


@pytest.mark.parametrize("name", ["../1.jsonl", "runs/../../1.jsonl", r"..\1.jsonl", "ABSOLUTE", "runs/*", "{system}"])
def test_verify_rejects_input_that_is_not_a_plain_relative_path(cli, name):
    write_bundle(3)
    outside_path = Path(shutil.copy("bundle/runs/1.jsonl", "1.jsonl")).absolute()
    replace_text("bundle/study.yml", "runs/1.jsonl", json.dumps(name.replace("ABSOLUTE", str(outside_path))))
    cli("verify bundle").assert_input_error("only files inside the bundle")


@requires_posix
@pytest.mark.parametrize("name", ["runs", "runs/1.jsonl", "cases.jsonl", "study.yml", "results.json"])
def test_verify_rejects_symbolic_link_to_outside(cli, name):
    write_bundle(1)
    path = Path("bundle", name)
    path.symlink_to(path.rename("outside").absolute())
    cli("verify bundle").assert_input_error("outside the bundle")


@requires_posix
def test_verify_rejects_named_pipe(cli):
    write_bundle(1)
    Path("bundle/cases.jsonl").unlink()
    os.mkfifo("bundle/cases.jsonl")
    cli("verify bundle").assert_input_error("not a regular file")


@pytest.mark.parametrize("format_version", [1, 2, 3])
def test_verify_detects_changed_statement_where_and_keys_but_allows_reworded_reason(working_directory, format_version):
    write_bundle(format_version)
    edit_results([*RULE_PATH, "reason"], lambda rule, key: rule.update({key: "Reworded."}))
    assert get_mismatch_locations() == []

    edit_results([*RULE_PATH, "statement"], lambda rule, key: rule.update({key: rule[key].replace("fall", "rise")}))
    edit_results(["decision", "rules", 1, "where"], lambda rule, key: rule.update({key: {}}))
    edit_results([*RULE_PATH, "expected"], dict.pop)
    edit_results(["ranks"], dict.pop)
    edit_results(["decision", "approved"], dict.setdefault)
    assert sorted(get_mismatch_locations()) == [
        "decision approved",
        "decision rules 1 expected",
        "decision rules 1 statement",
        "decision rules 2 where",
        "ranks",
    ]


@pytest.mark.parametrize(("format_version", "old", "new"), [(1, "holdout", "dev"), (2, "a", "b"), (3, "c", "b")])
def test_verify_detects_where_changed_together_with_statement(working_directory, format_version, old, new):
    write_bundle(format_version)

    def replace_value(rule, key):
        rule[key] = {column: [new if value == old else value for value in rule[key][column]] for column in rule[key]}
        prefix, _, condition = rule["statement"].rpartition("=")
        rule["statement"] = f"{prefix}={condition.replace(f' {old}', f' {new}')}"

    edit_results([*RULE_PATH, "where"], replace_value)
    assert get_mismatch_locations() == ["decision rules 1 where", "decision rules 1 statement"]


def test_verify_detects_changed_study_where(working_directory):
    write_bundle(3)
    edit_results(["where"], lambda results, key: results[key].clear())
    assert get_mismatch_locations() == ["where"]


def test_verify_detects_changed_score_of_failed_row(working_directory):
    write_bundle(3)
    replace_text("bundle/runs/1.jsonl", '"score":0.0,"error":"errored"', '"score":1.0,"error":"errored"')
    assert get_mismatch_locations() == ["runs/1.jsonl"]


def test_verify_accepts_crlf_line_endings(working_directory):
    write_bundle(3)
    path = Path("bundle/runs/1.jsonl")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert get_mismatch_locations() == []


def test_verify_requires_manifest(cli):
    write_bundle(3)
    Path("bundle/manifest.json").unlink()
    cli("verify bundle").assert_input_error("manifest.json")


@pytest.mark.parametrize(("format_version", "missing_keys"), [(1, []), (2, ["shifts"]), (3, ["shifts", "later_key"])])
def test_only_keys_of_the_published_format_are_required(format_version, missing_keys):
    comparison = compare_results({"format": format_version}, {"format": 3, "shifts": [], "later_key": 1})
    assert [mismatch.partition(":")[0] for mismatch in comparison.mismatches] == missing_keys


def test_duplicated_row_is_a_mismatch():
    row = {"metric": "score", "estimate": 0.5}
    comparison = compare_results({"format": 3, "scores": [row, row]}, {"format": 3, "scores": [row]})
    assert comparison.mismatches == ["scores (score): published, but not recomputed"]


@pytest.mark.parametrize(
    ("current", "expected"),
    [("must not fall", "does not fall"), ("must rise by at least 0.1", "rises by at least 0.1")],
)
def test_format_1_statement_wording(current, expected):
    assert reword_statement(1, f"It must be {current}", "It must be") == f"It must be: {expected}"
