"""Type I error, power and CPU time of slice discovery and sliceline: python -m benchmarks.slice_discovery [speed]"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import evalreport
from benchmarks.markdown import print_table
from benchmarks.timing import ENVIRONMENT, PEERS_BIN, PROJECT_BIN
from benchmarks.trial import is_significantly_above

CASE_COUNT = 600
NULL_STUDY_COUNT = 400
PLANTED_STUDY_COUNT = 150
PEER_STUDY_COUNT = 40
PEER_ALPHAS = (0.6, 0.95)
"""The weight that sliceline gives to a slice's error against its size: the default, and one for smaller slices."""
PASS_RATE = 0.85
REDRAW_RATE = 0.4
"""The share of cases whose outcome the candidate draws again. Equal systems then disagree on 10% of the cases."""
FALL = 0.35
MIN_JACCARD_INDEX = 0.6
NUMBER_LIMITS = {"context_tokens": 12_000, "document_count": 30}
LEVEL_COUNTS = {"domain": 6, "region": 5, "language": 4, "channel": 3, "tier": 2}
TAGS = ("code", "math", "tools", "vision")
COLUMNS = [*NUMBER_LIMITS, *LEVEL_COUNTS, "tags"]

NULL_SCENARIOS = (
    "Equal systems",
    "A uniform fall of 15 points",
    "A uniform fall of 5 points, and no other change",
    "One noisier group",
    "60 clusters, each with its own change",
)
PLANTED_GROUPS = {
    "Threshold, a quarter of the cases": lambda cases: cases["context_tokens"] > 9000,
    "Value, a sixth": lambda cases: cases["domain"] == 0,
    "Tag, a fifth": lambda cases: cases["tools"],
    "Pair, a sixth": lambda cases: (cases["channel"] == 0) & (cases["tier"] == 0),
    "Pair, a twelfth": lambda cases: (cases["channel"] == 0) & (cases["language"] == 0),
}

# Prints for each study the CPU time of the search, and the cases in the top slice.
PEER_SCRIPT = """
import json, sys, time, warnings
import numpy as np
from sliceline.slicefinder import Slicefinder
warnings.simplefilter("ignore")
data = np.load(sys.argv[1])
results = []
for features, errors, alpha in zip(data["features"], data["errors"], data["alphas"].tolist()):
    start_time = time.process_time()
    finder = Slicefinder(alpha=alpha, k=1, max_l=2, min_sup=10, verbose=False).fit(features, errors)
    seconds = time.process_time() - start_time
    has_slice = len(finder.top_slices_) > 0
    results.append([seconds, np.flatnonzero(finder.transform(features)[:, 0]).tolist() if has_slice else []])
print(json.dumps(results))
"""


def generate_study(scenario, seed, case_count=CASE_COUNT):
    """Return the arrays of one study: its attributes, a mask for each tag, and both systems' scores."""
    rng = np.random.default_rng(seed)
    is_clustered = "clusters" in scenario
    units = np.arange(case_count) // (10 if is_clustered else 1)
    cases = {"cluster": units}
    cases |= {name: rng.integers(0, limit, case_count) for name, limit in NUMBER_LIMITS.items()}
    cases |= {name: rng.integers(0, count, case_count) for name, count in LEVEL_COUNTS.items()}
    cases |= {tag: rng.random(case_count) < 0.2 for tag in TAGS}
    fall, redraw_rate = 0, REDRAW_RATE
    if scenario in PLANTED_GROUPS:
        fall = FALL * PLANTED_GROUPS[scenario](cases)
    elif is_clustered:
        # Half of the attributes describe the cluster.
        cases |= {name: cases[name][units * 10] for name in ("context_tokens", "domain", "channel", "tier")}
        fall = rng.uniform(-0.15, 0.45, case_count)[units]
    elif "15 points" in scenario:
        fall = 0.15
    elif "5 points" in scenario:
        fall, redraw_rate = 0.05, 0
    elif "noisier" in scenario:
        redraw_rate = np.where(cases["domain"] == 0, 1, 0.1)
    draws = rng.random(case_count)
    new_draws = np.where(rng.random(case_count) < redraw_rate, rng.random(case_count), draws)
    return cases | {"baseline": draws < PASS_RATE, "candidate": new_draws < PASS_RATE - fall}


def build_runs(cases):
    tag_lists = [json.dumps([tag for bit, tag in enumerate(TAGS) if code >> bit & 1]) for code in range(2 ** len(TAGS))]
    columns = {"id": np.arange(len(cases["cluster"])), "cluster_id": cases["cluster"]}
    columns |= {name: cases[name] for name in NUMBER_LIMITS}
    columns |= {name: np.char.add("v", cases[name].astype(str)) for name in LEVEL_COUNTS}
    columns["tags"] = np.array(tag_lists)[sum(cases[tag] << bit for bit, tag in enumerate(TAGS))]
    return [pl.DataFrame(columns | {"score": cases[system].astype(int)}) for system in ("baseline", "candidate")]


def find_top_slice(scenario, cases):
    """Return a mask of the cases in the first discovered slice, which is empty if there is none."""
    cluster = "cluster_id" if "clusters" in scenario else None
    slices = evalreport.compare(*build_runs(cases), metric="score", show=COLUMNS, cluster=cluster).discovered_slices
    mask = np.full(len(cases["cluster"]), bool(slices))
    for column, [condition] in slices[0].where.items() if slices else ():
        if column == "tags":
            mask &= cases[condition]
        elif column in LEVEL_COUNTS:
            mask &= cases[column] == int(condition.removeprefix("v"))
        else:
            operator, threshold = condition.split()
            mask &= (cases[column] > float(threshold)) == (operator == ">")
    return mask


