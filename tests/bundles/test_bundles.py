"""A bundle of runs verifies without the original inputs, and contains only the columns that the study uses."""

import json
import shutil
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, make_ids

import evalreport
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle
from evalreport.utils.files import write_files

RULES = [
    {"metric": "ok", "where": {"topic": ["a", "gone"]}, "difference_at_least": -0.3},
    {"metric": "ok", "where": {"hard": True}, "every_case": True},
]
LABEL_COLUMNS = {"column": "label", "truth": "gold"}
STUDIES = {
    "plain": {},
    "sliced": {"by": ["topic", "hard"], "method": "percentile", "resamples": 100, "level": 0.9, "seed": 3},
    "rules": {"rules": RULES, "where": {"topic": ["a", "b", ""]}, "frozen": {"topic": "b"}, "cases": "cases.csv"},
    "failures": {
        "missing": "fail",
        "better": "higher",
        "cases": "cases.csv",
        "by": "listed",
        "weight": "listed_weight",
    },
    "clusters": {"cluster": "doc", "weight": "w", "method": "percentile", "resamples": 100},
    "models": {"model": "m", "by": "m", "weight": "w"},
    "text ids": {"id": "prompt", "metric": "ok"},
    "trend": {"trend": True, "by": "topic", "weight": "w"},
    "budget": {"budget": 30, "cases": "cases.csv", "rules": RULES, "by": "topic"},
    "budget with private ids": {"budget": 90, "id": "prompt", "cluster": "doc", "rules": RULES},
    "fixed cases": {"fixed_cases": True, "rules": RULES, "weight": "w"},
    "declared baseline": {"baseline": "third"},
    "statistics": {
        "by": "topic",
        "metrics": {
            "p90": {"column": "wait", "statistic": "p90", "per": 1000},
            "tries": {"column": "ok", "statistic": "pass@2"},
            "f1": {**LABEL_COLUMNS, "statistic": "f1", "positive": "x", "empty_as": "y"},
            "kappa": {**LABEL_COLUMNS, "statistic": "kappa", "where": {"topic": "a"}},
            "ordinal": {"column": "w", "truth": "trial", "statistic": "weighted_kappa"},
            "right": {"column": "hard", "truth": "hard"},
            "share": {"column": "HARD"},
            "exact": {"column": "output", "truth": "prompt"},
            "fixed": {"column": "ok", "truth": "human", "statistic": "corrected"},
        },
    },
}


def make_incomplete_run(seed):
    """Return a run with missing rows, blank scores, errors and private text."""
    rng, case = np.random.default_rng(seed), np.repeat(np.arange(40), 3)
    frame = pd.DataFrame(
        {
            "id": np.array(make_ids(40))[case],
            "trial": np.tile([1, 2, 3], 40),
            "ok": rng.integers(0, 2, 120).astype(float),
        }
    )
    frame = frame.assign(
        wait=rng.lognormal(size=120),
        topic=np.array(["a", "b", "", "gone"])[case % 4],
        hard=case % 5 == 0,
        w=case % 3 + 1,
        m="m1",
    )
    frame = frame.assign(
        doc=[f"secret doc {9 - index // 4}" for index in case],
        prompt=[f"secret prompt {index}" for index in case],
        gold=np.array(["x", "y"])[case % 2],
    )
    frame = frame.assign(
        label=rng.choice(["x", "y", ""], 120),
        output=frame.prompt.where(frame.ok == 1, "secret slip"),
        human=frame.ok.where(case % 2 == 0),
    )
    frame.loc[rng.random(120) < 0.05, "ok"] = np.nan
    frame["error"] = np.where(rng.random(120) < 0.05, "secret traceback", "")
    return frame[rng.random(120) > 0.05]


def write_bundle(inputs, **options):
    files, _ = make_bundle(analyze_study(build_study(inputs, options), "report"))
    write_files(Path("bundle"), files)
    return files


@pytest.mark.parametrize("name", STUDIES)
def test_bundle_verifies_without_inputs_and_omits_private_text(cli, name):
    runs = [f"{system}.csv" for system in ("new", "baseline", "third")][: 2 if "rules" in STUDIES[name] else 3]
    for seed, run in enumerate(runs):
        frame = make_incomplete_run(seed)
        if name == "models":
            frame = pd.concat([frame, make_incomplete_run(seed + 5).assign(m="m2")])
        frame.to_csv(run, index=False)
    pd.DataFrame({"id": make_ids(42)[::-1], "listed": ["p", "q"] * 21, "listed_weight": [1, 0, 2] * 14}).to_csv(
        "cases.csv", index=False
    )
    files = write_bundle(runs, **STUDIES[name])
    for run in (*runs, "cases.csv"):
        Path(run).unlink()
    result = cli("verify bundle")
    assert (result.exit_code, result.stdout.endswith("values match.\n")) == (0, True)
    assert b"secret" not in b"".join(files.values())


