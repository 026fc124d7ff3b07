"""Invalid input exits with code 2, and one message gives the location and the fix."""

from pathlib import Path

import pytest
from support import make_ids, write_csv, write_run

VALID_CSV = "id,score,topic\na,1,x\nb,0,y\nc,1,y\n"


@pytest.mark.parametrize(
    ("text", "options", "expected_fragments"),
    [
        ("", "", ["bad.csv", "empty"]),
        ("id,score\n", "", ["bad.csv", "no rows"]),
        ("id,score\na,1\nb,0\na,1\n", "", ["bad.csv:4", '"a" is repeated', "bad.csv:2", "--retries last"]),
        ("id,score\na,1\n\nb,maybe\nc,1\n", "", ["bad.csv:4", 'score is "maybe"', "expected a number"]),
        ("id,score\na,1\nb,inf\nc,1\n", "", ["bad.csv:3", '"inf"']),
        ("id,score\na,1\nb,-inf\nc,1\n", "", ["bad.csv:3", '"-inf"']),
        ("id,score\na,1\nb,1_0\nc,1\n", "", ["bad.csv:3", '"1_0"']),
        ("id,score\na,1\nb\nc,1\n", "", ["bad.csv:3", "1 values where the header has 2"]),
        ("id,score\na,1\nb,0,5\n", "", ["bad.csv:3", "3 values"]),
        ("id,score,\na,1,\nb,0,5\n", "", ["bad.csv:3", "3 values"]),
        ('id,score\na,1\nb,"0', "", ["bad.csv:3", "cut off"]),
        ('id,score\na,1\nb,"0\nc,1\n', "", ["bad.csv:3", "quote is not closed"]),
        ('id,score\na,1\n"b,0\nc,1\n', "", ["bad.csv:3"]),
        ("id,score\na,1\n,0\n", "", ["bad.csv:3", "id is empty"]),
        ("id,score\na,1\nb,0\nAverage,0.5\n", "", ["bad.csv:4", "summary"]),
        ("id,score,Score\na,1,0\n", "", ["two columns are named"]),
        ("id,score\nx,1\ny,0\n", "", ["no id in common", "evalreport trend"]),
        ("name,score\na,1\nb,0\n", "", ["no id column", "never paired by position", "--id"]),
        ("id,question_id,score\n1,a,1\n2,a,0\n", "", ["both id and question_id", "--id"]),
        ("id,notes\na,fine\n", "", ["score is in only one of the runs", "--metric"]),
        ("a,1\nid,score\nb,0\n", "", ["row 1 looks like data"]),
        ("id,score\na,85\nb,90\nc,70\n", "", ["of another magnitude", "--scale"]),
        ('id,score\na,"1,234"\nb,1\n', "", ["bad.csv:2", "a decimal or thousands"]),
        ("id,score\na,85%\nb,90\n", "", ["bad.csv:3", "among percentages"]),
        (VALID_CSV, "--metric scroe", ['no column "scroe"', 'did you mean "score"']),
        (VALID_CSV, "--by topics", ['did you mean "topic"']),
        (VALID_CSV, "--where topic=z", ['no case has topic = "z"', "x, y"]),
        (VALID_CSV, "--where topic", ["has no ="]),
        (VALID_CSV, "--metric topic", ["good.csv:2", 'topic is "x"']),
        (VALID_CSV, "--scale 1,5", ["good.csv:3", "expected 1 to 5"]),
        (VALID_CSV, "--scale 5,1", ["scale needs a lowest value"]),
        (VALID_CSV, "--level 95", ["level is 95", "such as 0.95"]),
        (VALID_CSV, "--method bayes", ["score or percentile"]),
        (VALID_CSV, "--resamples 99999999", ["100 to 100,000"]),
        (VALID_CSV, "--baseline old", ['"old" is not one of the runs', "good, bad"]),
        (VALID_CSV, "--statistic p100", ["unknown statistic"]),
        (VALID_CSV, "--statistic f1", ["--truth"]),
        (VALID_CSV, "--statistic pass@2", ["needs that many repeats"]),
        (VALID_CSV, "--cases nowhere.csv", ["nowhere.csv", "No such file"]),
        (VALID_CSV.replace("a,1,x", "a,1,y"), "--by topic", ['case "a" has topic', "the same in every run"]),
    ],
)
def test_report_rejects_invalid_run_or_option(cli, working_directory, text, options, expected_fragments):
    Path("good.csv").write_text(VALID_CSV)
    Path("bad.csv").write_text(text)
    cli("report good.csv bad.csv -o out/report.html", options).assert_input_error(*expected_fragments)
    assert sorted(path.name for path in working_directory.iterdir()) == ["bad.csv", "good.csv"]


