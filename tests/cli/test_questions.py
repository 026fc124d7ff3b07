"""From a team's files to a verdict: discovered ids, one round of questions, prompts and saved studies."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import FIXTURES, CliResult, write_csv, write_run
from team_files import PAIRS

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.runs import export_runs
from evalreport.cli import run_cli
from evalreport.utils.column_names import infer_direction

SCORES = [1, 1, 1, 0] * 50
IDS = [f"q{index}" for index in range(200)]
DECIDE = "decide old.csv new.csv --limit -0.1"


@pytest.fixture
def run_command(working_directory, capsys):
    """Run a command line that is quoted as for a shell."""
    return lambda command: CliResult(run_cli(shlex.split(command)), *capsys.readouterr())


def parse_questions(stderr):
    """Return the offered options by question, in the order printed."""
    options_by_question = {}
    for line in stderr.removeprefix("error: ").splitlines():
        if match := re.fullmatch(r"    (--.*?) +in a study: .*", line):
            options_by_question[next(reversed(options_by_question))].append(match[1])
        else:
            options_by_question[re.sub(r"^\d+\. ", "", line)] = []
    return {question: options for question, options in options_by_question.items() if options}


def write_runs(new_columns=(), **columns):
    write_csv("old.csv", **columns)
    write_csv("new.csv", **columns | dict(new_columns))


def test_each_team_needs_at_most_two_commands_and_half_need_one(run_command):
    command_counts = {}
    for name, pair in PAIRS.items():
        pair.write_files()
        result = run_command(f"decide {pair.arguments}")
        command_counts[name] = 1 + (result.exit_code == 2)
        if result.exit_code == 2:
            offered = [option for options in parse_questions(result.stderr).values() for option in options]
            answers = [answer for answer in pair.true_answers if answer in offered]
            result = run_command(f"decide {pair.arguments} {' '.join(answers)}")
        assert result.exit_code == pair.exit_code, (name, result.stderr)
    assert len(command_counts) == 20
    assert list(command_counts.values()).count(1) >= 10, command_counts


def assert_every_answer_works(run_command, command):
    """Paste each offered option, with the first option of every other question that it does not make obsolete."""
    questions = parse_questions(run_command(command).stderr)
    first_options = [options[0] for options in questions.values()]
    for index, (question, options) in enumerate(questions.items()):
        for option in options:
            result = run_command(" ".join([command, *first_options[:index], option]))
            remaining = parse_questions(result.stderr)
            assert question not in remaining, option
            assert result.exit_code != 2 or remaining, (option, result.stderr)
    if questions:
        result = run_command(" ".join([command, *first_options]))
        assert result.exit_code != 2, result.stderr
    return questions


@pytest.mark.parametrize("name", PAIRS)
def test_every_answer_offered_to_a_team_works(run_command, name):
    PAIRS[name].write_files()
    assert_every_answer_works(run_command, f"decide {PAIRS[name].arguments}")


MIXED = {"id": IDS, "score": SCORES}
SCENARIOS = {
    "duplicate row": ({"id": [*IDS[1:], IDS[1]], "score": SCORES}, {}, ""),
    "unnumbered repeats": ({"id": IDS[:100] * 2, "score": [*SCORES[:199], 1]}, {}, ""),
    "unknown key column": ({"id": IDS[:100] * 2, "part": ["a"] * 100 + ["b"] * 100, "score": SCORES}, {}, ""),
    "two pairings": ({"qid": IDS, "title": IDS, "score": SCORES}, {"title": IDS[::-1]}, ""),
    "two standard ids": (MIXED | {"task_id": IDS}, {"task_id": IDS[::-1]}, ""),
    "two repeat columns": (MIXED | {"epoch": [1, 2] * 100, "trial": [2, 1] * 100}, {}, ""),
    "attempts": ({"id": IDS[:100] * 2, "attempt": [1] * 100 + [2] * 100, "score": [*SCORES[1:], 0]}, {}, ""),
    "other questions": (MIXED | {"question": IDS}, {"question": [f"other {text}" for text in IDS]}, ""),
    "marker": ({"id": IDS, "score": [-1, *SCORES[1:]]}, {}, ""),
    "ambiguous failure": (MIXED | {"failure_reason": ["", "", "", "oops"] * 50}, {}, ""),
    "other grader": (MIXED | {"judge_model": ["a"] * 200}, {"judge_model": ["b"] * 200}, ""),
    "other magnitude": ({"id": IDS, "score": [0.5, 0.7] * 100}, {"score": [50, 70] * 100}, ""),
    "words and prose": ({"id": IDS, "tone": ["calm", "rude"] * 100, "mood": ["up", "down"] * 100, "note": IDS}, {}, ""),
    "several selected metrics": (MIXED | {"recall": SCORES}, {}, "--metric score --metric recall"),
    "unlisted ids": (MIXED, {}, "--cases cases.csv"),
    "suspect rows": (
        {"id": IDS, "score": [0] * 60 + [1] * 130 + [0] * 10, "ending": ["outage"] * 60 + ["normal"] * 140},
        {"score": [1] * 160 + [0] * 40, "ending": ["normal"] * 200},
        "",
    ),
    "other maximum": (MIXED | {"max_score": [1] * 200}, {"max_score": [2] * 200}, ""),
    "repeated question": (MIXED | {"question": [f"What is {index // 40}?" for index in range(200)]}, {}, ""),
    "identical repeats": ({"id": IDS[:100] * 2, "trial": [1] * 100 + [2] * 100, "score": SCORES}, {}, "--fixed-cases"),
    "mean cost": ({"id": IDS, "cost": [1.5, 2.5] * 100}, {}, ""),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_answer_offered_by_a_check_works(run_command, name):
    columns, new_columns, options = SCENARIOS[name]
    write_runs(new_columns, **columns)
    write_csv("cases.csv", id=IDS[:150])
    assert assert_every_answer_works(run_command, f"{DECIDE} {options}")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("adapters/*/run.*")), ids=lambda path: path.parent.name)
def test_every_answer_offered_on_a_tool_file_works(run_command, path):
    for name in ("old", "new"):
        shutil.copytree(path.parent, name)
    assert_every_answer_works(run_command, f"decide old/{path.name} new/{path.name} --limit -0.1")


def test_offered_run_order_works(run_command):
    for name in ("may", "june"):
        write_run(f"runs/{name}.csv", SCORES)
    assert assert_every_answer_works(run_command, "decide --trend runs --limit -0.1")


@pytest.mark.parametrize("column", ["row", "output", "latency_ms"])
def test_row_numbers_and_results_are_not_ids(cli, column):
    write_runs(**{column: IDS if column == "output" else range(200)}, score=SCORES)
    cli(DECIDE).assert_input_error("no id column")


def test_unshared_column_is_not_an_id(cli):
    write_runs({"request_id": [f"new-{text}" for text in IDS]}, request_id=IDS, score=SCORES)
    cli(DECIDE).assert_input_error("no id column")


def test_composite_id_keeps_parts_distinct_and_survives_export(working_directory):
    write_runs(task=["a/b", "a", "a"], question_id=["c", "b/c", "c"], score=[1, 0, 1])
    analysis = analyze_study(build_study(["old.csv", "new.csv"], {"id": ["task", "question_id"]}), "report")
    assert analysis.findings.cases == 3
    for name, data in export_runs(analysis)[0].items():
        Path("bundle", name).parent.mkdir(parents=True, exist_ok=True)
        Path("bundle", name).write_bytes(data)
    assert json.loads(evalreport.analyze("bundle/study.yml").to_json())["cases"] == 3


def test_private_part_of_composite_id_is_hashed(cli):
    write_runs({"score": [0, 0]}, customer=["acme", "initech"], question_id=[1, 1], score=[1, 1])
    result = cli("report old.csv new.csv --id customer --id question_id -o -")
    assert result.exit_code == 0
    assert "acme" not in result.stdout


def test_limit_and_statistic_for_each_metric(cli):
    write_runs({"recall": [0] * 200}, id=IDS, score=SCORES, recall=SCORES, latency=range(200))
    assert cli("decide old.csv new.csv --limit score=-0.1").exit_code == 0
    result = cli(f"{DECIDE} --limit recall=-10% --statistic latency=p95 --statistic score=mean --json").json
    assert [(rule["metric"], rule["outcome"]) for rule in result["decision"]["rules"]] == [
        ("score", "pass"),
        ("recall", "fail"),
    ]
    assert result["metrics"][-1]["statistic"] == "p95"
    cli(f"{DECIDE} --metric score --limit score=-0.2").assert_input_error("two limits")


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        *((name, "higher") for name in ("pass@1", "reward_info.reward", "cot.score", "metrics.recall_at_5")),
        *((name, None) for name in ("toxicity.score", "attack.success", "results.bias.score")),
    ],
)
def test_direction_of_listed_name_under_a_path(name, direction):
    assert infer_direction(name) == direction


def test_certain_metric_leads_and_an_uncertain_one_has_no_headline(cli):
    write_runs(id=IDS, has_greeting=SCORES, correct=SCORES)
    assert cli("compare old.csv new.csv").stdout.startswith("On correct")
    write_runs(id=IDS, has_greeting=SCORES, has_link=SCORES)
    assert "On has_greeting" not in cli("compare old.csv new.csv").stdout
    assert cli("compare old.csv new.csv --metric has_link --metric has_greeting").stdout.startswith("On has_link")


@pytest.mark.parametrize("name", ["grades_in_words", "ids_that_restart", "models_in_one_file", "classifier_labels"])
def test_saved_study_reproduces_the_results(run_command, name):
    pair = PAIRS[name]
    pair.write_files()
    Path("studies").mkdir()
    original = run_command(f"decide {pair.arguments} {' '.join(pair.true_answers)} --json --save-study studies/a.yml")
    saved = run_command("decide studies/a.yml --json")
    assert (saved.exit_code, saved.json["decision"]) == (pair.exit_code, original.json["decision"])
    run_command("decide studies/a.yml --save-study studies/a.yml").assert_input_error("a.yml")


@pytest.mark.parametrize(
    ("typed_text", "ci", "is_terminal", "exit_code"),
    [
        ("\n9\n2\n--better higher\n", "", True, 0),
        ("1\n1\n", "", True, 1),
        ("", "", True, 130),
        ("1\n1\n", "true", True, 2),
        ("1\n1\n", "", False, 2),
    ],
)
def test_prompts_only_at_an_interactive_terminal(cli, monkeypatch, typed_text, ci, is_terminal, exit_code):
    write_run("a.csv", SCORES, "polite")
    write_run("b.csv", [0] * 200, "polite")
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr("sys.stdin", io.StringIO(typed_text))
    for stream in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(f"sys.{stream}.isatty", lambda: is_terminal)
    assert cli("decide a.csv b.csv --limit -0.1").exit_code == exit_code
