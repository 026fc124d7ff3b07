"""The book's stored outputs and data. nbval checks those outputs against the current code."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import yaml
from support import ROOT

import evalreport

BOOK = ROOT / "book"
STUDIES = BOOK / "studies"
NOTEBOOKS = sorted(BOOK.glob("[!._]*/*.ipynb"))
FIRST_LESSON, FULL_LESSON = (
    BOOK / "lessons" / "uncertainty-and-slices.ipynb",
    BOOK / "lessons" / "larkfield-in-full.ipynb",
)
CLASSIFIER_CASE_STUDY = BOOK / "case-studies" / "regression-testing-a-classifier.ipynb"
GLUE_REFERENCE = re.compile(r"\{glue:text\}`(\w+)`")

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read_cells(path):
    return nbformat.read(path, 4).cells


def get_glued_values(cells):
    return {
        output.metadata.scrapbook.name: output.data["application/papermill.record/text/plain"].strip("'")
        for cell in cells
        for output in cell.get("outputs", ())
        if "scrapbook" in output.get("metadata", ())
    }


def get_page_text(path):
    """Return the page's visible text on one line, with ASCII minus signs."""
    cells = read_cells(path)
    values, parts = get_glued_values(cells), []
    for cell in cells:
        if cell.cell_type == "markdown":
            parts.append(GLUE_REFERENCE.sub(lambda match: values[match[1]], cell.source))
        elif "remove-cell" not in cell.metadata.get("tags", ()):
            parts += [output.get("text") or output.data["text/plain"] for output in cell.outputs]
    return " ".join(" ".join(parts).replace("−", "-").split())


