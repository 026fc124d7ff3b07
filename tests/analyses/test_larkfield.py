"""The documented figures of the Larkfield runs."""

import json

import pytest
from support import BASELINE, CANDIDATE, CASES, LARKFIELD_STUDY, ROOT, round_interval

import evalreport
from evalreport.analyses.details import compute_size_rows


@pytest.fixture(scope="module")
def study():
    return evalreport.analyze(LARKFIELD_STUDY, method="percentile")


@pytest.fixture(scope="module")
def holdout():
    return evalreport.analyze(LARKFIELD_STUDY, method="percentile", where={"split": "holdout"})


@pytest.mark.parametrize(
    ("method", "expected"), [("score", "-0.112 [-0.194, -0.049]"), ("percentile", "-0.112 [-0.184, -0.041]")]
)
def test_terminal_shows_holdout_difference(cli, method, expected):
    options = f"--where split=holdout --metric decisions --method {method}"
    assert (
        f"decisions {expected} 98 1 12 0.002 lower"
        in cli("compare", BASELINE, CANDIDATE, "--cases", CASES, options).normalized_output
    )


@pytest.mark.parametrize(
    ("split", "metric", "n", "passed", "difference", "changed"),
    [
        ("dev", "decisions", 102, (90, 84), (-0.059, -0.127, 0.010), (4, 10)),
        ("dev", "criteria", 102, (100, 85), (-0.147, -0.225, -0.078), (1, 16)),
        ("holdout", "decisions", 98, (94, 83), (-0.112, -0.184, -0.041), (1, 12)),
        ("holdout", "criteria", 98, (96, 87), (-0.092, -0.163, -0.020), (2, 11)),
        (None, "decisions", 200, (184, 167), (-0.085, -0.135, -0.030), (5, 22)),
        (None, "criteria", 200, (196, 172), (-0.120, -0.170, -0.070), (3, 27)),
    ],
)
def test_differences_match_documented_values(study, split, metric, n, passed, difference, changed):
    slice_values = {"split": split} if split else {}
    row = study.difference(metric, **slice_values)
    assert (round_interval(row), row.n, (row.better, row.worse)) == (difference, n, changed)
    assert tuple(study.score(system, metric, **slice_values).total for system in study.systems) == passed


def test_scores_match_documented_values(study):
    assert round_interval(study.score("baseline", split="holdout")) == (0.959, 0.918, 0.990)
    assert round_interval(study.score("candidate", split="holdout")) == (0.847, 0.776, 0.918)
    assert round_interval(study.score("baseline", split="dev"))[0] == 0.882
    assert study.score("baseline").standard_error == pytest.approx(0.019, abs=5e-4)
    assert study.score("candidate", "valid_answer", split="holdout").total == 90


def test_holm_adjusts_over_all_slices_of_metric(study):
    row = study.difference(split="holdout")
    assert (round(row.p_value, 3), round(row.p_adjusted, 3), row.significant) == (0.002, 0.018, True)
    assert not study.difference(slice="difficult").significant


def test_size_table_matches_documented_values(study):
    rows = compute_size_rows(study._analysis, "decisions")
    assert [(row.cases, *round_interval(row.score)) for row in rows] == [
        (25, 0.84, 0.68, 0.96),
        (50, 0.82, 0.72, 0.92),
        (100, 0.89, 0.83, 0.95),
        (200, 0.92, 0.88, 0.955),
    ]
    assert [round_interval(row.difference)[1:] for row in rows[2:]] == [(-0.130, 0.010), (-0.135, -0.030)]


