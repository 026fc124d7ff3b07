"""Inspect's early stopping, exclusions, fallbacks, reducers and grouped metrics.

Inspect 0.3.299 wrote these fixtures on its mock model, so each header has the figure to reproduce.
"""

import json
import re
import zipfile

import pytest
from support import FIXTURES

import evalreport

LOGS = FIXTURES / "inspect"


def read_header(name):
    with zipfile.ZipFile(LOGS / f"{name}.eval") as archive:
        return json.loads(archive.read("header.json"))


def write_json_log(path, name, edit_log):
    """Write the fixture `name` in Inspect's JSON format, after `edit_log` has modified it."""
    with zipfile.ZipFile(LOGS / f"{name}.eval") as archive:
        log = read_header(name) | {"samples": json.loads(archive.read("summaries.json"))}
    edit_log(log)
    path.write_text(json.dumps(log))
    return path


@pytest.mark.parametrize(
    ("name", "inspect_metric", "case_count"),
    [("early_stopping", "accuracy", 9), ("excluded", "accuracy", 9), ("collect", "C", 10), ("grouped", "all", 10)],
)
def test_score_matches_inspect_and_is_complete(name, inspect_metric, case_count):
    reported = read_header(name)["results"]["scores"][0]["metrics"][inspect_metric]["value"]
    row = evalreport.score(LOGS / f"{name}.eval").score()
    assert (row.estimate, row.n, row.expected) == (pytest.approx(reported), case_count, case_count)


def test_early_stopped_epochs_are_not_missing_repeats(cli):
    result = cli("score --repeat repeat", LOGS / "early_stopping.eval")
    assert result.exit_code == 0 and "missing" not in result.stdout.lower()


def test_score_excluded_from_one_scorer_is_omitted_from_its_reduction(tmp_path):
    def add_scorer(log):
        log["eval"]["config"]["epochs_reducer"] = ["max"]
        log["results"] = None
        for sample in log["samples"]:
            sample["scores"]["style"] = {"value": "C"}

    results = evalreport.score(write_json_log(tmp_path / "log.json", "excluded", add_scorer))
    assert {row.metric: (round(row.estimate, 3), row.n, row.expected) for row in results.scores} == {
        "judge": (round(7 / 9, 3), 9, 9),
        "style": (1, 10, 10),
    }


def test_unfinished_log_is_balanced_by_its_planned_metric(tmp_path):
    path = write_json_log(tmp_path / "log.json", "grouped", lambda log: log.update(results=None, status="started"))
    assert evalreport.score(path).score().estimate == pytest.approx((6 / 7 + 1 / 3) / 2)


def test_verdict_asks_about_fallback_models(cli, tmp_path):
    def remove_fallbacks(log):
        for sample in log["samples"]:
            sample.pop("model_fallbacks", None)

    runs = write_json_log(tmp_path / "old.json", "fallbacks", remove_fallbacks), LOGS / "fallbacks.eval"
    assert "fallback model served requests in 5 of 10" in cli("compare", *runs).normalized_output
    result = cli("decide --limit -0.9 --baseline old", *runs)
    result.assert_input_error("5 in fallbacks")
    missing_option, accept_option = re.findall(r"--errors \S+", result.stderr)
    for option, scored_count in ((missing_option, 5), (accept_option, 10)):
        assert cli("decide --limit -0.9 --baseline old --json", option, *runs).json["scores"][1]["n"] == scored_count
