"""Pairwise votes, from the input file to Bradley-Terry ratings."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support import ROOT, write_csv, write_jsonl, write_run

import evalreport

VOTES = [
    *[("ada", "bo", 1)] * 14,
    *[("bo", "ada", 1)] * 5,
    *[("bo", "cy", 1)] * 9,
    *[("bo", "cy", 0.5)] * 6,
    *[("cy", "ada", 0)] * 12,
    *[("cy", "ada", 1)] * 2,
]
LLMFAO = ROOT / "book" / "studies" / "llmfao" / "votes.csv"


def write_votes(name="votes.csv", votes=VOTES, sides=("model_a", "model_b"), words=None, **extra):
    first, second, outcomes = zip(*votes, strict=True)
    winner_labels = dict(zip((1, 0, 0.5), words or (*sides, "tie"), strict=True))
    winners = [winner_labels.get(outcome, outcome) for outcome in outcomes]
    return write_csv(name, **{sides[0]: first, sides[1]: second}, winner=winners, **extra)


@pytest.fixture
def reference_ratings(working_directory):
    return evalreport.rank(write_votes("clean.csv")).ratings


def test_llmfao_ratings_match_evalica(cli):
    results = cli("rank --json", LLMFAO).json
    rows = [(row["system"], round(row["estimate"], 2)) for row in results["ratings"]]
    assert rows[:3] == [("GPT 4", 1172.13), ("Platypus-2 Instruct (70B)", 1112.45), ("command", 1110.17)]
    assert (rows[-1], len(rows)) == (("Dolly v2 (3B)", 845.66), 59)
    assert [results["votes"][key] for key in ("n", "ties", "questions", "question_column")] == [
        8931,
        3471,
        13,
        "prompt",
    ]


def test_llmfao_clustering_by_prompt_widens_intervals():
    widths = [
        sum(row.high - row.low for row in evalreport.rank(LLMFAO, **options).ratings)
        for options in ({}, {"cluster": "none"})
    ]
    assert widths[0] > 1.5 * widths[1]


def test_arena_hard_win_rates_match_published_values(external_data):
    results = evalreport.rank(external_data / "exports" / "arena-hard" / "battles.jsonl")
    *rest, reference = results.ratings
    win_rates = sorted(1 / (1 + 10 ** ((reference.estimate - row.estimate) / 400)) for row in rest)
    assert win_rates == pytest.approx([0.823, 0.909, 0.910], abs=5e-4)
    assert results.votes.questions == 100


def test_ratings_have_expected_counts_and_order(reference_ratings):
    assert [(row.rank, row.system, row.n, row.wins, row.ties, row.losses) for row in reference_ratings] == [
        (1, "ada", 33, 26, 0, 7),
        (2, "bo", 34, 14, 6, 14),
        (3, "cy", 29, 2, 6, 21),
    ]
    assert sum(row.estimate for row in reference_ratings) == pytest.approx(3000)


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        (("left", "right"), ("left", "right", "draw")),
        (("Model A", "Model B"), ("Model A", "Model B", "Tie")),
        (("model_a", "model_b"), ("A", "B", "tie (bothbad)")),
        (("model_a", "model_b"), ("model_a", "model_b", "both_bad")),
        (("model_1", "model_2"), ("model_1", "model_2", "tie")),
        (("model_a", "model_b"), ("A>B", "B>A", "A=B")),
    ],
)
def test_common_column_and_winner_spellings_are_accepted(reference_ratings, sides, words):
    assert evalreport.rank(write_votes(sides=sides, words=words)).ratings == reference_ratings


def test_winner_can_be_system_name_or_indicator_column(reference_ratings):
    named = [
        (first_system, second_system, {1: first_system.upper(), 0: second_system, 0.5: "tie"}[won])
        for first_system, second_system, won in VOTES
    ]
    assert evalreport.rank(write_votes(votes=named)).ratings == reference_ratings
    marked = [
        {"model_a": first_system, "model_b": second_system}
        | {f"winner_{name}": int(won == value) for name, value in (("model_a", 1), ("model_b", 0), ("tie", 0.5))}
        for first_system, second_system, won in VOTES
    ]
    assert evalreport.rank(write_jsonl("marked.jsonl", marked)).ratings == reference_ratings
    marked[3]["winner_tie"] = 1
    with pytest.raises(evalreport.InputError, match=r"marked.jsonl:4: expected a 1 in one of"):
        evalreport.rank(write_jsonl("marked.jsonl", marked))


def test_data_frames_and_multiple_files_give_same_ratings(reference_ratings):
    frame = pd.read_csv("clean.csv")
    for votes in (frame, pl.read_csv("clean.csv"), frame.to_dict("records")):
        assert evalreport.rank(votes).ratings == reference_ratings
    halves = write_votes("one.csv", VOTES[:20]), write_votes("two.csv", VOTES[20:], sides=("left", "right"))
    assert evalreport.rank(*halves).ratings == reference_ratings
    with pytest.raises(evalreport.InputError, match="an argument of its own"):
        evalreport.rank(halves)


def test_winner_that_is_both_system_and_position_is_rejected(cli):
    votes = [("A", "B", "A"), ("B", "A", "A"), ("A", "B", "B")]
    cli("rank", write_votes(votes=votes)).assert_input_error("votes.csv:3", "could be a system or a position")
    results = cli("rank --json", write_votes(votes=[*votes, ("A", "C", "C"), ("C", "A", "A")])).json
    assert {row["system"]: row["wins"] for row in results["ratings"]} == {"A": 3, "B": 1, "C": 1}


def test_uninformative_votes_are_excluded_and_counted(cli, reference_ratings):
    write_votes(votes=[*VOTES, ("ada", "ada", 1), ("solo", "solo", 0), ("ada", "cy", "")])
    assert evalreport.rank("votes.csv").ratings == reference_ratings
    assert (
        "Left out: 2 votes of a system against itself and 1 vote with no winner."
        in cli("rank votes.csv").normalized_output
    )
    cli("rank", write_votes(votes=[("ada", "ada", 1)])).assert_input_error("against itself")


def test_undefeated_system_has_open_upper_limit(cli, reference_ratings):
    results = evalreport.rank(write_votes(votes=[*VOTES, ("new", "ada", 1), ("cy", "new", 0)]))
    new, *rest = results.ratings
    assert (new.system, new.estimate, new.high, new.gap, new.worst_rank) == ("new", None, None, "never_lost", 4)
    assert new.low < 1000
    assert [row.estimate for row in rest] == pytest.approx([row.estimate for row in reference_ratings])
    output = cli("rank votes.csv").normalized_output
    assert output.startswith("ada has the highest rating")
    assert "new: never lost" in output
    write_votes(votes=VOTES + [("new", "ada", 1)] * 200)
    assert cli("rank votes.csv").normalized_output.startswith("new is first of 4 systems, and never lost.")


def test_strict_order_has_ranks_without_finite_ratings(cli):
    sweeps = [("top", "mid", 1), ("mid", "low", 1)]
    results = evalreport.rank(write_votes(votes=sweeps * 50)).ratings
    assert [(row.system, row.best_rank, row.worst_rank, row.gap) for row in results] == [
        ("top", 1, 1, "never_lost"),
        ("mid", 2, 2, "anchor"),
        ("low", 3, 3, "never_won"),
    ]
    assert "too few or too one-sided" in cli("rank", write_votes(votes=sweeps)).normalized_output


@pytest.mark.parametrize("suffix", ["html", "md"])
def test_report_shows_ratings_and_hides_prompts(cli, suffix):
    write_votes(votes=[*VOTES, ("<b>new</b>", "ada", 1)], topic=["x", "y"] * 24 + ["z"], prompt=["secret", *range(48)])
    assert cli(f"rank votes.csv --by topic -o report.{suffix}").exit_code == 0
    text = Path(f"report.{suffix}").read_text(encoding="utf-8")
    for part in ("ada has the highest rating of 4 systems", "Ratings where topic = z", "49 questions", "SHA-256"):
        assert part in text
    assert ("<svg" in text) == (suffix == "html")
    assert "<b>new" not in text
    assert "secret" not in text


def test_two_systems_are_reported_as_win_rate(cli):
    write_votes(votes=[("old", "new", 0)] * 30 + [("new", "old", 0)] * 15)
    assert "new won 66.7% [52.1%, 78.6%] of 45 votes against old" in cli("rank votes.csv").normalized_output
    write_votes(votes=[("old", "new", 0)] * 30)
    results = cli("rank votes.csv --json").json
    assert [(row["system"], row["estimate"], row["worst_rank"]) for row in results["ratings"]] == [
        ("new", None, 1),
        ("old", None, 2),
    ]


@pytest.mark.parametrize(
    ("extra", "parts"),
    [
        ([("x", "y", 1), ("y", "x", 1)], ["2 groups that never met", "(x, y), (ada, bo, cy)"]),
        ([("ada", "bo", "maybe")], ["votes.csv:50", '"maybe"', "model_a, model_b or tie"]),
        ([("ada", "bo", "2")], ["votes.csv:50", '"2"']),
        ([("ada", "bo", "cy")], ["votes.csv:50", '"cy"']),
        ([("ada", "", 1)], ["votes.csv:50", "name is empty"]),
    ],
)
def test_invalid_votes_are_rejected(cli, extra, parts):
    cli("rank", write_votes(votes=VOTES + extra)).assert_input_error(*parts)


def test_invalid_rank_options_are_rejected(cli):
    write_votes(prompt=[*range(len(VOTES) - 1), ""])
    cli("rank votes.csv").assert_input_error("votes.csv:49", "no prompt", "--cluster none")
    cli("rank votes.csv --cluster none --by winner").assert_input_error("part of the vote")
    cli("rank votes.csv --cluster topic").assert_input_error('no column "topic"')
    cli("rank votes.csv votes.csv").assert_input_error("count twice")
    cli("rank", write_run("scores.csv", [1, 0])).assert_input_error("model_a, model_b and winner", "found id, score")
    Path("study.yml").write_text("votes: votes.csv\nweight: prompt\n")
    cli("report study.yml -o report.html").assert_input_error("weight does not apply to votes")


def test_slice_ratings_equal_ratings_of_filtered_votes(working_directory):
    write_votes(topic=["Code", "prose", "code", "code"] * 12, question_id=[index // 2 for index in range(48)])
    sliced = evalreport.rank("votes.csv", by="topic", level=0.9).ratings
    assert [row.slice for row in sliced[::3]] == [{}, {"topic": "code"}, {"topic": "prose"}]
    alone = evalreport.rank("votes.csv", where={"topic": "code"}, level=0.9).ratings
    assert [(row.system, row.estimate, row.low) for row in sliced[3:6]] == [
        (row.system, pytest.approx(row.estimate), pytest.approx(row.low)) for row in alone
    ]


def test_disconnected_slice_marks_unlinked_systems(working_directory):
    extra = [("ada", "bo", 0.5)] * 3 + [("cy", "dee", 0.5)]
    results = evalreport.rank(write_votes(votes=VOTES + extra, part=["x"] * 48 + ["y"] * 4), by="part")
    gaps = {row.system: row.gap for row in results.ratings if row.slice == {"part": "y"}}
    assert gaps == {"ada": None, "bo": None, "cy": "not_linked", "dee": "not_linked"}


def test_single_question_gives_no_interval(working_directory):
    results = evalreport.rank(write_votes(prompt=["Write a poem"] * len(VOTES))).ratings
    assert {(row.low, row.high, row.best_rank, row.worst_rank, row.gap) for row in results} == {
        (None, None, 1, 3, "one_question")
    }


def test_redacted_paths_keep_systems_distinct(working_directory):
    paths = {"ada": "/home/kim/a/final", "bo": "/home/kim/b/final", "cy": "/home/kim/base"}
    results = evalreport.rank(
        write_votes(
            votes=[(paths[first_system], paths[second_system], won) for first_system, second_system, won in VOTES]
        )
    )
    assert [row.wins for row in results.ratings] == [26, 14, 2]
    assert len(set(results.systems)) == 3
    assert "kim" not in results.to_json()


def test_win_tie_loss_scores_can_be_gated(cli):
    write_run("baseline.csv", ["win"] * 150 + ["Tie"] * 100 + ["loss"] * 50, column="outcome")
    write_run("new.csv", ["win"] * 100 + ["tie"] * 100 + ["LOSS"] * 100, column="outcome")
    results = cli("decide baseline.csv new.csv --limit -0.03 --json")
    assert (results.exit_code, results.json["metrics"][0]["better"]) == (1, "higher")
    assert [row["estimate"] for row in results.json["scores"]] == pytest.approx([2 / 3, 0.5])
    Path("study.yml").write_text("runs: baseline.csv\nrules: [{metric: outcome, at_least: 0.5}]\n")
    assert json.loads(cli("decide study.yml --json").stdout)["decision"]["verdict"] == "ship"