@pytest.mark.parametrize(
    ("name", "n", "criteria", "decisions_moved", "criteria_moved", "both", "difference"),
    [
        ("boundary", 14, (0.714, 0.500, 0.929), (0.93, 0.86), (1.00, 0.71), 28, (-0.107, -0.214, 0.000)),
        ("difficult", 29, (0.862, 0.724, 0.966), (1.00, 0.83), (0.97, 0.86), 59, (-0.119, -0.220, -0.034)),
        ("french", 10, (1.000, 1.000, 1.000), (1.00, 1.00), (1.00, 1.00), 20, (0.000, 0.000, 0.000)),
        ("needs_person", 21, (0.952, 0.857, 1.000), (1.00, 0.95), (0.95, 0.95), 43, (-0.047, -0.116, 0.000)),
        ("normal", 11, (0.909, 0.727, 1.000), (1.00, 0.91), (1.00, 0.91), 23, (-0.043, -0.174, 0.087)),
        ("unanswerable", 13, (0.923, 0.769, 1.000), (0.77, 0.54), (1.00, 0.92), 27, (-0.148, -0.370, 0.074)),
    ],
)
def test_slices_match_documented_values(
    study, holdout, name, n, criteria, decisions_moved, criteria_moved, both, difference
):
    row = holdout.score("candidate", "criteria", slice=name)
    assert (row.n, round_interval(row)) == (n, criteria)
    for metric, moved in (("decisions", decisions_moved), ("criteria", criteria_moved)):
        assert tuple(round(holdout.score(system, metric, slice=name).estimate, 2) for system in study.systems) == moved
    assert (study.difference(slice=name).n, round_interval(study.difference(slice=name))) == (both, difference)


def test_zero_width_interval_has_note_with_counts(study):
    note = "20 of 20, no failure seen; the failure rate could still be 15%"
    assert study.score("candidate", slice="french").note == note
    for output in (" ".join(repr(study).split()), study.text(".md"), study.text(".html")):
        assert note in output
    assert "20 of 20 unchanged" in study.forest().render_inline_svg().partition(">")[2]


def test_regressions_match_documented_counts(study, holdout):
    hard = evalreport.compare(
        LARKFIELD_STUDY, where={"split": ["dev", "holdout"], "slice": ["difficult", "unanswerable"]}
    )
    lost = set(hard.changes[0].worse)
    answers = [json.loads(line) for line in CANDIDATE.read_text().splitlines()]
    assert (len(lost), len(study.changes[0].worse)) == (15, 22)
    assert sum(row["case_id"] in lost and row["finish_reason"] == "length" for row in answers) == 8
    assert holdout.difference(slice="difficult").worse == 5
    assert round(holdout.difference(slice="unanswerable").estimate * 13) == -3


def test_release_rules_match_documented_outcomes(cli):
    result = cli("decide", LARKFIELD_STUDY, "--json --method percentile")
    decision = result.json["decision"]
    assert (result.exit_code, decision["verdict"]) == (1, "do_not_ship")
    decisions, critical, cost, latency = decision["rules"]
    assert [rule["outcome"] for rule in decision["rules"]] == ["fail", "fail", "pass", "inconclusive"]
    assert [round(end, 3) for end in (decisions["low"], decisions["high"], *decisions["percentile"])] == [
        -0.194,
        -0.049,
        -0.184,
        -0.041,
    ]
    assert critical["cases"] == ["T-65663"]
    assert round(cost["estimate"], 2) == 0.48
    assert (round(latency["estimate"], 2), latency["low"], latency["high"]) == (8.56, 8.149, 12.096)
    assert latency["cases_needed"] > 98
    assert all(
        part in cli("decide", LARKFIELD_STUDY).normalized_output
        for part in ("Do not ship", "T-65663", "98 frozen cases")
    )


def test_frozen_note_appears_only_when_frozen_cases_are_used(cli):
    assert "frozen" in cli("score", LARKFIELD_STUDY).stdout
    assert "frozen" not in cli("compare", LARKFIELD_STUDY, "--where split=dev").stdout


def test_classifier_metrics_match_documented_counts():
    person = {"column": "needs_human", "truth": "expected_needs_human", "empty_as": False}
    results = evalreport.score(
        CANDIDATE,
        cases=CASES,
        where={"split": "holdout"},
        missing="fail",
        metrics={"team": {"truth": "expected_team"}, "caught": {**person, "statistic": "recall"}},
    )
    assert [(row.total, row.n) for row in results.scores] == [(89, 97), (23, 24)]
    assert results.confusions[1].counts == [[67, 7], [1, 23]]


def test_example_study_equals_book_study():
    example = (ROOT / "templates" / "init" / "larkfield.yml").read_text()
    assert LARKFIELD_STUDY.read_text().replace("../../evalreport/datasets/", "") == example
