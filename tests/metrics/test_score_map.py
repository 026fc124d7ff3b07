"""`score_map`: words as scores."""

import re
import shlex
from pathlib import Path

import pytest
from support import FIXTURES, write_run

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.utils.files import write_files

pytestmark = pytest.mark.usefixtures("working_directory")

OLD_GRADES = ["good"] * 10 + ["Partial"] * 6 + ["bad"] * 4
NEW_GRADES = ["GOOD"] * 14 + ["partial"] * 4 + ["bad"] * 2
SCORE_MAP = {"good": 1, "partial": 0.5, "bad": 0}


def list_suggestions(result):
    """Return the (arguments, study line) of each suggested answer."""
    result.assert_input_error("--score-map")
    pairs = re.findall(r"(?m)^ +(--.*?) +in a study: +(.*)$", result.stderr)
    return [([Path(word) for word in shlex.split(options)], line) for options, line in pairs]


@pytest.mark.parametrize("column", ["grade", "label", "score"])
@pytest.mark.parametrize("is_named", [False, True])
def test_suggested_option_scores_a_column_of_words(cli, column, is_named):
    run = write_run("run.csv", OLD_GRADES, column, output=[f"Answer {index}" for index in range(20)])
    command = f"score {run} --json" + (f" --metric {column}" if is_named else "")
    ((arguments, study_line),) = list_suggestions(cli(command))
    assert cli(command, *arguments).json["scores"][0]["estimate"] == pytest.approx(0.65)
    Path("study.yml").write_text(f"runs: {run}\n" + (f"metric: {column}\n" if is_named else "") + study_line)
    assert evalreport.analyze("study.yml").score().estimate == pytest.approx(0.65)


def test_each_suggestion_for_unknown_words_measures_one_of_them(cli):
    write_run("run.csv", ["A=B"] * 10 + ["on topic"] * 6 + ["it's off"] * 4, "verdict")
    suggestions = list_suggestions(cli("score run.csv"))
    estimates = [cli("score run.csv --json", *arguments).json["scores"][0]["estimate"] for arguments, _ in suggestions]
    assert sorted(estimates) == pytest.approx([0.2, 0.3, 0.5])


def test_suggestion_for_one_of_several_metrics_names_it(cli):
    write_run("run.csv", OLD_GRADES, "grade", accuracy=[1, 0] * 10)
    command = "score run.csv --json --metric accuracy --metric grade"
    ((arguments, _),) = list_suggestions(cli(command))
    assert [row["estimate"] for row in cli(command, *arguments).json["scores"]] == pytest.approx([0.5, 0.65])


def test_word_among_pass_fail_values_needs_only_its_own_score(cli):
    write_run("run.csv", ["pass"] * 10 + ["partial"] * 6 + ["fail"] * 4, "result")
    cli("score run.csv").assert_input_error("--score-map partial=0.5", "--missing-value result=partial")
    results = cli("score run.csv --score-map partial=0.5 --json").json
    assert results["scores"][0]["estimate"] == pytest.approx(0.65)
    assert (results["metrics"][0]["scale"], results["metrics"][0]["better"]) == ([0, 1], "higher")


def test_mapped_words_give_the_same_results_as_their_numbers():
    numbers = {"good": 5, "partial": 3, "bad": 1}
    for name, grades in (("old", OLD_GRADES), ("new", NEW_GRADES)):
        write_run(f"words/{name}.csv", grades, "grade")
        write_run(f"numbers/{name}.csv", [numbers[grade.lower()] for grade in grades], "grade")
    mapped = evalreport.compare("words/old.csv", "words/new.csv", score_map=numbers)
    assert mapped.differences == evalreport.compare("numbers/old.csv", "numbers/new.csv", scale=[1, 5]).differences


def test_score_map_combines_with_missing_values_and_overrides_standard_words():
    write_run("run.csv", ["win", "tie", "loss", "forfeit", "crashed", ""], "outcome")
    row = evalreport.score("run.csv", score_map={"tie": 0, "forfeit": 0}, missing_values="crashed").score()
    assert (row.estimate, row.n, row.expected) == (0.25, 4, 6)


def test_score_map_applies_to_human_labels():
    write_run("words.csv", OLD_GRADES * 3, "judge", human=[*NEW_GRADES, *[""] * 40])
    judge, human = ([SCORE_MAP[grade.lower()] for grade in grades] for grades in (OLD_GRADES, NEW_GRADES))
    write_run("numbers.csv", judge * 3, "judge", human=[*human, *[""] * 40])
    options = {"metric": "judge", "truth": "human", "statistic": "corrected"}
    mapped = evalreport.score("words.csv", score_map=SCORE_MAP, **options).score()
    assert mapped.estimate == evalreport.score("numbers.csv", scale=[0, 1], **options).score().estimate


def test_score_map_applies_to_a_wide_table():
    write_run("wide.csv", OLD_GRADES, "old", new=NEW_GRADES)
    scores = evalreport.score("wide.csv", wide=True, score_map=SCORE_MAP).scores
    assert {row.system: row.estimate for row in scores} == pytest.approx({"old": 0.65, "new": 0.8})


def test_limit_applies_to_a_detected_column_of_mapped_words(cli):
    for name, grades in (("baseline", OLD_GRADES), ("candidate", NEW_GRADES)):
        write_run(f"{name}.csv", grades * 5, "grade", latency_ms=range(100))
    options = "--score-map good=1 --score-map partial=0.5 --score-map bad=0 --better grade=higher"
    assert cli("decide baseline.csv candidate.csv --limit -0.1", options).exit_code == 0


def test_bundle_with_two_maps_of_one_column_verifies(cli):
    write_run("old.csv", [*OLD_GRADES, "crashed"], "grade")
    write_run("new.csv", [*NEW_GRADES, "bad"], "grade")
    Path("study.yml").write_text(
        "runs: {baseline: old.csv, candidate: new.csv}\n"
        "missing_values: crashed\n"
        "metrics:\n"
        "  grade: {score_map: {good: 1, partial: 0.5, bad: 0}}\n"
        "  strict: {column: grade, score_map: {good: 1, partial: 0, bad: 0}}\n"
        "rules: [{metric: grade, difference_at_least: -0.3}]\n"
    )
    assert [row.estimate for row in evalreport.analyze("study.yml").differences] == pytest.approx([0.15, 0.2])
    files, _ = make_bundle(analyze_study(build_study(["study.yml"], {}), "report"))
    write_files(Path("bundle"), files)
    assert cli("verify bundle").exit_code == 0


def test_inspect_categorical_scorer_is_scored_with_the_suggested_map(cli):
    log = FIXTURES / "inspect" / "categorical.eval"
    ((arguments, _),) = list_suggestions(cli("score", log))
    assert cli("score --json", log, *arguments).json["scores"][0]["estimate"] == pytest.approx(0.65)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--score-map good", "words and their scores"),
        ("--score-map good=high", "words and their scores"),
        ("--score-map good=nan", "words and their scores"),
        ("--score-map 2=1", "words and their scores"),
        ("--score-map good=1 --score-map GOOD=0", "words and their scores"),
        ("--score-map good=1 --metric grade --truth gold --statistic kappa", "score_map"),
    ],
)
def test_invalid_score_map_is_rejected(cli, options, message):
    cli("score", write_run("run.csv", OLD_GRADES, "grade", gold=NEW_GRADES), options).assert_input_error(message)
