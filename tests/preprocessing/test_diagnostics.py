"""A setting that affects the verdict is never guessed, and each suggested option works when pasted."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make_ids, write_csv, write_run

import evalreport
from evalreport import InputError
from evalreport.cli import run_cli
from evalreport.utils.column_names import infer_direction

SHIP, DO_NOT_SHIP, INPUT_ERROR, INCONCLUSIVE = range(4)
DECIDE_COMMAND = "decide old.csv new.csv --baseline old --limit -0.03"


def make_binary_scores(pass_rate, case_count=200):
    return [1] * round(pass_rate * case_count) + [0] * (case_count - round(pass_rate * case_count))


def write_run_pair(before, after, column="score", **columns):
    write_run("old.csv", before, column, **columns)
    write_run("new.csv", after, column, **columns)


def make_table(**columns):
    return pd.DataFrame({"id": make_ids(200), **columns})


def get_verdict(*runs, **options):
    try:
        return evalreport.decide(*runs, limit=-0.03, **options).decision.verdict
    except InputError:
        return "input_error"


@pytest.mark.parametrize("name", ["nsfw", "bug_fixed", "pii_score", "refused", "not_correct", "Giftig"])
def test_unknown_metric_name_has_no_direction(cli, name):
    write_run_pair(make_binary_scores(0.05), make_binary_scores(0.4), name)
    cli(DECIDE_COMMAND).assert_input_error("Which way", "--better lower")
    assert [cli(DECIDE_COMMAND, "--better", direction).exit_code for direction in ("lower", "higher")] == [
        DO_NOT_SHIP,
        SHIP,
    ]
    assert not re.search("better|worse", cli("compare old.csv new.csv").stdout, re.IGNORECASE)


@pytest.mark.parametrize("name", ["score", "accuracy", "correct", "passed", "resolved", "faithfulness"])
def test_known_score_name_needs_no_direction_option(cli, name):
    write_run_pair(
        make_binary_scores(0.9),
        make_binary_scores(0.5),
        name,
        latency_ms=range(200),
        tokens=range(200),
        timestamp=range(200),
    )
    result = cli(DECIDE_COMMAND)
    assert (result.exit_code, f"{name} must not fall" in result.stdout) == (DO_NOT_SHIP, True)
    assert "Left out: tokens, timestamp" in result.normalized_output


@pytest.mark.parametrize("name", ["latency_ms", "cost_usd", "error_rate"])
def test_known_cost_name_needs_no_direction_option(cli, name):
    write_run_pair(np.linspace(0.1, 0.5, 200), np.linspace(0.3, 0.9, 200), name)
    assert cli(DECIDE_COMMAND, "--scale 0,1").exit_code == DO_NOT_SHIP


def test_unnamed_unbounded_values_have_no_direction():
    assert get_verdict(np.linspace(1, 2, 200), np.linspace(3, 4, 200), scale="unbounded") == "input_error"


def test_unresolved_settings_are_listed_together_with_working_suggestions(cli, capsys):
    write_run_pair([*range(1, 6)] * 40, [-1] + [*range(1, 6)] * 39 + [2, 3, 4, 5], "clarity")
    write_csv("cases.csv", id=make_ids(190))
    command = "decide old.csv new.csv --cases cases.csv --limit -0.5"
    error_result = cli(command)
    error_result.assert_input_error("4 things are open")
    first_suggestions = re.findall(r"^\d\. .*\n +(.*?) +in a study: +(.*)", error_result.stderr, re.MULTILINE)
    options, lines = zip(*first_suggestions, strict=True)
    assert run_cli(shlex.split(" ".join([command, *options]))) == SHIP
    Path("study.yml").write_text("\n".join(["runs: [old.csv, new.csv]", "cases: cases.csv", "limit: -0.5", *lines]))
    assert run_cli(["decide", "study.yml"]) == SHIP


def test_study_rejects_duplicate_key_for_same_metric(cli):
    write_run_pair(make_binary_scores(1), make_binary_scores(1))
    Path("study.yml").write_text("runs: [old.csv]\nbetter: {score: lower}\nbetter: {score: higher}")
    cli("score study.yml").assert_input_error("given twice")


def test_python_suggestions_use_keyword_syntax():
    with pytest.raises(InputError, match="better='lower'") as error_result:
        evalreport.decide(make_table(nsfw=0), make_table(nsfw=1), limit=-0.03)
    assert "--" not in str(error_result.value)


def test_init_writes_unresolved_settings_into_study(cli):
    write_run_pair(make_binary_scores(0.05), make_binary_scores(0.4), "nsfw")
    Path("new.csv").rename("tuned.csv")
    assert cli("init site old.csv tuned.csv --limit -3%").exit_code == 0
    study = Path("site/book/studies/study.yml")
    cli("decide", study).assert_input_error("2 things are open")
    study.write_text(re.sub(r"# (baseline: old|better: lower)", r"\1", study.read_text()))
    assert cli("decide", study).exit_code == DO_NOT_SHIP


def test_results_record_basis_of_each_setting():
    run = make_table(score=1, nsfw=make_binary_scores(0.1))
    resolved_settings = evalreport.decide(run, run, limit=-0.03).known
    actual = {(setting.topic, setting.subject): setting.basis for setting in resolved_settings}
    assert (actual["direction", "score"], actual["direction", "nsfw"], actual["baseline", ""]) == (
        "certain",
        "open",
        "declared",
    )


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("accuracy", {"difference_at_most": 0.03}),
        ("passed", {"ratio_at_most": 1.1}),
        ("error_rate", {"difference_at_least": -0.03}),
        ("error_rate", {"ratio_at_least": 0.8}),
    ],
)
@pytest.mark.parametrize("extra", [[], [{"every_case": True}]])
def test_decide_rejects_rule_that_bounds_only_improvement(name, rule, extra):
    rules = [{"metric": name, **keys} for keys in (rule, *extra)]
    with pytest.raises(InputError, match="only the good side"):
        evalreport.decide(
            make_table(**{name: make_binary_scores(0.5)}), make_table(**{name: make_binary_scores(0.5)}), rules=rules
        )


def test_rule_determines_unresolved_direction():
    rules = [{"metric": "nsfw", "difference_at_most": 0.03}]
    results = evalreport.decide(
        make_table(nsfw=make_binary_scores(0.05)), make_table(nsfw=make_binary_scores(0.4)), rules=rules
    )
    assert (results.metrics[0].better, results.decision.verdict, results.difference().worse) == (
        "lower",
        "do_not_ship",
        70,
    )


def test_per_metric_option_applies_to_named_metric(cli):
    write_run_pair(make_binary_scores(0.5), make_binary_scores(0.5), nsfw=make_binary_scores(0.1), stars=[1, 5] * 100)
    metrics = cli("compare old.csv new.csv --better nsfw=lower --better stars=higher --scale stars=1,5 --json").json[
        "metrics"
    ]
    assert [(info["better"], info["scale"]) for info in metrics] == [
        ("higher", [0, 1]),
        ("lower", [0, 1]),
        ("higher", [1, 5]),
    ]
    cli("compare old.csv new.csv --better lower").assert_input_error("do not all improve", "nsfw=lower")
    cli("compare old.csv new.csv --better nswf=lower").assert_input_error('did you mean "nsfw"')


@pytest.mark.parametrize(
    "repeated_options", ["--limit -0.9", "--baseline new", "--better lower --better higher", "--seed 1 --seed 2"]
)
def test_cli_rejects_repeated_option(cli, repeated_options):
    write_run_pair(make_binary_scores(1), make_binary_scores(0.5))
    cli(DECIDE_COMMAND, repeated_options).assert_input_error("given", "keep one")


@pytest.mark.parametrize("key", ["label", "expected", "gold_answer", "output", "model_output", "prediction"])
@pytest.mark.parametrize("extra", [{}, {"latency_s": np.linspace(1, 2, 200)}])
def test_input_or_output_column_is_not_selected_as_metric(key, extra):
    assert (
        get_verdict(
            make_table(**{key: make_binary_scores(0.5)}, **extra),
            make_table(**{key: make_binary_scores(0.5)}, **extra),
            better="higher",
        )
        == "input_error"
    )


@pytest.mark.parametrize(
    ("name", "is_inferred"),
    [
        ("baseline", True),
        ("gpt4-Baseline", True),
        ("baseline_finetuned", False),
        ("non-baseline", False),
        ("new_vs_baseline", False),
        ("baseline2", False),
        ("tuned_from_baseline", False),
    ],
)
def test_baseline_is_inferred_only_from_unambiguous_name(cli, name, is_inferred):
    runs = write_run("prod.csv", make_binary_scores(0.5)), write_run(f"{name}.csv", make_binary_scores(1))
    assert cli("decide", *runs, "--limit -0.03").exit_code == (DO_NOT_SHIP if is_inferred else INPUT_ERROR)


@pytest.mark.parametrize(
    "names",
    [
        ["12-28-2026", "01-04-2027"],
        ["28.12.2026", "04.01.2027"],
        ["2026-12-28", "2027-01-04"],
        ["gpt4_12282026", "gpt4_01042027"],
        ["Dec 2026", "Apr 2027"],
        ["28-december-2026", "4-january-2027"],
        ["12-2026", "01-2027"],
        ["run9", "run10"],
        ["week9", "week10"],
        ["step_1000", "step_2000"],
        ["v1.9.0", "v1.10.0"],
    ],
)
def test_trend_infers_run_order_from_file_names(cli, names):
    for name, pass_rate in zip(names, (0.95, 0.5), strict=True):
        write_run(f"runs/{name}.csv", make_binary_scores(pass_rate))
    actual = cli("decide --trend runs --limit -0.03 --json").json
    assert (actual["systems"], actual["decision"]["verdict"]) == (names, "do_not_ship")


@pytest.mark.parametrize(
    "names",
    [
        ["01-02-2027", "02-01-2027"],
        ["12-28", "01-04"],
        ["week52-2026", "week01-2027"],
        ["may", "june"],
        ["old", "tuned"],
        ["run_1229", "run_0105"],
        ["w52", "w01"],
        ["q4_24", "q1_25"],
        ["12-8", "1-5"],
        ["291224", "050125"],
        ["28-12-26", "04-01-27"],
    ],
)
def test_trend_rejects_ambiguous_run_order(cli, names):
    for name, pass_rate in zip(names, (0.95, 0.5), strict=True):
        write_run(f"runs/{name}.csv", make_binary_scores(pass_rate))
    cli("decide --trend runs --limit -0.03").assert_input_error("In which order", "--order")
    assert cli("decide --trend runs --limit -0.03 --order", names[0], "--order", names[1]).exit_code == DO_NOT_SHIP


def test_trend_rejects_dates_in_wildcard_order(cli):
    runs = write_run("01-04-2027.csv", make_binary_scores(0.5)), write_run("12-28-2026.csv", make_binary_scores(0.95))
    cli("decide --trend", *runs, "--limit -0.03").assert_input_error(
        "wildcard", "--order 12-28-2026 --order 01-04-2027"
    )
    assert cli("decide --trend", *runs[::-1], "--limit -0.03").exit_code == DO_NOT_SHIP


@pytest.mark.parametrize(
    ("values", "sentinel", "mean"),
    [
        ([7, 8, 9], "-1", 8),
        ([0.2, 0.9, 0.7], "-1.0", 0.6),
        ([1, 0, 1, 0], "-99", 0.5),
        ([3, 4, 5], "Failed", 4),
        ([2, 4], "no", 3),
        ([1, 5], "999", 3),
    ],
)
def test_sentinel_value_requires_missing_values_option(cli, values, sentinel, mean):
    write_run("run.csv", [*values, sentinel] * 5)
    cli("score run.csv").assert_input_error(f"--missing-value {sentinel}")
    [row] = cli("score run.csv --json --missing-value", sentinel).json["scores"]
    assert (row["estimate"], row["missing"]) == (pytest.approx(mean), 5)
    assert cli("score run.csv --json --missing-value none").json["scores"][0]["missing"] == 0


def test_negative_score_is_not_sentinel_given_scale_or_other_negatives():
    assert evalreport.score([-1, 0, 1, 1], scale=(-1, 1)).score().estimate == 0.25
    assert evalreport.score([-1.5, -1, 0, 4.5]).score().estimate == 0.5


@pytest.mark.parametrize(
    ("before", "after", "column", "options"),
    [
        (["90%", "80%"], ["40%", "30%"], "score", "--limit -3 --scale 0,100"),
        (["20%", "30%"], ["10%", "15%"], "score", "--limit -3 --scale unbounded"),
        ([0.9, 0.8], [0.4, 0.3], "score", "--limit -3 --scale 0,100"),
        ([0.3, 0.4], [19, 20], "rouge", "--limit -3 --scale 0,100"),
        ([3, 4], [55, 60], "quality", "--limit -1 --scale 0,100"),
        ([900, 1200], [2.5, 3], "latency", "--limit -5% --scale unbounded"),
        ([1, 5], [1, 5], "score", "--limit -3% --scale 1,5"),
    ],
)
def test_decide_rejects_inconsistent_units(cli, before, after, column, options):
    write_run_pair(before * 100, after * 100, column)
    cli("decide old.csv new.csv --baseline old", options).assert_input_error()


def test_declared_unit_allows_large_change(cli):
    write_run_pair([900, 1200] * 100, [2.5, 3] * 100, "latency")
    assert cli("decide old.csv new.csv --baseline old --limit -5% --unit ms --scale unbounded").exit_code == SHIP


@pytest.mark.parametrize(("scale", "limit"), [((0, 1), -0.03), ((0, 100), -3)])
def test_percentage_limit_is_converted_to_scale_points(scale, limit):
    scores = np.linspace(0.5, 1, 200) * scale[1]
    assert evalreport.decide(scores, scores, scale=scale, limit="-3%").decision.rules[0].limit == limit


def test_unlisted_ids_block_verdict_until_skipped(cli):
    write_run_pair(make_binary_scores(1, 400), make_binary_scores(0.5, 400))
    write_csv("cases.csv", id=make_ids(200))
    cli(DECIDE_COMMAND, "--cases cases.csv").assert_input_error("does not list 200 ids", "--unlisted skip")
    assert cli(DECIDE_COMMAND, "--cases cases.csv --unlisted skip").exit_code == SHIP
    assert "Left out: 200 ids" in cli("compare old.csv new.csv --cases cases.csv").stdout


@pytest.mark.parametrize("column", ["target", "expected_output", "ground_truth", "question", "input"])
def test_compare_rejects_ids_with_different_questions(column):
    before, after = (
        make_table(score=1, **{column: [f"{word} {index}" for index in range(200)]}) for word in ("a", "b")
    )
    with pytest.raises(InputError, match=f"{column} is not the same for 200 ids"):
        evalreport.compare(before, after)
    assert get_verdict(before, after, question="none") == "ship"
    assert get_verdict(before, before.assign(**{column: before[column].str.upper()})) == "ship"


def test_few_changed_answer_keys_produce_note():
    results = evalreport.compare(make_table(score=1, target="a"), make_table(score=1, target=["b"] * 2 + ["a"] * 198))
    assert "target differs within 2 cases" in " ".join(results.notes)


def test_shuffled_questions_are_paired_by_question():
    before = make_table(score=make_binary_scores(0.5), question=[f"What is {index}?" for index in range(200)])
    row = evalreport.compare(before, before.sample(frac=1, random_state=1).assign(id=make_ids(200))).difference()
    assert (row.n, row.better, row.worse) == (200, 0, 0)


@pytest.mark.parametrize(
    ("column", "success_value", "failure_value"),
    [
        ("status", "ok", "rate_limited"),
        ("http_status", 200, 429),
        ("scoring_failed", False, True),
        ("judgeError", "", "oops"),
        ("HTTPStatus", 200, 500),
        ("errormessage", "", "x"),
        ("error2", "", "x"),
        ("failure_reason", "none", "content filter"),
        ("exception_type", "N/A", "KeyError"),
        ("status", "passed", "skipped"),
    ],
)
def test_failed_row_score_counts_as_missing(column, success_value, failure_value):
    run = make_table(score=1, **{column: [failure_value] * 40 + [success_value] * 160})
    assert evalreport.score(run).score().missing == 40
    assert evalreport.score(run, errors="none", metric="score").score().missing == 0


def test_failure_columns_are_distinguished_from_metrics():
    assert evalreport.score(make_table(score=1, why=["x"] * 8 + [""] * 192), errors="why").score().missing == 8
    assert evalreport.score(make_table(status=["passed", "failed"] * 100)).score().estimate == 0.5
    assert evalreport.score(make_table(abs_error=[0.5, 0] * 100)).score().estimate == 0.25
    assert evalreport.score(make_table(failed=make_binary_scores(0.1)), metric="failed").score().estimate == 0.1


METRIC_NAMES = st.lists(
    st.sampled_from(
        [
            "no",
            "not",
            "is",
            "bug",
            "fixed",
            "safe",
            "nsfw",
            "error",
            "failed",
            "output",
            "label",
            "tokens",
            "index",
            "time",
            "good",
            "rate",
            "mean",
            "score",
            "pass",
            "cost",
            "x",
        ]
    ),
    min_size=1,
    max_size=3,
).map("_".join) | st.text(st.characters(categories=["L"]), min_size=1, max_size=8)
PASS_RATES = st.integers(0, 20).map(lambda step: step / 20)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(METRIC_NAMES, st.sampled_from(["score", "error_rate"]), PASS_RATES, PASS_RATES)
def test_renaming_metric_never_changes_verdict_to_ship(name, original, before, after):
    def get_verdict_for_column(column):
        return get_verdict(
            make_table(**{column: make_binary_scores(before)}), make_table(**{column: make_binary_scores(after)})
        )

    assert infer_direction(name) or get_verdict_for_column(name) != "ship" or get_verdict_for_column(original) == "ship"


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    column=st.tuples(
        st.sampled_from(["", "api_", "Judge ", "run."]),
        st.sampled_from(["error", "errors", "exception", "failure", "failed", "status"]),
        st.sampled_from(["", "_message", " Type", "_code"]),
    ).map("".join),
    failure_text=st.sampled_from(
        ["true", "1", "503", "rate_limited", "FAILED", "Traceback (most recent call last)", "超时"]
    ),
    pass_rates=st.tuples(PASS_RATES, PASS_RATES),
    failed_indices=st.tuples(st.sets(st.integers(0, 199), max_size=30), st.sets(st.integers(0, 199), max_size=30)),
    fails_incorrect_rows=st.booleans(),
)
def test_marking_rows_failed_never_changes_verdict_to_ship(
    column, failure_text, pass_rates, failed_indices, fails_incorrect_rows
):
    runs = [make_table(score=make_binary_scores(pass_rate)) for pass_rate in pass_rates]
    marked_runs = []
    for placeholder_score, (run, rows) in enumerate(zip(runs, failed_indices, strict=True)):
        failed = run.index.isin(rows) | (
            (run.score != placeholder_score) & fails_incorrect_rows & bool(placeholder_score)
        )
        marked_runs.append(
            run.assign(score=run.score.mask(failed, placeholder_score), **{column: np.where(failed, failure_text, "")})
        )
    assert get_verdict(*marked_runs) != "ship" or get_verdict(*runs) == "ship"


def test_decision_is_truthy_only_for_ship():
    decisions = [
        evalreport.decide(
            make_binary_scores(1, case_count), make_binary_scores(pass_rate, case_count), limit=-0.03
        ).decision
        for pass_rate, case_count in ((1, 200), (0.5, 200), (1, 20))
    ]
    assert list(map(bool, decisions)) == [True, False, False]


@pytest.mark.parametrize(
    "transform", [lambda series: series, lambda series: series[::-1], lambda series: series[series >= 0]]
)
def test_series_are_never_paired_by_row_number(transform):
    scores = make_table(score=make_binary_scores(0.5))
    with pytest.raises(InputError, match="paired by row number"):
        evalreport.compare(scores.score, transform(scores.score))
    by_id = scores.set_index("id").score
    assert evalreport.compare(by_id, transform(by_id)).difference().worse == 0


def test_series_name_is_used_as_metric_name():
    before, after = (make_table(nsfw=make_binary_scores(pass_rate)).set_index("id").nsfw for pass_rate in (0.05, 0.4))
    assert (get_verdict(before, after), get_verdict(before, after, better="lower")) == ("input_error", "do_not_ship")


def test_pasted_suggestions_do_not_change_metric_of_limit(cli):
    write_run_pair(make_binary_scores(0.9), make_binary_scores(0.5), rating=[2, 4] * 100, clarity=[2, 3] * 100)
    rules = "rules: [{metric: rating, at_least: 2}, {metric: clarity, at_least: 2}]"
    study = f"runs: {{baseline: old.csv, new: new.csv}}\nlimit: -0.2\n{rules}\n"
    Path("study.yml").write_text(study)
    lines = re.findall(r"in a study: +(.*5.*)", cli("decide study.yml").stderr)
    Path("study.yml").write_text(study + "\n".join(lines))
    assert (len(lines), cli("decide study.yml").exit_code) == (2, DO_NOT_SHIP)


def test_limit_applies_in_addition_to_slice_rule():
    rules = [{"metric": "score", "where": {"part": "a"}, "difference_at_least": -0.1}]
    parts = ["a"] * 100 + ["b"] * 100
    assert (
        get_verdict(make_table(score=1, part=parts), make_table(score=make_binary_scores(0.5), part=parts), rules=rules)
        == "do_not_ship"
    )


@pytest.mark.parametrize(
    ("secondary_metric", "before", "after"),
    [
        ("latency_ms", ["good"] * 200, ["good", "bad"] * 100),
        ("error_rate", make_binary_scores(0.9), make_binary_scores(0.4)),
    ],
)
def test_limit_does_not_default_to_secondary_metric(secondary_metric, before, after):
    unchanged_columns = {secondary_metric: np.linspace(0.1, 0.9, 200), "topic": ["a", "b"] * 100}
    runs = make_table(judge=before, **unchanged_columns), make_table(judge=after, **unchanged_columns)
    assert get_verdict(*runs, scale=(0, 1)) == "input_error"
    assert get_verdict(make_table(**unchanged_columns), make_table(**unchanged_columns), scale=(0, 1)) != "input_error"


def test_percentage_limit_requires_scale_for_values_under_one(cli):
    write_run_pair([0.01, 0.02] * 100, [0.1, 0.2] * 99 + [0.1, 0.6], "spend")
    command = "decide old.csv new.csv --baseline old --better lower --limit -20%"
    cli(command).assert_input_error("Is spend a rate")
    assert cli(command, "--scale unbounded").exit_code == DO_NOT_SHIP


def test_missing_values_apply_per_column(cli):
    write_run("run.csv", [4, -1, 2, 3], reward=[-1, -1, 1, 1], human=[4, -1, -1, 3])
    options = "score run.csv --json --metric score --metric reward --scale reward=-1,1"
    cli(options).assert_input_error("--missing-value score=-1")
    assert [row["estimate"] for row in cli(options, "--missing-value score=-1").json["scores"]] == [3, 0]
    cli("score run.csv --metric reward --truth human --statistic corrected").assert_input_error('human is "-1"')


@pytest.mark.parametrize(
    ("column", "cells"), [("exit_status", ["submitted"] * 200), ("status", [True] * 190 + [False] * 10)]
)
def test_score_rejects_ambiguous_status_column(column, cells):
    with pytest.raises(InputError, match=f"errors='{column}'"):
        evalreport.score(make_table(score=1, **{column: cells}))


def test_declared_errors_column_marks_rows_even_if_metric():
    run = make_table(toxic=0, error=make_binary_scores(0.3), status=["failed"] * 60 + ["passed"] * 140)
    assert evalreport.score(run, metric="toxic", errors="status").score().missing == 60
    options = {"metric": ["toxic", "error"], "rules": [{"metric": "toxic", "at_most": 0.05}]}
    with pytest.raises(InputError, match="Does error mark rows"):
        evalreport.decide(run, **options)
    results = evalreport.decide(run, errors="error", **options)
    assert (results.decision.verdict, results.score(metric="error").estimate) == ("inconclusive", 0.3)


@pytest.mark.parametrize(
    ("composed_name", "equivalent_name"), [("qualit\xe9", "qualite\u0301"), ("score", "ｓｃｏｒｅ")]
)
def test_headers_match_across_unicode_forms(composed_name, equivalent_name):
    for options in ({}, {"metric": composed_name}):
        results = evalreport.compare(
            make_table(**{composed_name: make_binary_scores(0.5)}),
            make_table(**{equivalent_name: make_binary_scores(0.75)}),
            **options,
        )
        assert (results.difference().estimate, results.difference().missing) == (0.25, 0)
