"""The examples in the README and the manual run, and print the documented output."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BASELINE, CANDIDATE, CASES, FIXTURES, ROOT, write_csv

from evalreport.cli import run_cli
from evalreport.utils import limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ACTIONLINT = shutil.which("actionlint")


@pytest.fixture
def example_files(working_directory):
    for file in (BASELINE, CANDIDATE, CASES):
        shutil.copy(file, working_directory)
    for name, file, metric in (
        ("old", BASELINE, "decisions"),
        ("new", CANDIDATE, "decisions"),
        ("other", CANDIDATE, "valid_answer"),
    ):
        excluded_ids = {line.split(",")[0] for line in CASES.read_text().splitlines() if ",contaminated," in line}
        rows = [row for row in map(json.loads, file.read_text().splitlines()) if row["case_id"] not in excluded_ids]
        write_csv(f"{name}.csv", id=[row["case_id"] for row in rows], score=[row[metric] for row in rows])
    for name in ("baseline", "candidate"):
        shutil.copy(FIXTURES / "inspect" / "limit.eval", f"{name}.eval")
        shutil.copy(FIXTURES / "promptfoo" / "candidate.jsonl", f"{name}.json")
        shutil.copytree(FIXTURES / "lm-eval" / "dummy", f"out/org__{name}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_examples_print_documented_output(page, example_files, capsys):
    namespace = {}
    for language, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("yaml", "csv"):
            name, _, content = body.removeprefix("# ").partition("\n")
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content, encoding="utf-8")
        elif language == "python":
            exec(body, namespace)
        elif language == "console":
            for command, *expected_lines in (
                part.splitlines() for part in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]
            ):
                code, (out, err) = run_cli(shlex.split(command)[1:]), capsys.readouterr()
                verdict = 3 if expected_lines and expected_lines[0].startswith("Inconclusive") else 1
                assert (code, err) == (verdict if command.startswith("evalreport decide") else 0, "")
                for line in expected_lines:
                    assert line == "..." or " ".join(line.split()) in " ".join(out.split()), out
        else:
            assert not re.search("^evalreport ", body, re.MULTILINE), "mark a command as console, so that it runs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_documented_size_limits_match_constants():
    page_text = (ROOT / "docs" / "formats" / "tables.md").read_text(encoding="utf-8")
    for name in filter(str.isupper, dir(limits)):
        value = getattr(limits, name)
        assert any(f"| {text}" in page_text for text in (f"{value:,}", f"{value >> 20} MiB", f"{value >> 30} GiB")), (
            name
        )


@pytest.mark.skipif(
    not ACTIONLINT and not os.environ.get("EVALREPORT_REQUIRE_TOOLS"), reason="actionlint is not on the PATH"
)
def test_documented_workflows_pass_actionlint(cli):
    [gate] = [
        body
        for _, body in BLOCK.findall((ROOT / "docs" / "decisions.md").read_text(encoding="utf-8"))
        if "jobs:" in body
    ]
    cli("init site --example")
    Path("gate.yml").write_text(gate)
    result = subprocess.run(
        ["actionlint", "gate.yml", "site/.github/workflows/pages.yml"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "")