def run_peer(studies, alphas):
    """Return sliceline's CPU time and top slice for each study and alpha. Its features are deciles and values."""

    def encode_features(cases):
        deciles = [cases[name] * 10 // limit for name, limit in NUMBER_LIMITS.items()]
        return np.column_stack([*deciles, *(cases[name] for name in (*LEVEL_COUNTS, *TAGS))])

    errors = [(cases["baseline"] & ~cases["candidate"]).astype(float) for cases in studies]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "studies.npz")
        np.savez(path, features=list(map(encode_features, studies)), errors=errors, alphas=alphas)
        output = subprocess.check_output([PEERS_BIN / "python", "-c", PEER_SCRIPT, path], env=ENVIRONMENT)
    return [(seconds, np.isin(np.arange(len(errors[0])), indices)) for seconds, indices in json.loads(output)]


def measure_rates(scenario, study_count):
    """Return how often evalreport and sliceline report a slice or, if a group is planted, that group."""
    studies = [generate_study(scenario, seed) for seed in range(study_count)]

    def is_hit(cases, mask):
        if scenario not in PLANTED_GROUPS:
            return mask.any()
        planted = PLANTED_GROUPS[scenario](cases)
        return (mask & planted).sum() >= MIN_JACCARD_INDEX * (mask | planted).sum()

    hits = [is_hit(cases, find_top_slice(scenario, cases)) for cases in studies]
    peer_studies = studies[:PEER_STUDY_COUNT] * len(PEER_ALPHAS)
    peer_results = run_peer(peer_studies, np.repeat(PEER_ALPHAS, PEER_STUDY_COUNT))
    peer_hits = [is_hit(cases, mask) for cases, (_, mask) in zip(peer_studies, peer_results, strict=True)]
    return np.mean(hits), np.reshape(peer_hits, (len(PEER_ALPHAS), -1)).mean(axis=1)


def report_rates():
    null_rates = {scenario: measure_rates(scenario, NULL_STUDY_COUNT) for scenario in NULL_SCENARIOS}
    powers = {scenario: measure_rates(scenario, PLANTED_STUDY_COUNT) for scenario in PLANTED_GROUPS}
    for title, rates in (("Reports a slice", null_rates), ("Finds the planted group", powers)):
        rows = [
            [scenario, f"{rate:.1%}", *(f"{peer:.0%}" for peer in peer_rates)]
            for scenario, (rate, peer_rates) in rates.items()
        ]
        print_table(title, ["Study", "evalreport", *(f"sliceline, alpha {alpha}" for alpha in PEER_ALPHAS)], rows)
    max_error_rate = max(rate for rate, _ in null_rates.values())
    min_power = min(rate for scenario, (rate, _) in powers.items() if "twelfth" not in scenario)
    if is_significantly_above(max_error_rate, 0.05, NULL_STUDY_COUNT) or min_power < 0.8:
        raise SystemExit("the type I error rate is over 5%, or the power for a sixth of the cases is under 80%")


def time_search(runs):
    """Return the CPU seconds of the search in every column, which printing the results starts, and that text."""
    results = evalreport.compare(*runs, metric="score")
    start_time = time.process_time()
    text = repr(results)
    return time.process_time() - start_time, text


def time_compare_command(directory, *options):
    """Return the CPU seconds of a whole `compare` process on the runs in `directory`."""
    command = [PROJECT_BIN / "evalreport", "compare", "baseline.csv", "candidate.csv", "--metric", "score", *options]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=directory, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_speed():
    scenario = next(iter(PLANTED_GROUPS))
    with tempfile.TemporaryDirectory() as directory:
        for name, run in zip(("baseline", "candidate"), build_runs(generate_study(scenario, 0, 200)), strict=True):
            run.write_csv(Path(directory, f"{name}.csv"))
        ignore_options = [word for column in (*COLUMNS, "cluster_id") for word in ("--ignore", column)]
        timings = [
            (time_compare_command(directory), time_compare_command(directory, *ignore_options)) for _ in range(7)
        ]
    with_search, without_search = np.min(timings, axis=0)
    rows = [
        ["`compare` on 200 cases, whole process", f"{with_search:.3f} s", f"{without_search:.3f} s without the search"]
    ]

    cases = generate_study(scenario, 0, 100_000)
    runs = [run.drop("cluster_id") for run in build_runs(cases)]
    peer_seconds = min(seconds for seconds, _ in run_peer([cases] * len(PEER_ALPHAS), PEER_ALPHAS))
    rows.append(["The search on 100,000 cases", f"{time_search(runs)[0]:.2f} s", f"sliceline: {peer_seconds:.2f} s"])

    rng = np.random.default_rng(0)
    wide_columns = pl.DataFrame({f"feature_{index}": rng.integers(0, 8, 10_000) for index in range(500)})
    wide_runs = [run.head(10_000).select("id", "score").hstack(wide_columns) for run in runs]
    trace = pl.format("trace-{}", "id").alias("trace")
    long_runs = [
        run.drop("cluster_id").with_columns(trace) for run in build_runs(generate_study(scenario, 0, 1_000_000))
    ]
    for name, large_runs in (
        ("10,000 cases, 500 columns", wide_runs),
        ("A million cases and distinct values", long_runs),
    ):
        seconds, text = time_search(large_runs)
        if "Left out of the search" not in " ".join(text.split()):
            raise SystemExit(f"{name}: the output does not say what was left out")
        rows.append([name, f"{seconds:.2f} s", ""])
    print_table("CPU time of slice discovery", ["Task", "evalreport", "Compared with"], rows)


if __name__ == "__main__":
    report_speed() if sys.argv[1:] == ["speed"] else report_rates()
