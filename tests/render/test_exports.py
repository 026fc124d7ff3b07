"""Tables as data frames, CSV, Markdown and LaTeX."""

import csv
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support import BASELINE, CANDIDATE, CASES, ESCAPING_TEST_STRINGS, LARKFIELD_STUDY, write_csv, write_run

import evalreport
from evalreport import teaching

NAMES = ["gpt_4 & co", "50% #1 {x}", "[weak]"]
needs_latex = pytest.mark.skipif(
    not shutil.which("pdflatex") and not os.environ.get("EVALREPORT_REQUIRE_TOOLS"),
    reason="pdflatex is not on the PATH",
)


def write_leaderboard(names=NAMES):
    """Write a CSV in which the first two systems are tied and the others are much worse, and return its path."""
    scores = [[int(case >= (10 + index if index < 2 else 70)) for case in range(100)] for index in range(len(names))]
    return write_csv(
        "board.csv",
        id=[*range(100)] * len(names),
        system=[name for name in names for _ in range(100)],
        score=[score for system_scores in scores for score in system_scores],
    )


def compile_latex(name, packages="booktabs"):
    """Compile the file `name` in a document, and return pdflatex's log, which lists every typeset character."""
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\showoutput"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}\input{{{name}}}\end{{document}}")
    process = subprocess.run(["pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex"], capture_output=True)
    log = Path("paper.log").read_text(errors="replace")
    assert process.returncode == 0, log[-2000:]
    return log


@pytest.fixture(scope="module")
def larkfield():
    return evalreport.analyze(LARKFIELD_STUDY)


def test_data_frames_contain_unrounded_values(larkfield):
    for name, rows in (("scores", larkfield.scores), ("differences", larkfield.differences)):
        expected = sorted((row.metric, row.estimate, row.low, row.n) for row in rows if not row.slice)
        table, columns = larkfield.table(name), ["metric", "estimate", "low", "n"]
        assert sorted(table.to_polars()[columns].rows()) == expected
        frame = table.to_pandas()
        assert sorted(frame["estimate"]) == sorted(row[1] for row in expected)
        assert [frame[column].dtype.kind for column in columns[1:]] == ["f", "f", "i"]


def test_exported_estimates_have_numeric_dtypes(larkfield, working_directory):
    labelled_results = evalreport.score(
        {"id": [*range(4)], "prediction": [*"aaab"], "key": [*"aabb"]}, metric="prediction", truth="key"
    )
    votes = evalreport.rank([{"left": left, "right": right, "winner": "tie"} for left, right in ("ab", "bc")])
    for table in (larkfield.table(), larkfield.slice_table(), larkfield.size_table(), votes.table()):
        assert {table.to_polars().schema[column] for column in ("estimate", "low", "high")} == {pl.Float64}
        table.save("table.csv")
        assert pd.read_csv("table.csv")["low"].tolist() == pytest.approx(table.to_pandas()["low"].tolist(), nan_ok=True)
    assert labelled_results.confusion_table().to_pandas().filter(like="answered ").to_numpy().tolist() == [
        [2, 0],
        [1, 1],
    ]
    assert set(larkfield.table().to_pandas()["table"]) == {"rules", "scores", "differences"}
    assert not {"percentile", "if_failed"} & set(larkfield.table().to_pandas())


def test_teaching_table_exports_intervals_as_columns(larkfield):
    row = larkfield.scores[0]
    table = teaching.table("Mine", ["Name", "Score", "Cases"], [["one", teaching.with_interval(row), row.n]])
    assert table.to_polars().to_dicts() == [
        {"Name": "one", "estimate": row.estimate, "low": row.low, "high": row.high, "Cases": row.n}
    ]


def test_exports_include_every_slice(working_directory):
    parts = [f"p{index // 2}" for index in range(600)]
    results = evalreport.score(write_run("run.csv", [0, 1] * 300, part=parts), by="part")
    assert results.slice_table().to_pandas()["slice"].nunique() == 300
    assert results.slice_table().text(".md").count("part = ") >= 300


def test_csv_export_escapes_control_characters():
    table = teaching.table("", ["a\x1b[2J"], [["\x1b]0;b\x07"], ["\x9b31m\r"], ["two\nlines\tand a tab"]])
    rows = table.text(".csv").split("\r\n")
    assert rows == [r"a\x1b[2J", r"\x1b]0;b\x07", r"\x9b31m\r", '"two\nlines\tand a tab"', ""]