@pytest.mark.parametrize(
    "runs",
    [
        ["inspect/baseline.eval", "inspect/candidate.eval", "inspect/failed.eval"],
        ["lm-eval/demo__baseline", "lm-eval/demo__candidate"],
        ["lm-eval/demo__baseline", "lm-eval/dummy_limit8"],
        ["promptfoo/matrix.json"],
    ],
)
def test_harness_log_bundle_verifies_and_omits_prompts(cli, external_data, runs):
    files = write_bundle([external_data / "harnesses" / run for run in runs], by="category")
    assert cli("verify bundle").exit_code == 0
    assert b"How many" not in b"".join(files.values())


@pytest.fixture
def format_1_bundle(working_directory):
    return Path(shutil.copytree(FIXTURES / "bundle-format-1", "bundle"))


@pytest.mark.parametrize("bundle", sorted(FIXTURES.glob("bundle-format-1*")), ids=lambda bundle: bundle.name)
def test_format_1_bundle_verifies_and_its_study_loads(cli, bundle):
    result = cli("verify", bundle)
    assert result.exit_code == 0
    assert ("Today's gate would be stricter" in result.stdout) == bundle.name.endswith(("clusters", "graded"))
    assert evalreport.analyze(bundle / "study.yml").format == 3


@pytest.mark.parametrize("bundle", sorted(FIXTURES.glob("bundle-format-[23]*")), ids=lambda bundle: bundle.name)
def test_format_2_or_3_bundle_verifies_and_its_study_loads(cli, bundle):
    result = cli("verify", bundle)
    assert (result.exit_code, "values match." in result.stdout) == (0, True)
    published = json.loads((bundle / "results.json").read_text(encoding="utf-8"))
    assert evalreport.analyze(bundle / "study.yml").kind == published["kind"]


def test_verify_reports_when_current_gate_changes_format_1_verdict(cli):
    output = cli("verify", FIXTURES / "bundle-format-1-clusters").normalized_output
    assert "30 clusters cannot rule out" in output
    assert "Today's verdict would be inconclusive, not ship." in output


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"limit": -0.03}, ["decision", "rules", 0, "cases_needed"]),
        ({"limit": -0.03, "budget": 500}, ["decision", "rules", 0, "progress", "looks", 3, "low"]),
        ({"budget": 500}, ["budget", "cases"]),
        ({"trend": True}, ["segmentations", 0, "segments", 0, "estimate"]),
        ({"trend": True}, ["history", 0, "pass_count"]),
    ],
)
def test_verify_detects_modified_nested_value(cli, options, path):
    runs = {
        name: dict(enumerate(np.roll([0] * 10 + [1] * 50, index))) for index, name in enumerate(("baseline", "b", "c"))
    }
    write_bundle([], runs=runs if "trend" in options else dict(list(runs.items())[:2]), **options)
    results = json.loads(Path("bundle/results.json").read_text(encoding="utf-8"))
    assert (results["format"], Path("bundle/study.yml").read_text().splitlines()[0]) == (3, "format: 3")
    reduce(getitem, path[:-1], results)[path[-1]] += 1
    Path("bundle/results.json").write_text(json.dumps(results))
    result = cli("verify bundle")
    assert (result.exit_code, f"{path[-1]}: published" in result.stdout) == (1, True)


def test_bundle_notebook_passes_under_nbval(working_directory):
    write_bundle([FIXTURES / "bundle-format-1" / "study.yml"])
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q", "bundle/recompute.ipynb"]
    assert "1 passed" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_verify_lists_each_mismatch(cli, format_1_bundle):
    results = json.loads((format_1_bundle / "results.json").read_text(encoding="utf-8"))
    results["differences"][0]["low"] += 1e-6
    results["decision"]["verdict"] = "ship"
    del results["scores"][0]
    (format_1_bundle / "results.json").write_text(json.dumps(results))
    result = cli("verify", format_1_bundle)
    assert result.exit_code == 1
    assert [line.partition(":")[0] for line in result.stdout.splitlines()[:-1]] == [
        "scores (decisions, baseline)",
        "differences (decisions, candidate minus baseline) low",
        "decision verdict",
    ]


def test_verify_detects_modified_run_score(cli, format_1_bundle):
    run = format_1_bundle / "runs" / "2.jsonl"
    run.write_text(run.read_text().replace('"decisions":1.0', '"decisions":0.0', 1))
    result = cli("verify", format_1_bundle)
    assert (
        result.exit_code,
        "scores (decisions, candidate) estimate: published 0.835, recomputed 0.83" in result.stdout,
    ) == (1, True)


def test_verify_rejects_directory_without_results(cli):
    cli("verify .").assert_input_error("no results.json")
