"""Segmentation of a trend against ruptures, and the coverage of a change's interval: python -m benchmarks.trends

An argument sets the number of series in each cell.
"""

import json
import subprocess
import sys
import tempfile
from itertools import pairwise, product
from math import comb
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import format_percentages, print_table
from benchmarks.timing import PEERS_BIN
from benchmarks.trial import Trial, build_paired_scores, is_significantly_above, starmap_in_parallel
from evalreport.analyses.preparation import prepare_study
from evalreport.api import build_study
from evalreport.estimation.change_point import analyze_series

STUDY_COUNT = 240
MAX_FALSE_CHANGE_RATE = 0.05
MIN_COVERAGE = 0.93


class Scenario(NamedTuple):
    pass_rates: np.ndarray
    """The true pass rate of each run. With two dimensions, the series cycle through the rows."""
    case_count: int = 300
    noise_share: float = 0.5
    study_count_factor: int = 1


FLAT_SCENARIOS = {
    "12 runs at 0.80; 300 cases": Scenario(np.full(12, 0.8)),
    "52 runs at 0.98; 100 cases": Scenario(np.full(52, 0.98), 100),
}
STEP_SCENARIOS = {
    "0.90, with one run at 0.75, at each of 12 positions": Scenario(np.where(np.eye(12), 0.75, 0.9)),
    "0.90, 0.83 and 0.68, for 4 runs each": Scenario(np.repeat([0.9, 0.83, 0.68], 4)),
    "10% of 100 cases break for good in run 16 of 30": Scenario(
        np.repeat([0.9, 0.8], 15), 100, 0, study_count_factor=3
    ),
}
SLIDE_SCENARIOS = {"0.90 to 0.80 over 12 runs; 600 cases": Scenario(np.linspace(0.9, 0.8, 12), 600)}
SCENARIOS = FLAT_SCENARIOS | STEP_SCENARIOS | SLIDE_SCENARIOS


def generate_runs(pass_rates, has_new_cases, rng, cases=100, noise_share=0.5):
    """Return a long table with one run per pass rate.

    Unless every run has new cases, all but `noise_share` of the responses are determined by their case's difficulty.
    """
    shape = len(pass_rates), cases
    draws = rng.random(shape)
    run_indices, ids = np.indices(shape).reshape(2, -1)
    if has_new_cases:
        ids = ids + run_indices * cases
    else:
        draws = np.where(rng.random(shape) < noise_share, draws, rng.random(cases))
    return {
        "system": [f"week-{index + 1:03}" for index in run_indices],
        "id": ids,
        "score": (draws < pass_rates[:, None]).ravel().astype(int),
    }


def analyze_runs(table):
    """Return the findings of `trend` on the whole series, without the score of each run and the steps between them."""
    prepared = prepare_study(build_study([table], {"trend": True}, ordered=True), with_rules=False)
    return analyze_series(prepared.dataset, prepared.metrics, differences=[], slices=[])


def get_change_runs(results):
    return [int(shift.since.removeprefix("week-")) - 1 for shift in results.shifts]


def compute_exact_break_coverage(case_count=100, break_rate=0.1):
    """Return the coverage where the same cases break for good, summed over every number of broken cases."""
    trial, coverage = Trial(case_count), 0.0
    for count in range(case_count + 1):
        row = trial.estimate_difference(*build_paired_scores(-1.0 * (np.arange(case_count) < count)))
        if row.low <= -break_rate <= row.high:
            coverage += comb(case_count, count) * break_rate**count * (1 - break_rate) ** (case_count - count)
    return coverage


def check_coverage(results, pass_rates):
    """Return for each change point whether its interval contains the true difference between its two segments."""
    edges = [0, *get_change_runs(results), len(pass_rates)]
    true_differences = np.diff([pass_rates[start:stop].mean() for start, stop in pairwise(edges)])
    return [shift.low <= truth <= shift.high for shift, truth in zip(results.shifts, true_differences, strict=True)]