def test_csv_export_escapes_formulas(working_directory):
    names = ["=1+1", "+cmd", "-x", "@SUM(A1)", 'naïve, "quoted"']
    evalreport.compare(write_leaderboard(names)).table("scores").save("scores.csv")
    assert Path("scores.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("scores.csv", encoding="utf-8-sig", newline="") as file:
        assert {row["system"] for row in csv.DictReader(file)} == {*(f"'{name}" for name in names[:4]), names[4]}
    evalreport.compare("board.csv").table("differences").save("differences.csv")
    assert pd.read_csv("differences.csv")["estimate"].abs().max() == pytest.approx(0.6)
    assert teaching.table("", ["=A1"], [[-1.5], [" =2"]]).text(".csv").split("\r\n") == ["'=A1", "-1.5", "' =2", ""]


def test_systems_tied_for_best_are_bold(working_directory):
    table = evalreport.compare(write_leaderboard()).table("scores")
    for suffix, marker in ((".tex", r"\textbf{0."), (".md", "**0.")):
        rows = [line for line in table.text(suffix).splitlines() if " passed" in line]
        assert [marker in row for row in rows] == [True, True, False]


@needs_latex
def test_latex_table_compiles_and_preserves_names(cli):
    assert cli("report", write_leaderboard(), "-o table.tex --table scores").exit_code == 0
    text = Path("table.tex").read_text()
    for part in (r"gpt\_4 \& co", r"50\% \#1 \{x\}", r"\toprule", r"\midrule", r"\bottomrule"):
        assert part in text
    log = compile_latex("table.tex")
    assert all(f"/9 {marker}\n" in log for marker in "&%#")


@needs_latex
def test_latex_tables_compile_with_special_characters_and_overflow(larkfield, working_directory):
    texts = [text for text in ESCAPING_TEST_STRINGS if "日" not in text] + [
        "*star",
        "\\input{x}",
        "~^ α é ≥ −1 --flag",
        "'\"",
    ]
    teaching.table(" ".join(texts[:9]), ["[a]", "b_c"], [[text, text] for text in texts * 4]).save("awkward.tex")
    assert "Float too large" not in compile_latex("awkward.tex")
    larkfield.table().save("wide.tex")
    assert "Overfull" not in compile_latex("wide.tex", "booktabs,graphicx")


def test_report_command_exports_tables(cli):
    arguments = "report", BASELINE, CANDIDATE, "--cases", CASES, "--metric decisions --by split"
    assert cli(*arguments, "-o slices.csv --table slices").exit_code == 0
    assert {"dev", "holdout"} <= set(pd.read_csv("slices.csv")["slice"])
    assert cli(*arguments, "-o table.md --table differences").exit_code == 0
    assert "#" not in Path("table.md").read_text()
    assert cli(*arguments, "-o - --table differences").stdout == Path("table.md").read_text(encoding="utf-8")
    cli(*arguments, "-o table.csv --table slice").assert_input_error('did you mean "slices"')
    cli(*arguments, "-o table.html --table scores").assert_input_error(".csv, .md or .tex")


def test_export_refuses_to_overwrite_input(cli):
    before = Path(write_leaderboard()).read_bytes()
    cli("report board.csv -o board.csv").assert_input_error("one of the inputs")
    votes = write_csv("votes.csv", left=["a"], right=["b"], winner=["tie"])
    for table, path in (
        (evalreport.compare("board.csv").table(), "board.csv"),
        (evalreport.rank(votes).table(), votes),
    ):
        with pytest.raises(evalreport.InputError, match="one of the inputs"):
            table.save(path)
    assert Path("board.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"fixed_cases": True}, "This is about these 40 cases only"),
        ({"budget": 500}, "This uses 40 of a budget of 500 cases"),
        ({"weight": "w"}, "Weighted by w"),
    ],
)
def test_exported_tables_include_interpretation_notes(options, note):
    rows = [(case, trial, int((case + trial) % 5 > 0), 1 + case % 2) for case in range(40) for trial in range(3)]
    run = pd.DataFrame(rows, columns=["id", "trial", "score", "w"])
    tables = evalreport.decide(run, run, metric="score", limit=-0.1, **options).table()
    assert [tables.text(suffix).count(note) for suffix in (".md", ".tex", ".csv")] == [3, 3, 0]
