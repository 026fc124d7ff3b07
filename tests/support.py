"""Helpers and paths shared by the tests."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from evalreport.datasets import LARKFIELD
from evalreport.study.yaml_io import dump_yaml

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
LARKFIELD_STUDY = ROOT / "book" / "studies" / "larkfield.yml"
BASELINE, CANDIDATE, CASES = (LARKFIELD / name for name in ("baseline.jsonl", "candidate.jsonl", "cases.csv"))


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code != 2, self.stderr
        return json.loads(self.stdout, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    @property
    def normalized_output(self):
        """Standard output with each run of whitespace replaced by one space."""
        return " ".join(self.stdout.split())

    def assert_input_error(self, *parts):
        """Assert exit code 2, empty standard output, and one error message that contains each of `parts`."""
        assert (self.exit_code, self.stdout) == (2, "")
        assert self.stderr.count("error:") == 1
        assert "Traceback" not in self.stderr
        for part in parts:
            assert part in self.stderr


def write_csv(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return str(name)


def write_run(name, scores, column="score", **columns):
    return write_csv(name, id=make_ids(len(scores)), **{column: scores}, **columns)


def write_jsonl(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(name)


def make_ids(count):
    return [f"c{index:04}" for index in range(count)]


def round_interval(row, digits=3):
    return tuple(None if value is None else round(value, digits) for value in (row.estimate, row.low, row.high))


def extract_numbers(results):
    """Return the numeric tables of JSON `results`, which do not depend on the names of the input files."""
    return {key: results[key] for key in ("scores", "differences", "grades")}


ESCAPING_TEST_STRINGS = [
    "<img src=x onerror=alert(1)>",
    "</script><marquee>",
    "<!-- <script>",
    "a|b \\| c",
    "`code` ``` more",
    "$x^2$",
    "```{raw} html",
    "{ref}`nowhere`",
    "{{ 7 * 7 }} {% raw %}",
    "\x1b[31mred\x07",
    "two\nlines",
    "**bold** _it_ ~~gone~~",
    "[link](http://example.org) ![i](x)",
    "www.example.org a@example.org",
    "@everyone #12 :smile:",
    "# heading",
    "[1, 2]: x",
    "1. item",
    "- item",
    "&amp; &#60;",
    "(target)= :::{note}",
    "\u202eevil",
    "__proto__",
    "<div data-block=0></div>",
    "日本語 🙂 '\"",
]


def write_escaping_study(directory):
    """Write a study that uses each escaping test string as an id, a slice value and an output. Return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    cases = [*ESCAPING_TEST_STRINGS, *make_ids(len(ESCAPING_TEST_STRINGS))]
    for name, score in (("a", 1), ("b", 0)):
        rows = [
            {"id": case, "kind": kind, "score": score, "output": f"{name} {kind}", "hidden": "secret"}
            for case, kind in zip(cases, ESCAPING_TEST_STRINGS * 2, strict=True)
        ]
        write_jsonl(directory / f"{name}.jsonl", rows)
    old, new, label = "<b>old</b> | `x`", "$new$ {{ x }} *y*", "<em>label</em> {ref}`x` $a$ {{ x }} www.example.org"
    study = {
        "title": "<img src=x> {ref}`x` $a$ {{ x }} [l](x) \x1b[1m #",
        "about": " ".join(ESCAPING_TEST_STRINGS),
        "runs": {old: "a.jsonl", new: "b.jsonl"},
        "baseline": old,
        "by": "kind",
        "show": "output",
        "metrics": {"score": {"label": label}},
        "rules": [{"metric": "score", "every_case": True}, {"metric": "score", "difference_at_least": -0.03}],
    }
    (directory / "awkward.yml").write_text(dump_yaml(study), encoding="utf-8")
    return directory / "awkward.yml"