@pytest.mark.parametrize(
    ("text", "expected_fragments"),
    [
        ('{"id": "a", "score": 1}\n\n{"id": "b", "sco', ["run.jsonl:3", "cut off"]),
        ('{"id": "a", "score": 1}\n\n{"id": "b", "score": "great"}\n', ["run.jsonl:3", '"great"']),
        ('{"id": "a", "score": 1}\n{"id": "b", "score": [1]}\n', ["run.jsonl:2", '"[1]"']),
        ('{"id": "a", "score": 1}\n{"id": "b", "score": {"value": 1}}\n', ["run.jsonl", "score"]),
        ('{"id": "a", "score": 1, "score": 0}\n', ["run.jsonl", '"score"', "twice"]),
        ('{"id": "a", "score": 1}\n7\n', ["not an object"]),
        ('[{"id": "a", "score": 1},\n {"id": "b" "score": 1}]', ["run.jsonl:2", "not valid JSON"]),
        ('[{"id": "a", "score": 1},\n {"id": "b", "score": 1}', ["run.jsonl:2", "cut off"]),
        ('{"accuracy": 0.8, "n": 200}', ["no id column"]),
        ("[]", ["no rows"]),
    ],
)
def test_score_rejects_invalid_json(cli, text, expected_fragments):
    Path("run.jsonl").write_text(text)
    cli("score run.jsonl").assert_input_error(*expected_fragments)


@pytest.mark.parametrize(
    ("text", "expected_fragments"),
    [
        ("", ["study.yml", "not a study"]),
        ("title: x\n", ["runs should name files"]),
        ("runs: [good.csv]\nmetrcs: {}\n", ["study.yml:2", 'unknown key "metrcs"', 'did you mean "metrics"']),
        ("runs: [good.csv]\nmetrics:\n  score:\n    beter: lower\n", ["study.yml:4", 'did you mean "better"']),
        ("runs: [good.csv]\nrules: []\nrules: []\n", ["study.yml:3", "given twice"]),
        ("runs: [good.csv]\nrules:\n- {metric: score}\n", ["study.yml:3", "exactly one of"]),
        ("runs: [good.csv]\nrules:\n- {metric: score, at_least: most}\n", ["study.yml:3", "expected a number"]),
        ("runs: [good.csv]\nrules:\n- {metric: score, at_least: nan}\n", ["finite"]),
        ("runs: [good.csv]\nrules:\n- {metric: score, every_case: false}\n", ["expected true"]),
        ("runs: [good.csv]\nrules:\n- {metric: scor, at_least: 0.5}\n", ['did you mean "score"']),
        ("runs: [good.csv]\nformat: 4\n", ["upgrade"]),
        ("runs: [good.csv]\n\tby: topic\n", ["study.yml:2", "indent with spaces"]),
        ("runs: [gone.csv]\n", ["gone.csv", "No such file"]),
        ("runs: !!python/object/apply:os.mkdir [made]\n", ["only plain values"]),
        ("runs: &a [*a]\n", ["nesting"]),
    ],
)
def test_report_rejects_invalid_study(cli, text, expected_fragments):
    Path("good.csv").write_text(VALID_CSV)
    Path("study.yml").write_text(text)
    cli("report study.yml -o report.md").assert_input_error(*expected_fragments)
    assert not Path("made").exists()


@pytest.mark.parametrize("cells", [["4/5", "3/5"], ["", ""]])
def test_limit_does_not_fall_back_when_score_is_unreadable(cli, cells):
    runs = [write_run(name, cells, valid=[1, 0]) for name in ("baseline.csv", "new.csv")]
    cli("decide", *runs, "--limit -0.03").assert_input_error("score is", "--metric")
    assert "Left out: score" in cli("compare", *runs).stdout
    cli(
        "decide",
        write_run("baseline.csv", [1, 1], valid=[1, 1]),
        write_run("new.csv", [0, 0], "scores", valid=[1, 1]),
        "--limit -0.03",
    ).assert_input_error("only one of the runs")


def test_score_rejects_disjoint_prediction_and_truth_labels(cli):
    run = write_run("run.csv", [0, 1, 1], "answer", gold=["ham", "spam", "spam"])
    cli("score", run, "--metric answer --truth gold").assert_input_error("share no label")


def test_wide_table_rejects_non_system_column(cli):
    table = write_csv("wide.csv", difficulty=[1, 2, 3, 1, 2], a=[1, 0, 1, 1, 1], b=[0, 0, 1, 1, 1])
    cli("compare", table, "--wide").assert_input_error("--show")
    assert cli("compare", table, "--wide --show difficulty --json").json["systems"] == ["a", "b"]


def test_score_rejects_slicing_by_unique_column(cli):
    cli("score", write_run("run.csv", [1] * 50, note=make_ids(50)), "--by note").assert_input_error(
        "every case has a value of its own"
    )


def test_compare_rejects_ambiguous_system_column(cli):
    table = write_csv("run.csv", id=["a", "a"], system=["x", "y"], model=["m", "n"], score=[1, 0])
    cli("compare", table).assert_input_error("both system, model", "--system")


def test_compare_rejects_single_run(cli):
    cli("compare", write_run("run.csv", [1, 0])).assert_input_error("the only system", "--wide")


def test_report_never_overwrites_input(cli):
    Path("run.json").write_text('[{"id": "a", "score": 1}]')
    Path("link.json").symlink_to("run.json")
    for output in ("./run.json", "link.json"):
        cli("report run.json -o", output).assert_input_error("one of the inputs")
    assert Path("run.json").read_text() == '[{"id": "a", "score": 1}]'
