"""The status of each case over the runs of a trend, and its grid."""

import csv
import io
import re
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest

import evalreport

SCORES = {"P": 1, "F": 0, "?": None}


def make_table(scores_by_id):
    return pd.DataFrame(
        {"system": f"night-{run + 1:03}", "id": case_id, "score": SCORES.get(score, score)}
        for case_id, scores in scores_by_id.items()
        for run, score in enumerate(scores)
    )


def get_statuses(results):
    return {row.id: (row.status, row.since) for row in results.history}


def classify_outcomes(outcomes):
    """Return the status and the run of a string of P and F, by the formula in the documentation."""
    if len(set(outcomes)) == 1:
        return ("never_passed", None) if outcomes[0] == "F" else None
    total, count = len(outcomes), outcomes.count(outcomes[-1])
    streak = total - len(outcomes.rstrip(outcomes[-1]))
    if streak == count or 100 * comb(total - streak, count - streak) < comb(total, count):
        return "broken" if outcomes[-1] == "F" else "fixed", f"night-{total - streak + 1:03}"
    return "flaky", None


def test_status_matches_formula_for_every_history_of_eleven_runs():
    outcomes_by_id = {f"c{index}": "".join(codes) for index, codes in enumerate(product("PF", repeat=11))}
    results = evalreport.trend(make_table(outcomes_by_id))
    expected = {case_id: classify_outcomes(outcomes) for case_id, outcomes in outcomes_by_id.items()}
    assert get_statuses(results) == {case_id: status for case_id, status in expected.items() if status}
    assert all(row.outcomes == outcomes_by_id[row.id] for row in results.history)
    assert all((row.pass_count, row.run_count) == (row.outcomes.count("P"), 11) for row in results.history)


def test_missing_answer_is_skipped_unless_it_counts_as_failure():
    table = make_table({"c1": "PP?FF", "c2": "PPPP?", "c3": "PPPPP"})
    [row] = evalreport.trend(table).history
    assert (row.id, row.since, row.outcomes, row.run_count) == ("c1", "night-004", "PP?FF", 4)
    expected = {"c1": ("broken", "night-003"), "c2": ("broken", "night-005")}
    assert get_statuses(evalreport.trend(table, missing="fail")) == expected


def test_direction_decides_which_score_is_a_failure():
    table = make_table({"c1": "FFPP", "c2": "PPPP", "c3": "FFFF"})
    expected = {"c1": ("broken", "night-003"), "c2": ("never_passed", None)}
    assert get_statuses(evalreport.trend(table, better="lower")) == expected
    assert evalreport.trend(table, better="neither").history == []


def test_cases_that_run_once_have_no_history():
    table = make_table({"c1": "FFF", "c2": "FPF"})
    assert evalreport.trend(table.assign(id=table.id + table.system)).history == []


def test_outage_is_named_and_makes_no_case_flaky():
    outcomes_by_id = {f"c{index}": "PPFPPP" for index in range(20)} | {"c0": "PPFPFF"}
    results = evalreport.trend(make_table(outcomes_by_id))
    assert get_statuses(results) == {"c0": ("broken", "night-005")}
    assert "Every case failed in night-003: a likely outage." in " ".join(repr(results).split())


def test_outage_that_has_not_ended_breaks_every_case():
    results = evalreport.trend(make_table({f"c{index}": "PPPFF" for index in range(20)}))
    assert set(get_statuses(results).values()) == {("broken", "night-004")}
    assert [(outage.first, outage.run_count) for outage in results.outages] == [("night-004", 2)]


def test_total_failure_of_a_hard_suite_is_no_outage():
    assert evalreport.trend(make_table({"c1": "FFPF", "c2": "PFFF", "c3": "FFFP"})).outages == []


def test_graded_case_breaks_when_it_leaves_its_own_spread():
    scores = np.random.default_rng(1).normal(0.8, 0.03, (200, 20))
    scores[0, 12:] -= 0.2
    scores[1, -1] = 0.1
    scores[2, :5] -= 0.4
    statuses = get_statuses(evalreport.trend(make_table(dict(enumerate(scores))), scale=(0, 1)))
    assert [statuses.pop(case_id) for case_id in "012"] == [
        ("broken", "night-013"),
        ("broken", "night-020"),
        ("fixed", "night-006"),
    ]
    assert len(statuses) <= 0.02 * 197


def test_one_failed_repeat_is_flaky_and_all_failed_repeats_are_broken():
    noisy_cases = {f"c{index}": "PFPPFP" for index in range(3, 8)}
    repeats = [
        make_table({"c1": outcomes, "c2": "PPPPFF"} | (noisy_cases if repeat else dict.fromkeys(noisy_cases, "P" * 6)))
        for repeat, outcomes in enumerate(["PPPPPP", "PPPPPP", "PPPPPF"])
    ]
    table = pd.concat(rows.assign(repeat=repeat) for repeat, rows in enumerate(repeats))
    statuses = get_statuses(evalreport.trend(table, repeat="repeat"))
    assert (statuses["c1"], statuses["c2"]) == (("flaky", None), ("broken", "night-005"))


def test_gptme_cases_are_broken_on_their_nights(external_data):
    path = external_data / "showcase" / "gptme" / "nightly.csv"
    statuses = get_statuses(evalreport.trend(path, system="run", id="test", model="setup", show="test"))
    for test in ("hello", "hello-ask", "hello-patch", "init-git", "prime100"):
        night = "20251028_030457Z" if test == "hello" else "20251029_031243Z"
        assert statuses[f"{test} (anthropic/claude-3-5-sonnet-20241022@markdown)"] == ("broken", night)


@pytest.fixture(scope="module")
def long_trend():
    outcomes_by_id = {f"c{index}": "P" * (99 - index) + "F" * (1 + index) for index in range(40)}
    outcomes_by_id |= {"<b>&c": "PF" * 50, "c99": "P" * 100}
    return evalreport.trend(make_table(outcomes_by_id), show="id")


def test_terminal_grid_is_limited_in_width_and_height(long_trend):
    text = repr(long_trend)
    grid_lines = re.findall(r"^.*[▁-█]{32}$", text, re.MULTILINE)
    assert (len(grid_lines), max(map(len, grid_lines)) <= 100) == (16, True)
    assert grid_lines[0].split() == ["c0", "night-100", "99/100", "▁" * 31 + "▃"]
    assert "40 broken, 1 flaky" in text
    assert "And 25 more" in text


def test_exports_have_every_row(long_trend):
    rows = list(csv.DictReader(io.StringIO(long_trend.text(".csv", table="history"))))
    assert [(row["id"], row["since"], row["outcomes"]) for row in rows] == [
        (row.id, row.since or "", row.outcomes) for row in long_trend.history
    ]
    assert long_trend.text(".md", table="history").count("| broken |") == 40
    assert not re.search("[▁-█]", long_trend.text(".tex", table="history"))


def test_report_draws_each_failure_at_its_run(long_trend):
    html = long_trend.text(".html")
    assert html.count('<span class="er-history-cells">') == 41
    assert '<path class="er-failed" d="M0 0m60 0h40"/>' in html
    assert "<b>&c" not in html


@pytest.mark.parametrize("name", ["history", "shifts"])
def test_stable_series_exports_header_without_rows(name):
    results = evalreport.trend(make_table({"c1": "PPP", "c2": "PPP"}))
    [header] = results.text(".csv", table=name).splitlines()
    assert "since" in header.split(",")
    assert "| Since |" in results.text(".md", table=name)
    assert len(results.table(name).to_pandas()) == 0
