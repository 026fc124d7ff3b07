"""Property tests, seeded for reproducibility. EVALREPORT_FUZZ sets the number of examples."""

import contextlib
import io
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, make_ids

import evalreport
from evalreport.cli import run_cli

seeded_settings = settings(max_examples=int(os.environ.get("EVALREPORT_FUZZ", 40)), deadline=None, derandomize=True)
METRICS = {
    "ok": {"better": "higher"},
    "stars": {"scale": [1, 5], "better": "higher"},
    "wait": {"scale": "unbounded"},
    "median": {"column": "wait", "statistic": "median", "scale": "unbounded"},
    "f1": {"column": "ok", "truth": "gold", "statistic": "f1"},
    "kappa": {"column": "ok", "truth": "gold", "statistic": "kappa"},
}


@st.composite
def generate_study(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    case_count, repeats, rate = (
        draw(st.integers(1, 60)),
        draw(st.sampled_from([1, 1, 3])),
        draw(st.sampled_from([0, 0.5, 0.9, 1])),
    )
    case = np.repeat(np.arange(case_count), repeats)
    shared = {
        "id": np.array(make_ids(case_count))[case],
        "trial": np.tile(np.arange(repeats), case_count),
        "half": case % 2,
        "gold": rng.integers(0, 2, case_count)[case],
    }
    shared |= {
        "doc": rng.integers(0, draw(st.integers(1, 20)), case_count)[case],
        "w": np.r_[1, rng.choice([0, 1, 2, 50], case_count - 1)][case],
    }
    size, missing_rate = len(case), draw(st.sampled_from([0, 0, 0.3]))
    frames = [
        pd.DataFrame(
            {
                **shared,
                "ok": rng.random(size) < pass_rate,
                "stars": rng.integers(3, 6, size),
                "wait": rng.lognormal(size=size).round(1),
            }
        )[np.r_[True, rng.random(size - 1) >= missing_rate]]
        for pass_rate in (rate, draw(st.sampled_from([rate, 0.6])))
    ]
    options = draw(
        st.fixed_dictionaries(
            {},
            optional={
                "cluster": st.just("doc"),
                "weight": st.just("w"),
                "missing": st.just("fail"),
                "level": st.just(0.8),
            },
        )
    )
    return frames, {"metrics": METRICS, "by": "half", **options}


@seeded_settings
@given(generate_study(), st.sampled_from(["score", "percentile"]))
def test_results_are_invariant_to_row_order(study, method):
    frames, options = study
    shuffled = [frame.sample(frac=1, random_state=1) for frame in frames]
    results = [evalreport.compare(*runs, **options, method=method, resamples=100) for runs in (frames, shuffled)]
    assert results[0].to_json() == results[1].to_json()


@seeded_settings
@given(generate_study())
def test_swapping_the_systems_mirrors_the_interval(study):
    frames, options = study
    forward, reverse = (evalreport.compare(*runs, **options).differences for runs in (frames, frames[::-1]))
    for forward_row, reverse_row in zip(forward, reverse, strict=True):
        mirrored = [
            None if value is None else -value for value in (reverse_row.estimate, reverse_row.high, reverse_row.low)
        ]
        assert [forward_row.estimate, forward_row.low, forward_row.high, forward_row.p_value] == pytest.approx(
            [*mirrored, reverse_row.p_value], abs=1e-6
        )
        assert (forward_row.better, forward_row.worse) == (reverse_row.worse, reverse_row.better)


@seeded_settings
@given(generate_study())
def test_interval_contains_estimate_stays_within_scale_and_agrees_with_p_value(study):
    results = evalreport.compare(*study[0], **study[1])
    scales = {info.name: info.scale or (-np.inf, np.inf) for info in results.metrics}
    for row in (*results.scores, *results.differences):
        if None not in (row.low, row.high):
            lower_bound, upper_bound = scales[row.metric]
            lower_bound, upper_bound = (
                (lower_bound, upper_bound)
                if row in results.scores
                else (lower_bound - upper_bound, upper_bound - lower_bound)
            )
            assert lower_bound <= row.low <= row.estimate <= row.high <= upper_bound
            assert row.low < row.high or row.metric == "median"
            if row in results.differences:
                assert (row.p_value < 1 - results.level) == (row.low > 0 or row.high < 0)


@settings(seeded_settings, max_examples=seeded_settings.max_examples // 4)
@given(
    generate_study(),
    st.sampled_from([{}, {"trend": True}, {"method": "percentile", "resamples": 100}]),
    st.sampled_from(list(METRICS)),
)
def test_verdict_appears_in_every_output_format(study, extra_options, metric):
    rules = [
        {"metric": metric, "difference_at_least": -0.1},
        {"metric": metric, "at_least": 1},
        {"metric": "ok", "every_case": True},
    ]
    rules[1] = {"metric": metric, "at_most": 4} if metric == "stars" else rules[1]
    options = {**study[1], **extra_options, "metrics": {name: METRICS[name] for name in (metric, "ok")}}
    results = evalreport.decide(*study[0], **options, rules=rules)
    verdict = results.decision.verdict.replace("_", " ").capitalize()
    assert all(verdict in text for text in (repr(results), results.text(".html"), results.text(".md", memo=True)))


CSV_TEXT = 'Title\nid;trial;topic;score;wait\na;1;x;pass;1,5\na;2;x;0;2\nb;1;"y;";50%;3\nb;2;"y;";;4\n'
JSON_LINES = (
    '{"id": "a", "m": {"k": 1}, "score": 1}\n{"id": 2, "m": {"k": null}, "score": NaN}\n{"id": 3, "score": 0}\n'
)
STUDY_YAML = """title: T
runs: {baseline: run.csv, new: [run.csv]}
where: {topic: [x, "y;"]}
by: [topic]
level: 0.9
metrics:
  score: {scale: [0, 1], better: higher, per: 10}
  p: {column: wait, statistic: p50}
rules:
  - {metric: score, where: {topic: x}, difference_at_least: -0.5}
"""
REPLACEMENT_BYTES = [
    b"",
    b"\n",
    b'"',
    b",",
    b";",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b" ",
    b"\0",
    b"\xff",
    b"-",
    b"1e999",
    b"null",
    b"*a",
    b"&a ",
    b"'",
    b"0",
    b"\\ud800",
    b"%",
]


def make_parquet_bytes():
    output = io.BytesIO()
    pl.DataFrame({"id": ["a", "b"], "score": [1.0, 0.5]}).write_parquet(output)
    return output.getvalue()


def test_truncated_parquet_is_rejected(cli):
    """Overwritten bytes are not tested, because Polars aborts the process on an invalid page size."""
    data = make_parquet_bytes()
    for corrupted in [
        *(data[:size] for size in range(4, len(data), 23)),
        data[:-100] + data[-50:],
        data[:4] + data[-8:],
    ]:
        Path("a.parquet").write_bytes(corrupted)
        cli("score a.parquet").assert_input_error("damaged or cut-off Parquet")


def make_workbook_bytes():
    output = io.BytesIO()
    pd.DataFrame({"id": ["a", "b"], "score": [1.0, 0.5]}).to_excel(output)
    return output.getvalue()


SAMPLES = {
    "a.csv": CSV_TEXT.encode(),
    "a.jsonl": JSON_LINES.encode(),
    "a.json": f"[{JSON_LINES.strip().replace(chr(10), ',')}]".encode(),
    "a.yml": STUDY_YAML.encode(),
    "a.xlsx": make_workbook_bytes(),
    "a.eval": min((FIXTURES / "inspect").glob("*.eval"), key=lambda path: (path.stat().st_size, path)).read_bytes(),
}


@pytest.mark.parametrize("name", SAMPLES)
@seeded_settings
@given(
    st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(REPLACEMENT_BYTES)), min_size=1, max_size=3
    )
)
def test_corrupted_input_gives_results_or_input_error(name, edits):
    data = SAMPLES[name]
    for position_per_mille, length, replacement in edits:
        offset = position_per_mille * len(data) // 1000
        data = (
            data[:offset]
            + replacement
            + data[offset + (len(replacement) if name in ("a.xlsx", "a.eval") else length) :]
        )
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stderr(io.StringIO()) as errors:
        Path(directory, "run.csv").write_text(CSV_TEXT)
        Path(directory, name).write_bytes(data)
        code = run_cli(["report", str(Path(directory, name)), "-o", str(Path(directory, "out.json"))])
    assert (code, errors.getvalue()[:6]) in ((0, ""), (2, "error:")), errors.getvalue()