@parametrize_notebooks
def test_notebook_cells_are_executed_in_order_with_stored_outputs(path):
    """nbval passes a cell that was never run."""
    code = [cell for cell in read_cells(path) if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert outputs
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


@parametrize_notebooks
def test_glue_references_match_glued_values(path):
    cells = read_cells(path)
    referenced_names = {
        name for cell in cells if cell.cell_type == "markdown" for name in GLUE_REFERENCE.findall(cell.source)
    }
    referenced_names |= set(re.findall(rf"{path.name}::(\w+)", (BOOK / "index.md").read_text(encoding="utf-8")))
    assert referenced_names == set(get_glued_values(cells)) - {"front_chart"}


@parametrize_notebooks
def test_prose_has_no_hardcoded_decimals_or_percentages(path):
    prose = "\n".join(cell.source for cell in read_cells(path) if cell.cell_type == "markdown")
    assert re.findall(r"\d\.\d+|\d+%", re.sub(r"\[(Apache-2.0|CC BY 4.0)]|`limit=-0.03`", "", prose)) == []


EXPECTED_FIGURES = {
    FIRST_LESSON: [
        "0.800 [0.400, 1.000] (n=5)",
        "EAADB (1.0), CABDB (0.8), EDDED (1.0), AEDAB (1.0)",
        "0.2: 10; 0.4: 101; 0.6: 411; 0.8: 825; 1.0: 653",
        "0.800 [0.720, 0.880] (n=100)",
        "-0.167 [-0.667, 0.333] (n=6)",
        "{'better': ['D'], 'worse': ['B', 'F'], 'same': ['A', 'C', 'E']}",
        "0.577350",
        "[0.2 0.2 0.2 0.2 0.2]",
        "25 0.840 [0.680, 0.960] 0.280",
        "50 0.820 [0.720, 0.920] 0.200",
        "100 0.890 [0.830, 0.950] 0.120 -0.060 [-0.130, 0.010]",
        "200 0.920 [0.880, 0.955] 0.075 -0.085 [-0.135, -0.030]",
        "scores 0.882 on the 102 dev tickets",
        "0.959 [0.918, 0.990]",
        "0.847 [0.776, 0.918]",
        "-0.107 [-0.214, 0.000] 0.929 0.821 28",
        "-0.119 [-0.220, -0.034] 0.915 0.797 59",
        "0.000 [0.000, 0.000] 1.000 1.000 20",
        "-0.047 [-0.116, 0.000] 1.000 0.953 43",
        "-0.043 [-0.174, 0.087] 0.957 0.913 23",
        "-0.148 [-0.370, 0.074] 0.704 0.556 27",
        "20 of 20 French",
        "here 15%",
        "one time in 8",
        "15 of the 22",
        "8 of the 15",
    ],
    FULL_LESSON: [
        "dev, 102 decisions 90 84 -0.059 [-0.127, 0.010] 4 10",
        "dev, 102 criteria 100 85 -0.147 [-0.225, -0.078] 1 16",
        "holdout, 98 decisions 94 83 -0.112 [-0.184, -0.041] 1 12",
        "holdout, 98 criteria 96 87 -0.092 [-0.163, -0.020] 2 11",
        "both, 200 decisions 184 167 -0.085 [-0.135, -0.030] 5 22",
        "both, 200 criteria 196 172 -0.120 [-0.170, -0.070] 3 27",
        "boundary 14 0.93 → 0.86 1.00 → 0.71 0.714 [0.500, 0.929]",
        "difficult 29 1.00 → 0.83 0.97 → 0.86 0.862 [0.724, 0.966]",
        "french 10 1.00 → 1.00 1.00 → 1.00 1.000 [1.000, 1.000]",
        "needs_person 21 1.00 → 0.95 0.95 → 0.95 0.952 [0.857, 1.000]",
        "normal 11 1.00 → 0.91 1.00 → 0.91 0.909 [0.727, 1.000]",
        "unanswerable 13 0.77 → 0.54 1.00 → 0.92 0.923 [0.769, 1.000]",
        "largest share is *unanswerable*, down 3 of",
        "most tickets is *difficult*, down 5 of",
        "Valid answer 90 of 98",
        "Right team 89 of 97",
        "caught 23 of 24",
        "False alarm 7 of",
        "One of the 12 tickets",
        "T-65663",
        "0.48 USD",
        "8.56 s",
        "[8.149, 12.096]",
    ],
    # Computed independently of evalreport: means by question and by subject, and evalica's Bradley-Terry ratings.
    BOOK / "lessons" / "is-this-leaderboard-real.ipynb": [
        "Meta-Llama-3.1-70B 52.5% 4 to 5 54.1%",
        "Meta-Llama-3-70B 52.0% 4 to 5 53.9%",
        "Mistral-7B-Instruct-v0.2 28.8% 11 30.7%",
        "GPT 4 1,172",
        "Platypus-2 Instruct (70B) 1,112",
    ],
    CLASSIFIER_CASE_STUDY: ["89 of 97 teams right", "catches 23 of 24, with 7 false alarms"],
}


@pytest.mark.parametrize("path", EXPECTED_FIGURES, ids=lambda path: path.stem)
def test_page_contains_expected_figures(path):
    text = get_page_text(path)
    assert [figure for figure in EXPECTED_FIGURES[path] if figure not in text] == []


def test_nbval_fails_when_one_score_changes(tmp_path):
    package = tmp_path / "evalreport"
    shutil.copytree(Path(evalreport.__file__).parent, package)
    shutil.copytree(ROOT / "templates", package / "templates", dirs_exist_ok=True)

    def run_nbval():
        return subprocess.run(
            [sys.executable, "-P", "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", str(FIRST_LESSON)],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": str(tmp_path)},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )

    unchanged = run_nbval()
    assert unchanged.returncode == 0, unchanged.stdout

    run = package / "datasets" / "larkfield" / "candidate.jsonl"
    rows = {row["case_id"]: row for row in map(json.loads, run.read_bytes().splitlines())}
    rows["T-64707"]["decisions"] ^= 1
    run.write_text("".join(f"{json.dumps(row)}\n" for row in rows.values()), encoding="utf-8")
    changed = run_nbval()
    assert changed.returncode == pytest.ExitCode.TESTS_FAILED
    assert "mismatch 'text/plain'" in changed.stdout


def test_committed_monitoring_data_matches_generator():
    generated = runpy.run_path(str(ROOT / "tools" / "make_monitoring_data.py"))["generate_files"]()
    committed = {
        path.relative_to(STUDIES).as_posix(): path.read_text(encoding="utf-8")
        for path in STUDIES.glob("monitoring/*.csv")
    }
    assert committed == generated


def test_monitoring_study_is_labelled_synthetic():
    results = evalreport.analyze(STUDIES / "monitoring.yml")
    assert "synthetic" in results.title
    assert "Synthetic" in results.about


def test_monitoring_study_flags_regression_but_not_outage():
    results = evalreport.analyze(STUDIES / "monitoring.yml")
    assert [row.grade for row in results.scores] == ["high", "high", "low", "high", "high", "high"]
    assert [row.significant for row in results.differences] == [False, None, None, False, True]
    assert results.differences[-1].high < 0


@pytest.mark.parametrize(("study", "licence"), [("mmlu-pro", "Apache License"), ("llmfao", "CC BY 4.0")])
def test_public_data_study_cites_source_and_licence(study, licence):
    about = yaml.safe_load((STUDIES / f"{study}.yml").read_text(encoding="utf-8"))["about"]
    [source] = re.findall(r"https://github\S+ at \w+", (STUDIES / study / "CREDIT.txt").read_text(encoding="utf-8"))
    assert source in about and licence in about
    assert (STUDIES / study / "LICENSE").stat().st_size > 10_000


def test_first_lesson_defines_each_term_at_first_use():
    prose = " ".join(cell.source for cell in read_cells(FIRST_LESSON) if cell.cell_type == "markdown").lower()
    prose = " ".join(re.sub(r"^ ?#.*|\{glue:text}`\w+` ?", "", prose.replace(" #", "\n#"), flags=re.MULTILINE).split())
    terms = (
        "baseline candidate holdout sample interval bootstrap resample histogram seed limit slice p-value flag grade"
    )
    for term in [*terms.split(), "standard deviation", "standard error", "paired", "forest plot", "score interval"]:
        assert re.search(rf"(\*\*)?\b{term}", prose)[1], term
