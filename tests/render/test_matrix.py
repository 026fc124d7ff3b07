"""The exported table of systems by slices."""

import csv
from pathlib import Path

import pytest
from support import write_csv, write_run

import evalreport

TOPICS = ["law & order"] * 30 + ["all"] * 30
SCORES = {"a_1": [1] * 30 + [0] * 30, "b": [0] * 30 + [1] * 30, "c": [1] * 29 + [0] * 30 + [""]}


@pytest.fixture
def run_files(working_directory):
    return [write_run(f"runs/{name}.csv", scores, topic=TOPICS) for name, scores in SCORES.items()]


@pytest.mark.parametrize("analyze", [evalreport.score, evalreport.compare, evalreport.trend])
def test_matrix_has_every_slice_score(run_files, analyze):
    results = analyze(*run_files, by="topic")
    rows = results.table("matrix").to_polars().to_dicts()
    assert sorted(row["system"] for row in rows) == list(SCORES)
    for row in rows:
        assert row["estimate"] == results.score(row["system"]).estimate
        for topic in set(TOPICS):
            score = results.score(row["system"], topic=topic)
            cell = [row[f"topic={topic}{suffix}"] for suffix in ("", " low", " high", " n")]
            assert cell == [score.estimate, score.low, score.high, score.n]


def test_matrix_in_each_file_format(cli, run_files):
    for suffix in ("csv", "md", "tex"):
        assert cli(f"report runs --by topic --table matrix -o matrix.{suffix}").exit_code == 0
    with open("matrix.csv", newline="") as file:
        assert {row["system"]: float(row["topic=all"]) for row in csv.DictReader(file)} == {"a_1": 0, "b": 1, "c": 0}
    latex = Path("matrix.tex").read_text()
    assert r"System & topic = all & law \& order & All" in latex
    assert r"a\_1 & 0.000 [0.000, 0.114] & \textbf{1.000} [0.886, 1.000]" in latex
    assert r"b & \textbf{1.000} [0.886, 1.000] & 0.000 [0.000, 0.114]" in latex
    assert "0.000* " in latex
    assert "**1.000**" in Path("matrix.md").read_text()


def test_matrix_marks_no_best_system_unless_all_pairs_were_compared(run_files):
    assert "textbf" not in evalreport.compare(*run_files, by="topic", baseline="b").table("matrix").text(".tex")


def test_matrix_requires_slices(cli, run_files):
    cli("report runs --table matrix -o -").assert_input_error("--by")


def test_matrix_of_vote_ratings(working_directory):
    winners = ["model_a"] * 7 + ["model_b"] * 10 + ["model_a"] * 3
    votes = write_csv(
        "votes.csv", model_a=["x"] * 20, model_b=["y"] * 20, winner=winners, topic=["p"] * 10 + ["q"] * 10
    )
    results = evalreport.rank(votes, by="topic")
    for row in results.table("matrix").to_polars().to_dicts():
        assert row["topic=p"] == results.rating(row["system"], topic="p").estimate
