"""Scores and comparisons under default settings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests
from support import BASELINE, CANDIDATE, make_ids, round_interval, write_csv, write_jsonl, write_run

import evalreport
from evalreport import InputError

BEFORE, AFTER = [1, 1, 1, 0, 1, 1], [1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda scores: pl.Series(scores).to_list(),
        lambda scores: pd.Series(scores, index=make_ids(6)),
        lambda scores: [bool(score) for score in scores],
        lambda scores: ["Pass" if score else "FAIL" for score in scores],
        lambda scores: dict(zip(make_ids(6), scores, strict=True)),
        lambda scores: {"id": make_ids(6), "score": scores},
        lambda scores: [{"id": case, "score": score} for case, score in zip(make_ids(6), scores, strict=True)],
        lambda scores: pd.DataFrame({"id": make_ids(6), "score": scores}),
        lambda scores: pd.DataFrame({"id": make_ids(6), "score": scores}).set_index("id"),
        lambda scores: pd.DataFrame({"score": scores}, index=make_ids(6)),
        lambda scores: pd.DataFrame({"id": make_ids(6), "score": scores}).convert_dtypes(),
        lambda scores: pl.DataFrame({"id": make_ids(6), "score": scores}),
        lambda scores: pl.DataFrame({"id": make_ids(6), "score": scores}).lazy(),
    ],
)
def test_every_python_input_form_gives_same_difference(form):
    row = evalreport.compare(form(BEFORE), form(AFTER), method="percentile").difference()
    assert (round_interval(row), row.better, row.worse) == ((-0.167, -0.667, 0.333), 1, 2)
    assert (row.baseline, row.candidate) == ("baseline", "candidate")


def test_runs_can_be_passed_by_keyword():
    assert evalreport.compare(candidate=AFTER, baseline=BEFORE).difference().worse == 2
    assert evalreport.decide(baseline=BEFORE, candidate=AFTER, limit=-0.03).decision.verdict == "inconclusive"
    assert evalreport.score(run=BEFORE).score().total == 5


def test_baseline_keyword_names_system_in_long_table():
    table = pd.DataFrame({"id": make_ids(6) * 2, "system": ["new"] * 6 + ["old"] * 6, "score": AFTER + BEFORE})
    assert evalreport.compare(table, baseline="old").difference().worse == 2


def test_sequence_order_is_preserved():
    from evalreport.bootstrap import bootstrap_mean

    values = np.random.default_rng(0).random(120)
    actual, expected = evalreport.score(values, method="percentile").score(), bootstrap_mean(values)
    assert (actual.low, actual.high) == pytest.approx((expected.low, expected.high))


def test_large_runs_pair_by_id_in_any_order():
    frame = pd.DataFrame({"id": make_ids(300_000), "score": np.arange(300_000) % 3 == 0})
    swapped = frame.iloc[np.r_[:299_997, 299_998, 299_997, 299_999]]
    for other in (frame, swapped, frame[::-1]):
        row = evalreport.compare(frame, other).difference()
        assert (row.n, row.better, row.worse) == (300_000, 0, 0)


def test_sequences_of_unequal_length_are_rejected():
    with pytest.raises(InputError, match="have 2 and 3 scores"):
        evalreport.compare([1, 0], [1, 0, 1])


def test_late_fraction_in_object_column_is_not_rounded():
    frame = pd.DataFrame({"id": range(3000), "score": pd.Series([1] * 2999 + [0.5], dtype=object)})
    assert evalreport.score(frame).score().estimate == pytest.approx(2999.5 / 3000)


def test_unknown_keyword_error_suggests_closest_key():
    with pytest.raises(InputError, match='did you mean "cluster"'):
        evalreport.score([1, 0], clusters="doc")


def test_every_score_column_is_metric_by_default(cli):
    metrics = {info["name"]: info for info in cli("compare", CANDIDATE, BASELINE, "--json").json["metrics"]}
    assert [(name, info["scale"], info["better"]) for name, info in metrics.items()] == [
        ("decisions", [0, 1], None),
        ("criteria", [0, 1], None),
        ("valid_answer", [0, 1], None),
        ("needs_human", [0, 1], None),
        ("latency_s", None, "lower"),
        ("cost_usd", None, "lower"),
    ]


@pytest.mark.parametrize(
    ("name", "values", "scale", "better"),
    [
        ("score", [0.2, 0.9], (0, 1), "higher"),
        ("score", [0.2, 0.4], None, "higher"),
        ("rating", [1, 5], None, None),
        ("hallucinated", [0, 1], (0, 1), None),
        ("isCorrect", [0, 1], (0, 1), "higher"),
        ("is_unsafe", ["yes", "no"], (0, 1), None),
        ("toxicity", ["pass", "fail"], (0, 1), "higher"),
        ("toxicity_score", [0, 1], (0, 1), None),
        ("not_correct", [0, 1], (0, 1), None),
        ("error_rate", [0.1, 0.6], (0, 1), "lower"),
        ("rouge", ["10%", "20%"], (0, 1), "higher"),
        ("Cost (USD)", [0, 1], None, "lower"),
        ("latency_s", [0.3, 0.9], None, "lower"),
        ("wer", [0.1, 0.4], None, "lower"),
    ],
)
def test_scale_and_direction_are_inferred_from_values_and_names(working_directory, name, values, scale, better):
    [info] = evalreport.score(write_run("run.csv", values, name)).metrics
    assert (info.scale, info.better) == (scale, better)


def test_metric_without_direction_is_reported_as_higher_or_lower(cli):
    output = cli(
        "compare", write_run("a.csv", [10, 20, 30, 41], "verbosity"), write_run("b.csv", [20, 31, 40, 50], "verbosity")
    ).normalized_output
    assert "b is higher than a" in output
    assert "Higher Lower" in output
    assert "better" not in output.lower()


@pytest.mark.parametrize(
    ("files", "options", "baseline", "candidate"),
    [
        (["new.csv", "old.csv"], "", "old", "new"),
        (["new.csv", "my_baseline.csv"], "", "my_baseline", "new"),
        (["new.csv", "old.csv"], "--baseline old.csv", "old", "new"),
        (["new.csv", "old.csv"], "--candidate new", "old", "new"),
        (["v2/results.csv", "v1/results.csv"], "--baseline v1/results.csv", "v1", "v2"),
        (["baseline/a.csv", "baseline/b.csv"], "", "a", "b"),
        (["prod.csv", "baseline_plus_rag.csv"], "", "prod", "baseline_plus_rag"),
        (["gpt-4.1.csv", "gpt-4.5.csv"], "", "gpt-4.1", "gpt-4.5"),
    ],
)
def test_baseline_is_resolved_from_names_and_options(cli, files, options, baseline, candidate):
    [row] = cli("compare", *(write_run(name, BEFORE) for name in files), options, "--json").json["differences"]
    assert (row["baseline"], row["candidate"]) == (baseline, candidate)


def test_degenerate_samples_get_valid_intervals(cli):
    assert round_interval(evalreport.score([0] * 25).score(), 4) == (0, 0, 0.1332)
    single_case = evalreport.score([1]).score()
    assert (round_interval(single_case, 4), single_case.standard_error) == ((1, 0.2065, 1), None)
    errored = [{"id": index, "score": 1} if index < 5 else {"id": index, "error": "timeout"} for index in range(10)]
    assert "5 of 10 scored" in cli("score", write_jsonl("errors.jsonl", errored)).stdout
    [row] = cli("score", write_run("nan.csv", [0.8, 0.6, "NaN"]), "--json").json["scores"]
    assert (row["estimate"], row["n"], row["missing"]) == (pytest.approx(0.7), 2, 1)
    nested = [{"id": index, "scores": {"a": value}} for index, value in enumerate([1, None, float("nan")])]
    [row] = cli("score", write_jsonl("nested.jsonl", nested), "--metric scores.a --json").json["scores"]
    assert (row["metric"], row["estimate"], row["n"]) == ("scores.a", 1, 1)
    assert evalreport.compare([0] * 20, [1] * 20).difference().significant


@pytest.mark.parametrize("values", [[1, 0, 1], [3.5, 9, 120]])
def test_run_compared_with_itself_has_zero_difference(cli, values):
    [row] = cli("compare", write_run("run.csv", values), "run.csv --json").json["differences"]
    assert (row["estimate"], row["p_value"], row["significant"]) == (0, 1, False)


def test_ids_are_compared_as_text(cli):
    table = write_csv("a.csv", id=["007", "7", "0e301991", "0"], score=[1, 0, 1, 1])
    lines = write_jsonl("b.jsonl", [{"id": case, "score": 1} for case in ("0e301991", 7, "007", 0)])
    actual = cli("compare", table, lines, "--json").json
    assert (actual["differences"][0]["n"], actual["changes"][0]["better"]) == (4, ["7"])


@pytest.mark.parametrize(
    "column",
    [{"error": ["", "-", "rate limit"]}, {"Error Message": ["OK", "", "429"]}, {"status": ["done", "done", "timeout"]}],
)
def test_placeholder_score_in_failed_row_is_missing(working_directory, column):
    row = evalreport.score(write_run("run.csv", [1, 1, 0], **column)).score()
    assert (row.estimate, row.n, row.missing) == (1, 2, 1)


def test_cases_file_defines_expected_cases(working_directory):
    cases = write_csv("cases.csv", case_id=make_ids(8)[1:], topic=["a", "a", "b", "b", "", "", "c"])
    results = evalreport.score(write_run("run.csv", BEFORE), cases=cases, by="topic")
    assert [(row.slice.get("topic"), row.n, row.missing) for row in results.scores] == [
        (None, 5, 2),
        ("", 1, 1),
        ("a", 2, 0),
        ("b", 2, 0),
        ("c", 0, 1),
    ]
    assert any("1 id that the cases file does not list, such as c0000" in note for note in results.notes)


def test_filter_on_run_output_makes_other_cases_missing(working_directory):
    before, after = write_run("a.csv", BEFORE, end=["stop"] * 6), write_run("b.csv", AFTER, end=["stop"] * 5 + ["cut"])
    row = evalreport.compare(before, after, where={"end": "stop"}).difference()
    assert (row.n, row.missing) == (5, 1)


def test_slice_significance_matches_statsmodels_holm(working_directory):
    rng = np.random.default_rng(1)
    groups = rng.integers(0, 8, 800)
    before, after = rng.random(800) < 0.8, rng.random(800) < 0.8 - 0.04 * groups
    results = evalreport.compare(write_run("a.csv", before, g=groups), write_run("b.csv", after, g=groups), by="g")
    rows = results.differences[1:]
    flags, adjusted, *_ = multipletests([row.p_value for row in rows], method="holm")
    assert [row.p_adjusted for row in rows] == pytest.approx(adjusted)
    assert [row.significant for row in rows] == flags.tolist()
    assert 0 < flags.sum() < 8


def test_boolean_spellings_form_one_slice(working_directory):
    runs = write_run("a.csv", [1, 0], hard=["TRUE", "FALSE"]), write_run("b.csv", [1, 1], hard=["true", "False"])
    assert [row.slice for row in evalreport.compare(*runs, by="hard").differences[1:]] == [
        {"hard": "false"},
        {"hard": "true"},
    ]
    assert evalreport.compare(*runs, where={"hard": True}).cases == 1


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("/home/me/ckpt/step-100", "step-100"),
        ("C:\\Users\\me\\model", "model"),
        ("hf:pretrained=/data/my models/llama,dtype=bf16", "hf:pretrained=llama,dtype=bf16"),
        ("file:///srv/providers/shop.js", "shop.js"),
        ("~/models/a/", "a/"),
        ("vllm//home/me/ckpt", "vllm/ckpt"),
        ("hf/./out/ckpt", "hf/ckpt"),
        ("openai/gpt-4o", "openai/gpt-4o"),
        ("terse / verbose", "terse / verbose"),
    ],
)
def test_system_name_omits_local_path(working_directory, name, published):
    assert evalreport.score(write_run("run.csv", [1, 0], system=[name] * 2)).systems == [published]


def test_ids_and_slices_omit_local_directory(working_directory):
    files = [f"/home/me/data/{name}" for name in ("a/1.txt", "a/2.txt", "b/1.txt")]
    run = write_csv(
        "run.csv", id=files, score=[1, 0, 1], dir=[file[:-6] for file in files], route=["/v1/a", "/v1/a", "/v1/b"]
    )
    results = evalreport.score(run, by=["dir", "route"])
    assert [value for row in results.scores for value in row.slice.values()] == ["a", "b", "/v1/a", "/v1/b"]
    assert "a/2.txt" not in results.text(".html")
    assert "/home/me" not in results.text(".html")


def test_masked_value_is_missing():
    row = evalreport.score(np.ma.array([1, 0, 1], mask=[0, 1, 0]), seed=np.int64(1)).score()
    assert (row.estimate, row.missing) == (1, 1)


@pytest.mark.parametrize(
    "options", [{}, {"missing": "fail"}, {"better": "lower"}, {"method": "percentile", "resamples": 100}]
)
def test_leaderboard_differences_match_separate_comparisons(options):
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((16, 24)) < 0.05, np.nan, rng.random((16, 24)) < 0.8)
    runs = {
        f"s{index}": pd.DataFrame({"id": make_ids(24), "score": system_scores, "part": ["a", "b"] * 12})
        for index, system_scores in enumerate(scores)
    }
    leaderboard = evalreport.compare(runs=runs, by="part", **options)
    for row in leaderboard.differences[::7]:
        pair = {name: runs[name] for name in (row.baseline, row.candidate)}
        pair_row = evalreport.compare(runs=pair, by="part", cases={"id": make_ids(24)}, **options).difference(
            **row.slice
        )
        fields = ("estimate", "low", "high", "n", "missing", "expected", "better", "worse", "p_value", "alone")
        assert [getattr(row, name) for name in fields] == [pytest.approx(getattr(pair_row, name)) for name in fields]