def find_peer_change_points(run_means):
    """Return the change points that ruptures finds in each row of `run_means`, by the name of its penalty."""
    with tempfile.TemporaryDirectory() as directory:
        np.savez(Path(directory, "series.npz"), **run_means)
        command = [PEERS_BIN / "python", Path(__file__).with_name("trends_peers.py"), Path(directory, "series.npz")]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def simulate_scenario(name, has_new_cases, study_count):
    """Return the proportion of series with each property. `coverage` is over all the change points found."""
    scenario, rng = SCENARIOS[name], np.random.default_rng(1)
    all_rates = np.atleast_2d(scenario.pass_rates)
    samples = {key: [] for key in ("exact", "any", "coverage", "gradual", "headline_coverage")}
    true_runs, means, variances = [], [], []
    for index in range(study_count * scenario.study_count_factor):
        rates = all_rates[index % len(all_rates)]
        table = generate_runs(rates, has_new_cases, rng, scenario.case_count, scenario.noise_share)
        results = analyze_runs(table)
        [segmentation] = results.segmentations
        true_runs.append((np.flatnonzero(np.diff(rates)) + 1).tolist())
        samples["exact"].append(get_change_runs(results) == true_runs[-1])
        samples["any"].append(bool(results.shifts))
        samples["gradual"].append(segmentation.gradual)
        samples["coverage"] += check_coverage(results, rates)
        if change := segmentation.run_change:
            samples["headline_coverage"].append(change.low <= rates[-1] - rates[0] <= change.high)

        scores = table["score"].reshape(len(rates), -1)
        means.append(scores.mean(axis=1))
        # The variance of a run's mean, from the differences between consecutive runs on each case.
        variances.append(np.diff(scores, axis=0).var(axis=1).mean() / 2 / scenario.case_count)
    for penalty, found_runs in find_peer_change_points({"means": means, "variances": variances}).items():
        samples[penalty] = [detected == expected for detected, expected in zip(found_runs, true_runs, strict=True)]
    return {key: np.mean(values) if values else np.nan for key, values in samples.items()} | {
        "change_point_count": len(samples["coverage"])
    }


def main():
    study_count = int(sys.argv[1]) if len(sys.argv) > 1 else STUDY_COUNT
    cells = list(product(SCENARIOS, (False, True)))
    results = starmap_in_parallel(simulate_scenario, [(*cell, study_count) for cell in cells])
    rates_by_cell = dict(zip(cells, results, strict=True))

    def print_rates(title, names, headers_by_key):
        rows = [
            [
                name,
                *(format_percentages(rates_by_cell[name, new][key] for new in (False, True)) for key in headers_by_key),
            ]
            for name in names
        ]
        print_table(f"{title}, on the same / fresh cases", ["Series", *headers_by_key.values()], rows)

    peers = {"bic": "ruptures, 2 log T", "strict": "ruptures, 4 log T"}
    print_rates("Exactly the true segments", FLAT_SCENARIOS | STEP_SCENARIOS, {"exact": "evalreport"} | peers)
    print_rates(
        "Changes",
        STEP_SCENARIOS | SLIDE_SCENARIOS,
        {
            "any": "Found",
            "coverage": "Coverage",
            "gradual": "Called gradual",
            "headline_coverage": "Coverage, first run to latest",
        },
    )

    print(f"\nExact coverage where 10% of the same 100 cases break: {compute_exact_break_coverage():.1%}")

    for (name, _), rates in rates_by_cell.items():
        if name in FLAT_SCENARIOS:
            if is_significantly_above(rates["any"], MAX_FALSE_CHANGE_RATE, study_count):
                raise SystemExit(f"{name}: the type I error rate is over {MAX_FALSE_CHANGE_RATE:.0%}")
        elif is_significantly_above(1 - rates["coverage"], 1 - MIN_COVERAGE, rates["change_point_count"]):
            raise SystemExit(f"{name}: coverage is under {MIN_COVERAGE:.0%}")


if __name__ == "__main__":
    main()
