"""Every pair of features works in every output, or is rejected with an input error."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support import make_ids

from evalreport import InputError, Results
from evalreport.analyses.pipeline import analyze_study
from evalreport.api import build_study
from evalreport.bundles.bundle import make_bundle

CASE_COUNT = 90
CASES = pd.DataFrame({"id": make_ids(CASE_COUNT), "index": range(CASE_COUNT)})
CASES = CASES.assign(doc=CASES["index"] // 3, w=CASES["index"] % 3 + 1, tokens=CASES["index"] * 37 % 101)
CASES = CASES.assign(topic=np.resize(["billing", "search", "setup"], CASE_COUNT)).drop(columns="index")
MARGIN_RULE = {"metric": "score", "difference_at_least": -0.2}
FEATURES = {
    "budget": {"budget": 80},
    "fixed_cases": {"fixed_cases": True},
    "cluster": {"cluster": "doc"},
    "weight": {"weight": "w"},
    "where": {"where": {"tokens": ">10"}},
    "by": {"by": ["topic", "tokens"]},
    "trend": {"trend": True},
    "retries": {"retries": "last"},
    "candidate_count": {"candidate_count": 5},
    "objective": {"objective": "score", "baseline": "v1"},
    "unpaired": {"paired": False},
    "missing_fail": {"missing": "fail"},
    "no_regressions": {"rules": [{"metric": "score", "no_regressions": True, "where": {"topic": ["setup", "search"]}}]},
    "judge": {"metrics": {"score": {"truth": "human", "statistic": "corrected", "better": "higher"}}},
    "score_map": {
        "metrics": {"grade": {"score_map": {"good": 1, "partial": 0.5, "bad": 0}, "better": "higher"}},
        "rules": [{"metric": "grade", "at_least": 0.5}],
    },
    "cost": {
        "metrics": {"cost": {"scale": "unbounded"}},
        "rules": [{"metric": "cost", "ratio_at_most": 1.5, "where": {"tokens": "<=80"}}],
    },
}


def write_run(name, seed, options):
    """Write two repeats of each case, with a few failed rows, and return the path."""
    rng = np.random.default_rng(seed)
    run = pd.concat([CASES[["id"]].assign(trial=trial) for trial in (1, 2)], ignore_index=True)
    scores = (rng.random(len(run)) < 0.85).astype(int)
    run = run.assign(
        score=scores,
        human=pd.Series(scores ^ (rng.random(len(run)) < 0.1)).where(run.index % 2 == 0),
        grade=rng.choice(["good", "partial", "bad"], len(run), p=[0.7, 0.2, 0.1]),
        cost=rng.lognormal(0, 0.3, len(run)).round(3),
        error=np.where(rng.random(len(run)) < 0.01, "timeout", ""),
    )
    if not options.get("paired", True):
        run = run.merge(CASES).assign(id=name + run.id, doc=lambda frame: name + frame.doc.astype(str))
    if "retries" in options:
        run = pd.concat([run[:10].assign(attempt=1, error="timeout"), run.assign(attempt=1 + (run.index < 10))])
    run.to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def merge_options(feature_names):
    options = {"cases": "cases.csv", "metrics": {"score": {}}, "rules": [MARGIN_RULE]}
    for name in feature_names:
        feature = FEATURES[name]
        metrics = options["metrics"] | feature.get("metrics", {})
        rules = options["rules"] + feature.get("rules", [])
        options |= feature | {"metrics": metrics, "rules": rules}
    if "unpaired" in feature_names:
        del options["cases"]
    return options


REJECTED_PAIRS = {
    ("unpaired", "judge"): "corrected",
    ("unpaired", "cost"): "ratio",
    ("budget", "unpaired"): "paired",
    ("fixed_cases", "unpaired"): "paired",
    ("trend", "unpaired"): "paired",
    ("candidate_count", "unpaired"): "paired",
    ("objective", "unpaired"): "paired",
    ("unpaired", "no_regressions"): "paired",
    ("budget", "fixed_cases"): "fixed_cases",
    ("budget", "trend"): "trend",
    ("budget", "objective"): "budget",
    ("trend", "candidate_count"): "trend",
    ("trend", "objective"): "trend",
}


@pytest.mark.parametrize("feature_names", list(combinations(FEATURES, 2)), ids="-".join)
def test_feature_pair_works_in_every_output_or_is_rejected(working_directory, feature_names):
    options = merge_options(feature_names)
    CASES.to_csv("cases.csv", index=False)
    names = ["v1", "v2", "v3"] if options.keys() & {"trend", "objective"} else ["old", "new"]
    paths = [write_run(name, seed, options) for seed, name in enumerate(names)]
    if feature_names in REJECTED_PAIRS:
        with pytest.raises(InputError, match=REJECTED_PAIRS[feature_names]):
            analyze_study(build_study(paths, options), "report")
        return

    analysis = analyze_study(build_study(paths, options), "report")
    results = Results.from_analysis(analysis)
    verdict = results.decision.verdict.replace("_", " ").capitalize()
    for output in (repr(results), results.text(".md"), results.text(".md", memo=True)):
        assert verdict in output
    bundle_files, _ = make_bundle(analysis)
    assert json.loads(bundle_files["results.json"])["decision"]["verdict"] == results.decision.verdict
