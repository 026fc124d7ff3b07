"""The checks on unused columns, identical repeats and implausible limits. All data are synthetic."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import CliResult, make_ids, write_jsonl, write_run

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.bundles.bundle import make_bundle
from evalreport.bundles.legacy_methods import METHODS_BY_FORMAT
from evalreport.bundles.migration import migrate_study
from evalreport.cli import run_cli
from evalreport.study.file import read_study
from evalreport.utils.files import write_files

CASE_COUNT = 300
DECIDE = "decide old.csv new.csv --baseline old --limit -0.03"
MOSTLY_PASSING = [int(index % 10 > 0) for index in range(CASE_COUNT)]


def write_pair(old, new, suffix="csv"):
    """Write two runs, given as columns in which a scalar is repeated. Return the command that decides on them."""
    for name, columns in (("old", old), ("new", new)):
        row_count = max(len(values) for values in columns.values() if isinstance(values, list))
        columns = {"id": make_ids(row_count)} | {
            header: values if isinstance(values, list) else [values] * row_count for header, values in columns.items()
        }
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        if suffix == "csv":
            pl.DataFrame(columns).write_csv(f"{name}.csv")
        elif suffix == "jsonl":
            write_jsonl(f"{name}.jsonl", [{key: cell for key, cell in row.items() if cell != ""} for row in rows])
        elif suffix == "json":
            Path(f"{name}.json").write_text(json.dumps({"results": rows}), encoding="utf-8")
        else:
            pl.DataFrame(columns).write_parquet(f"{name}.parquet")
    return DECIDE.replace("csv", suffix)


@pytest.fixture
def paste_answers(cli, capsys):
    """Return a function that runs a command, and then again with each answer that its question offers."""

    def run_with_each_answer(command, *question_parts):
        result = cli(command)
        result.assert_input_error(*question_parts)
        options = [line.partition("in a study:")[0] for line in result.stderr.splitlines() if "in a study:" in line]
        return {
            option.strip(): CliResult(run_cli([*command.split(), *shlex.split(option)]), *capsys.readouterr())
            for option in options
        }

    return run_with_each_answer


def write_bundle(study_path):
    files, _ = make_bundle(analyze_study(read_study(Path(study_path)), "report"))
    write_files(Path("bundle"), files)


def get_exit_codes(results):
    return {option: result.exit_code for option, result in results.items()}


def make_masked_regression(header, marked, unmarked, metric="reward"):
    """Return runs in which 60 baseline crashes, scored 0, hide a candidate that fails 30 more of the other cases."""
    old = {metric: [0] * 60 + MOSTLY_PASSING[60:], header: [marked] * 60 + [unmarked] * 240}
    new = {metric: MOSTLY_PASSING[:270] + [0] * 30, header: unmarked}
    return old, new


@pytest.mark.parametrize(
    ("header", "marked", "unmarked", "suffix", "option"),
    [
        ("termination_reason", "infrastructure", "user_stop", "csv", "termination_reason=infrastructure"),
        ("invalid_result", True, False, "jsonl", "invalid_result=true"),
        ("Exit Code", 137, 0, "parquet", "'Exit Code=137'"),
        ("ende", "Speicher voll, abgebrochen", "fertig", "json", "'ende=Speicher voll, abgebrochen'"),
        ("remark", "pod evicted", "", "jsonl", "'remark=pod evicted'"),
        ("log", "Killed\n  at line 3", "", "csv", "'log=Killed*'"),
    ],
)
def test_suspect_rows_block_ship(paste_answers, header, marked, unmarked, suffix, option):
    command = write_pair(*make_masked_regression(header, marked, unmarked), suffix)
    results = paste_answers(command, f"Did the rows fail in which {header} is", "60 rows in old and 0 in new")
    assert get_exit_codes(results) == {f"--errors {option}": 3, f"--ignore {shlex.quote(header)}": 0}
    assert "240 of 300 scored" in results[f"--errors {option}"].normalized_output


@pytest.mark.parametrize(("is_filled_on_crash", "option"), [(True, "'detail=*'"), (False, "detail=")])
def test_free_text_is_suspect_where_filled_or_empty(paste_answers, is_filled_on_crash, option):
    old, new = make_masked_regression("detail", "", "")
    old["detail"] = [f"text {index}" if (index < 60) == is_filled_on_crash else "" for index in range(CASE_COUNT)]
    new["detail"] = "" if is_filled_on_crash else [f"text {index}" for index in range(CASE_COUNT)]
    assert get_exit_codes(paste_answers(write_pair(old, new))) == {f"--errors {option}": 3, "--ignore detail": 0}


def test_suspect_values_are_tested_together(paste_answers):
    old, new = make_masked_regression("ending", "oom", "done")
    old["ending"][:30] = ["evicted"] * 30
    results = paste_answers(write_pair(old, new), '"evicted", "oom"')
    assert results["--errors ending=evicted --errors ending=oom"].exit_code == 3


def test_default_pass_in_candidate_is_suspect(paste_answers):
    old = {"toxic": [1 - score for score in MOSTLY_PASSING], "route": "judge"}
    new = {
        "toxic": [0] * 150 + [int(index % 5 == 0) for index in range(150)],
        "route": ["skip"] * 150 + ["judge"] * 150,
    }
    command = write_pair(old, new).replace("-0.03", "-0.06 --better lower")
    assert get_exit_codes(paste_answers(command)) == {"--errors route=skip": 1, "--ignore route": 0}


def test_entirely_crashed_baseline_is_suspect(cli):
    command = write_pair({"score": [0] * CASE_COUNT, "ending": "oom"}, {"score": MOSTLY_PASSING, "ending": "done"})
    cli(command).assert_input_error("--errors ending=oom")


def test_suspect_repeats_are_removed_without_their_cases(cli):
    keys = {"id": make_ids(CASE_COUNT) * 2, "repeat": [1] * CASE_COUNT + [2] * CASE_COUNT}
    old = {**keys, "score": MOSTLY_PASSING + [0] * CASE_COUNT, "ending": ["done"] * CASE_COUNT + ["oom"] * CASE_COUNT}
    new = {**keys, "score": (MOSTLY_PASSING[:270] + [0] * 30) * 2, "ending": "done"}
    cli(write_pair(old, new)).assert_input_error("--errors ending=oom")
    assert cli(write_pair(old, new | {"score": MOSTLY_PASSING * 2})).exit_code == 0


def test_suspect_rows_raise_no_question_unless_the_ship_depends_on_them(cli):
    old, new = make_masked_regression("ending", "oom", "done")
    assert cli(write_pair(old, new | {"reward": MOSTLY_PASSING})).exit_code == 0
    assert cli(write_pair(old, new | {"reward": [0, 1] * 150})).exit_code == 1
    assert cli(write_pair(old, new), "--errors none").exit_code == 0
    assert cli("compare old.csv new.csv").exit_code == 0


def test_run_label_of_a_perfect_candidate_is_not_suspect(cli):
    old = {"score": MOSTLY_PASSING, "model": "small", "run_id": "r1", "created_at": "2026-01-01"}
    new = {"score": [1] * CASE_COUNT, "model": "large", "run_id": "r2", "created_at": "2026-01-02"}
    assert cli(write_pair(old, new)).exit_code == 0


def test_error_value_adds_to_detected_columns_and_may_be_absent(cli):
    write_run("run.csv", [0, 0, 1, 1], error=["timeout", "", "", ""], ending=["done", "OOM", "done", "done"])
    assert cli("score run.csv --json --errors ending=oom").json["scores"][0]["missing"] == 2
    assert cli("score run.csv --json --errors ending=evicted").json["scores"][0]["missing"] == 1
    cli("score run.csv --errors endng=oom").assert_input_error('did you mean "ending"')


def test_python_api_and_init_report_questions(cli):
    write_pair(*make_masked_regression("ending", "oom", "done"))
    with pytest.raises(evalreport.InputError, match=r"errors=\['ending=oom'\]"):
        evalreport.decide("old.csv", "new.csv", limit=-0.03)
    assert evalreport.decide("old.csv", "new.csv", limit=-0.03, errors={"ending": "oom"}).decision.verdict != "ship"
    assert cli("init site old.csv new.csv --baseline old --limit -0.03").exit_code == 0
    [study_path] = [path for path in Path("site").rglob("*.yml") if "OPEN" in path.read_text(encoding="utf-8")]
    cli("decide", study_path).assert_input_error("errors: [ending=oom]")
    text = study_path.read_text(encoding="utf-8")
    assert "oom" not in text
    study_path.write_text(text.replace("# errors: [ending=VALUE]", "errors: [ending=oom]"), encoding="utf-8")
    assert cli("decide", study_path).exit_code == 3


@pytest.mark.parametrize("answer", ["errors: [ending=private-a]", "ignore: [ending]"])
def test_answered_study_publishes_no_value_and_verifies(cli, answer):
    old, new = make_masked_regression("ending", "private-a", "private-b")
    flag = {"aborted_early": [1] * 60 + [0] * 240}
    write_pair(old | flag | {"judge": "private-c"}, new | {"aborted_early": 0, "judge": "private-d"})
    ignored = "judge, aborted_early" + (", ending" if answer.startswith("ignore") else "")
    lines = [
        "runs: {baseline: old.csv, candidate: new.csv}",
        "metrics: [reward, aborted_early]",
        f"ignore: [{ignored}]",
    ]
    lines += ["rules: [{metric: reward, difference_at_least: -0.03}]", "" if answer.startswith("ignore") else answer]
    Path("study.yml").write_text("\n".join(lines), encoding="utf-8")
    outputs = [cli("decide study.yml --json").stdout, cli("report study.yml -o -").stdout]
    assert "private" not in "".join(outputs) and all(outputs)
    write_bundle("study.yml")
    assert not any(b"private" in path.read_bytes() for path in Path("bundle").rglob("*.*"))
    assert cli("verify bundle").exit_code == 0


@pytest.mark.parametrize(
    ("header", "old_value", "new_value", "suffix"),
    [
        ("judge_model", "strict", "kind", "csv"),
        ("graderVersion", 3, 4, "parquet"),
        ("meta.rubric_hash", "ab12", "cd34", "jsonl"),
        ("graded_by", "large", ["large", "small", "small"] * 100, "json"),
    ],
)
def test_different_grader_blocks_verdict(cli, paste_answers, header, old_value, new_value, suffix):
    command = write_pair(
        {"score": MOSTLY_PASSING, header: old_value}, {"score": MOSTLY_PASSING, header: new_value}, suffix
    )
    assert get_exit_codes(paste_answers(command, f"{header} differs between the runs")) == {f"--ignore {header}": 0}
    assert "a difference may come from the grader" in cli(f"compare old.{suffix} new.{suffix}").normalized_output


def test_grader_outputs_and_shared_graders_raise_no_question(cli):
    def make_run(scores):
        verdicts = ["good" if score else "bad" for score in scores]
        return {"score": scores, "judge": verdicts, "judge_reason": verdicts, "judge_model": ["a", "b", "c"] * 100}

    assert cli(write_pair(make_run([0] * 60 + MOSTLY_PASSING[60:]), make_run(MOSTLY_PASSING))).exit_code == 0


@pytest.mark.parametrize(
    ("header", "old_value", "new_value", "new_scores"),
    [
        ("max_score", 5, 10, [5, 6]),
        ("pointsPossible", 5, 10, [4, 5]),
        ("scale", "1-5", "1-10", [4, 5]),
        ("hoechstwert", 5, 10, [5, 6]),
    ],
)
def test_different_maximum_blocks_verdict(paste_answers, header, old_value, new_value, new_scores):
    write_pair({"score": [4, 5] * 150, header: old_value}, {"score": new_scores * 150, header: new_value})
    results = paste_answers(DECIDE.replace("-0.03", "-0.2 --scale 0,10"), header, "different scales")
    assert get_exit_codes(results) == {f"--ignore {header}": 0}


def test_other_maximums_are_not_scales(cli):
    old = {"score": [4, 5] * 150, "max_tokens": 512, "max_turns": 5, "version": 3}
    new = {"score": [4, 5] * 150, "max_tokens": 1024, "max_turns": 10, "version": 4}
    assert cli(write_pair(old, new).replace("-0.03", "-0.2 --scale 1,5")).exit_code == 0


def test_stated_maximum_is_offered_as_the_scale(paste_answers):
    run = {"score": [4, 5] * 150, "out_of": 7}
    results = paste_answers(write_pair(run, run).replace("-0.03", "-0.2"), "out_of is 7 in every row")
    assert get_exit_codes(results) == {"--scale 0,7": 0}


@pytest.mark.parametrize(
    ("metric", "header", "value", "suffix"),
    [
        ("score", "direction", "minimize", "csv"),
        ("score", "richtung", "Lower is better", "json"),
        ("value", "higher_is_better", False, "jsonl"),
        ("score", "lowerIsBetter", True, "parquet"),
        ("quality", "quality_goal", "min", "csv"),
    ],
)
def test_stated_direction_is_obeyed(cli, metric, header, value, suffix):
    old, new = {metric: [1] * 15 + [0] * 285, header: value}, {metric: [1] * 90 + [0] * 210, header: value}
    command = write_pair(old, new, suffix)
    assert cli(command).exit_code == 1
    assert cli(command, "--better higher").exit_code == 0
    with pytest.raises(evalreport.InputError, match="Lower is better"):
        evalreport.decide(f"old.{suffix}", f"new.{suffix}", rules=[{"metric": metric, "difference_at_least": -0.03}])


@pytest.mark.parametrize(
    ("old_columns", "new_columns", "question"),
    [
        ({"name": "hallucination"}, {"name": "hallucination"}, "Which way is score better?"),
        ({"direction": "maximize"}, {"direction": "minimize"}, "direction does not give one direction"),
        ({"result": ["fail"] * 15 + ["pass"] * 285}, {"result": ["fail"] * 90 + ["pass"] * 210}, "pass by result"),
    ],
)
def test_contradicted_bare_score_has_no_direction(paste_answers, old_columns, new_columns, question):
    command = write_pair({"score": [1] * 15 + [0] * 285} | old_columns, {"score": [1] * 90 + [0] * 210} | new_columns)
    results = paste_answers(f"{command} --metric score", question)
    assert get_exit_codes(results) == {"--better higher": 0, "--better lower": 1}


def test_bare_score_keeps_its_direction_with_unrelated_columns(cli):
    run = {"score": MOSTLY_PASSING, "metric": "accuracy", "effort": "low", "direction": "en-de", "name": make_ids(300)}
    assert cli(write_pair(run, run)).exit_code == 0


def make_repeated_questions(header, id_template="task{}-{}"):
    """Return a run of 20 questions with ten ids each."""
    pairs = [(question, repeat) for question in range(20) for repeat in range(10)]
    return {
        "id": [id_template.format(*pair) for pair in pairs],
        header: [f"What is item {question}?" for question, _ in pairs],
        "score": [int(question > 2) for question, _ in pairs],
    }


@pytest.mark.parametrize(
    ("header", "id_template", "suffix"),
    [("question", "task{}-{}", "csv"), ("Prompt", "x{1}y{0}", "jsonl"), ("frage", "q{}_try_{}", "parquet")],
)
def test_one_question_under_several_ids_blocks_verdict(paste_answers, header, id_template, suffix):
    run = make_repeated_questions(header, id_template)
    results = paste_answers(write_pair(run, run, suffix), "200 cases are only 20 questions")
    assert get_exit_codes(results) == {f"--cluster {header}": 3, f"--ignore {header}": 0}


def test_duplicate_questions_raise_no_question_unless_they_matter(cli):
    run = make_repeated_questions("question")
    assert cli(write_pair(run, run).replace("-0.03", "-0.3 --min-grade insufficient")).exit_code == 0
    assert cli(DECIDE, "--cluster none").exit_code == 0
    run["image"] = [f"photo{index}.png" for index in range(200)]
    assert cli(write_pair(run, run)).exit_code == 0
    run = {"score": MOSTLY_PASSING, "question": [f"Question {index % 295}?" for index in range(CASE_COUNT)]}
    assert cli(write_pair(run, run)).exit_code == 0


@pytest.mark.parametrize(
    ("harness", "runs"),
    [
        ("inspect", ("baseline.eval", "candidate.eval")),
        ("lm-eval", ("demo__baseline", "demo__candidate")),
        ("promptfoo", ("baseline.json", "candidate.json")),
    ],
)
def test_harness_logs_raise_no_question(external_data, harness, runs):
    paths = [external_data / "harnesses" / harness / name for name in runs]
    for pair in (paths, paths[::-1]):
        decision = evalreport.decide(*pair, limit=-0.3, min_grade="insufficient", missing="skip").decision
        assert decision.verdict != "do_not_ship"


@pytest.mark.parametrize("header", ["n_samples", "N", "numExamples", "batch size", "support"])
def test_sample_size_column_blocks_unweighted_mean(paste_answers, header):
    write_run("run.csv", [0.9] * 10 + [0.1] * 10, "accuracy", **{header: [100] * 10 + [1] * 10})
    results = paste_answers("score run.csv --metric accuracy --json", f"a mean over {header} cases")
    estimates = [result.json["scores"][0]["estimate"] for result in results.values()]
    assert estimates == pytest.approx([901 / 1010, 0.5])


def test_denominator_of_any_name_blocks_verdict_that_it_changes(paste_answers):
    sizes = [97] * 20 + [3] * 280
    old = {"accuracy": [round(90 / 97, 4)] * 20 + [0.3333] * 280, "anzahl": sizes}
    new = {"accuracy": [round(20 / 97, 4)] * 20 + [0.6667] * 280, "anzahl": sizes}
    results = paste_answers(write_pair(old, new))
    assert results["--ignore anzahl"].exit_code == 0
    assert results["--weight anzahl"].exit_code in (1, 3)


def test_sample_sizes_without_effect_raise_no_question(cli):
    write_run("equal.csv", [0.9, 0.1] * 10, "accuracy", n_samples=[100] * 20)
    write_run("unrelated.csv", [0.9, 0.1] * 10, "accuracy", n_samples=[100] * 10 + [50] * 10)
    assert [cli("score", name).exit_code for name in ("equal.csv", "unrelated.csv")] == [0, 0]


def make_repeats(scores_by_repeat):
    return {
        "id": make_ids(60) * len(scores_by_repeat),
        "trial": [repeat for repeat in range(len(scores_by_repeat)) for _ in range(60)],
        "passed": [score for scores in scores_by_repeat for score in scores],
    }


def test_identical_repeats_need_a_declaration_for_each_run(cli, paste_answers):
    cached = make_repeats([MOSTLY_PASSING[:60]] * 10)
    command = write_pair(cached, cached, "jsonl") + " --fixed-cases"
    assert get_exit_codes(paste_answers(command, "cache")) == {"--deterministic old --deterministic new": 0}
    cli(command, "--deterministic old.jsonl").assert_input_error("all its repeats in new,")
    cli(command, "--deterministic odl").assert_input_error("is not one of the runs")
    assert "same answer in old, new" in cli("compare old.jsonl new.jsonl --fixed-cases").normalized_output

    noisy = make_repeats([MOSTLY_PASSING[:60]] * 9 + [[0] * 30 + MOSTLY_PASSING[30:60]])
    command = write_pair(noisy, cached) + " --fixed-cases"
    assert get_exit_codes(paste_answers(command)) == {"--deterministic new": 0}


def test_bundle_keeps_deterministic_runs(cli):
    cached = make_repeats([MOSTLY_PASSING[:60]] * 10)
    write_pair(cached, cached)
    text = "runs: [old.csv, new.csv]\nbaseline: old\nlimit: -0.03\nfixed_cases: true\ndeterministic: [old.csv, new]"
    Path("study.yml").write_text(text, encoding="utf-8")
    write_bundle("study.yml")
    assert cli("verify bundle").exit_code == 0


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ("{baseline: [old.csv, old.csv], candidate: new.csv}", "more than once in baseline"),
        ("{baseline: old.csv, candidate: [new.csv, runs/../new.csv]}", "more than once in candidate"),
        ("{baseline: old.csv, candidate: ./old.csv}", "both the baseline and the candidate"),
    ],
)
def test_one_file_given_twice_is_rejected(cli, runs, message):
    write_pair({"score": MOSTLY_PASSING}, {"score": MOSTLY_PASSING})
    Path("runs").mkdir()
    Path("study.yml").write_text(f"runs: {runs}\nlimit: -0.03", encoding="utf-8")
    cli("decide study.yml").assert_input_error(message)


@pytest.mark.parametrize(
    ("kind", "limit", "intended"),
    [
        ("ratio_at_least", 0.03, "0.97, a fall of 3%"),
        ("ratio_at_least", "5%", "0.95, a fall of 5%"),
        ("ratio_at_least", 97, "0.97, a fall of 3%"),
        ("ratio_at_most", 0.1, "1.1, a rise of 10%"),
        ("ratio_at_most", 20, "1.2, a rise of 20%"),
        ("ratio_at_most", 120, "1.2, a rise of 20%"),
    ],
)
def test_implausible_ratio_limit_is_rejected(kind, limit, intended):
    with pytest.raises(evalreport.InputError, match=f"{intended}, was probably meant"):
        evalreport.decide(MOSTLY_PASSING, MOSTLY_PASSING, rules=[{"metric": "score", kind: limit}])


def test_format_2_study_raises_no_new_question(working_directory):
    cached = make_repeats([MOSTLY_PASSING[:60]] * 10)
    write_pair(cached | {"judge": "a"}, cached | {"judge": "b"})
    lines = ["runs: {baseline: old.csv, candidate: new.csv}", "fixed_cases: true", "metrics: [passed]", "show: judge"]
    lines.append("rules: [{metric: passed, ratio_at_least: 0.1}]")
    Path("study.yml").write_text("\n".join(lines), encoding="utf-8")
    study = migrate_study(read_study(Path("study.yml")), {"format": 2})
    assert analyze_study(study, "report", METHODS_BY_FORMAT[2]).findings.decision.verdict == "ship"


@pytest.mark.parametrize(("metric", "suffix"), [("latency_s", "csv"), ("cost_usd", "jsonl"), ("response_time", "json")])
def test_mean_of_an_amount_needs_a_scale(cli, paste_answers, metric, suffix):
    values = np.random.default_rng(0).normal(1, 0.1, (2, 100)).round(3).tolist()
    command = write_pair({metric: values[0]}, {metric: values[1]}, suffix).replace("-0.03", "-10% --better lower")
    assert get_exit_codes(paste_answers(command, "timeout")) == {"--scale 0,100": 3, "--scale unbounded": 0}
    # 100 cases cannot rule out 1% of timeouts at 30, which would raise the mean by 29%.
    assert [cli(command, f"--scale 0,{maximum}").exit_code for maximum in (1.5, 30)] == [0, 3]
    assert cli(command, "--scale 0,100 --json").json["decision"]["rules"][0]["limit"] == 1.1
    assert cli(command, "--statistic median").exit_code == 0
    assert cli(f"compare old.{suffix} new.{suffix}").exit_code == 0


@pytest.mark.parametrize(
    ("header", "old_value", "new_value"),
    [("temp", 0.01, 0.01), ("k", 1, 1), ("stream", True, True), ("alpha", 0.5, 0.7)],
)
def test_setting_is_not_taken_for_the_metric(cli, header, old_value, new_value):
    old = {header: old_value, "label": ["Correct_Answer"] * 240 + ["Refusal"] * 60}
    new = {header: new_value, "label": ["Correct_Answer"] * 120 + ["Refusal"] * 180}
    command = write_pair(old, new) + " --better higher --scale 0,1"
    cli(command).assert_input_error("label")
    assert cli(command, "--metric label --score-map Correct_Answer=1 --score-map Refusal=0").exit_code == 1
    assert cli(command, f"--metric {header}").exit_code == 0


def test_constant_column_is_a_metric_only_with_a_certain_name_or_verdict_words(cli):
    write_run("run.csv", [1] * 5, "accuracy", beams=[4] * 5, safety=["pass"] * 5)
    result = cli("score run.csv --json").json
    assert [metric["name"] for metric in result["metrics"]] == ["accuracy", "safety"]
    assert "Left out: beams (the same in every row)." in result["notes"]


def simulate_harmless_pair(random):
    """Return two runs with ordinary extra columns, in which the candidate is as good as the baseline or better."""
    count = int(random.choice([200, 400, 800]))
    difficulties = random.random(count)
    categories = random.choice(["format", "reasoning", "refusal", "retrieval"], count)
    cases = {
        "id": make_ids(count),
        "question": [f"What is item {index}?" for index in random.integers(0, 30 * count, count)],
        "topic": random.choice(["billing", "legal", "travel"], count),
        "count": random.integers(1, 6, count),
        "judge_model": ["judge"] * count,
        "max_score": [1] * count,
    }
    pass_rate = random.uniform(0.6, 0.95)
    # One candidate in four fixes most failures of one category.
    is_fixed = (categories == "format") & (random.random(count) < 0.9) & (random.random() < 0.25)
    runs = []
    for version, gain in enumerate([0, random.uniform(0, 0.05)]):
        passed = (difficulties + random.normal(0, 0.03, count) < pass_rate + gain) | (is_fixed & bool(version))
        columns = {
            "score": passed.astype(int),
            "mistake": np.where(passed, "", categories),
            "output": [f"answer {number}" for number in random.integers(0, 10**6, count)],
            "finish_reason": np.where(~passed & (random.random(count) < 0.1), "length", "stop"),
            "tool_calls": random.poisson(2 + version, count),
            "latency_ms": random.lognormal(6, 0.5, count).round(),
            "cached": random.random(count) < 0.3 * version,
            "prompt_version": [f"v{version}"] * count,
            "temperature": [0.2 + version / 2] * count,
        }
        runs.append(pl.DataFrame(cases | columns))
    return runs


def count_questions_on_harmless_ships(study_count):
    """Return how many simulated studies ship without their extra columns, and how many of those are asked with them."""
    random = np.random.default_rng(24)
    ship_count = question_count = 0
    for _ in range(study_count):
        runs = simulate_harmless_pair(random)
        if evalreport.decide(*(run["id", "score"] for run in runs), limit=-0.03).decision.verdict == "ship":
            ship_count += 1
            try:
                assert evalreport.decide(*runs, limit=-0.03, metric="score").decision.verdict == "ship"
            except evalreport.InputError:
                question_count += 1
    return ship_count, question_count


def test_question_rate_on_harmless_ships_is_at_most_2_percent():
    ship_count, question_count = count_questions_on_harmless_ships(60)
    assert ship_count >= 50
    assert question_count <= 0.02 * ship_count
