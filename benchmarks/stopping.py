"""Type I error (false ships), power and sample size of sequential testing, compared with statgate and evalsig.

Usage: python -m benchmarks.stopping [PEERS_PYTHON]
"""

import json
import subprocess
import sys
import tempfile
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

import evalreport
from benchmarks.false_ships import draw_cluster_collapses, draw_graded_scores
from benchmarks.markdown import print_table
from benchmarks.trial import (
    MAX_FALSE_SHIP_RATE,
    Trial,
    build_paired_scores,
    is_significantly_above,
    starmap_in_parallel,
)

BUDGET = 1400
BATCH_SIZE = 25
LIMIT = -0.03
STUDY_COUNT = 2000
FORECAST_SIZE = 200
DISCORDANCES = (0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4)
# Each value is (discordance, true difference).
CANDIDATES = {
    "On the limit; 3% of cases break and none improves": (0.03, -0.03),
    "On the limit; 10% differ": (0.1, -0.03),
    "Equal; 10% differ": (0.1, 0),
    "A fall of 0.085; 10% differ": (0.1, -0.085),
    "A gain of 0.05; 10% differ": (0.1, 0.05),
}
get_trial = cache(Trial)


@cache
def evaluate_look(better_count, worse_count, case_count, budget, limit):
    """Return the gate's outcome after `case_count` pass/fail cases of `budget`."""
    differences = np.repeat([1, -1, 0], [better_count, worse_count, budget - better_count - worse_count])
    outcome, _ = get_trial(budget).evaluate_rule(limit, *build_paired_scores(differences), look_size=case_count)
    return outcome


def compute_pass_region(case_count, budget, limit, grid_size):
    """Return whether Tango's statistic crosses the Wang-Tsiatis boundary, indexed by [better count, worse count]."""
    better, worse = np.ogrid[:grid_size, :grid_size]
    linear_term = -better - worse + (2 * case_count - better + worse) * limit
    discriminant = np.maximum(linear_term**2 + 8 * case_count * worse * limit * (1 - limit), 0)
    worse_probability = (np.sqrt(discriminant) - linear_term) / (4 * case_count)
    standard_error = np.sqrt(np.maximum(case_count * (2 * worse_probability + limit * (1 - limit)), 1e-300))
    boundary = min(7.5, 2.51 * (case_count / budget) ** -0.15)
    return (better - worse - case_count * limit) / standard_error >= boundary


def compute_exact_false_ship_rate(budget, limit):
    """Return the highest rate over `DISCORDANCES`, with a look after every case and no stopping for futility.

    The rate is summed over all paths by dynamic programming. The boundary is computed independently of the gate, and
    at every look the gate is checked at a random point on each side of it.
    """
    discordances = np.unique(np.maximum(DISCORDANCES, -limit))[:, None, None]
    better_probabilities = (discordances + limit) / 2
    worse_probabilities = (discordances - limit) / 2
    rng = np.random.default_rng(budget)
    # The probability of each state in which the study continues, indexed by [discordance, better count, worse count].
    states = np.ones((len(discordances), 1, 1))
    ship_rates = 0
    for case_count in range(1, budget + 1):
        grid_size = min(case_count, int(stats.binom.isf(1e-9, case_count, worse_probabilities.max()))) + 1
        previous_states = np.pad(states, ((0, 0), (0, 1), (0, 1)))[:, :grid_size, :grid_size]
        states = previous_states * (1 - discordances)
        states[:, 1:] += previous_states[:, :-1] * better_probabilities
        states[:, :, 1:] += previous_states[:, :, :-1] * worse_probabilities
        pass_region = compute_pass_region(case_count, budget, limit, states.shape[1])
        ship_rates += (states * pass_region).sum(axis=(1, 2))
        states *= ~pass_region

        worse_count = rng.integers(case_count // 5 + 1)
        min_better_count = pass_region[:, worse_count].argmax()
        for better_count in (min_better_count, min_better_count - 1):
            if 0 <= better_count <= case_count - worse_count:
                outcome = evaluate_look(better_count, worse_count, case_count, budget, limit)
                assert (outcome == "pass") == pass_region[better_count, worse_count]
    return ship_rates.max()


def draw_differences(discordance, true_difference, study_count):
    """Return `BUDGET` pass/fail differences per study."""
    probabilities = [(discordance - true_difference) / 2, 1 - discordance, (discordance + true_difference) / 2]
    return np.random.default_rng(1).choice(np.array([-1, 0, 1], np.int8), (study_count, BUDGET), p=probabilities)


def run_until_stopped(differences):
    """Return the outcome and the sample size at the first conclusive look, or at the budget."""
    for case_count in range(BATCH_SIZE, BUDGET + 1, BATCH_SIZE):
        better_count = int(np.count_nonzero(differences[:case_count] == 1))
        worse_count = int(np.count_nonzero(differences[:case_count] == -1))
        outcome = evaluate_look(better_count, worse_count, case_count, BUDGET, LIMIT)
        if outcome != "inconclusive":
            break
    return outcome, case_count


def summarize_outcomes(results):
    """Return the pass rate, the fail rate and the mean sample size of (outcome, sample size) pairs."""
    return np.mean([(outcome == "pass", outcome == "fail", case_count) for outcome, case_count in results], axis=0)


def compare_with_peers(discordance, true_difference, peers_python):
    """Return `summarize_outcomes` for evalreport, statgate and evalsig, on the same studies."""
    studies = draw_differences(discordance, true_difference, STUDY_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "differences.npy")
        np.save(path, studies)
        command = [peers_python, Path(__file__).with_name("stopping_peers.py"), path, str(LIMIT), str(BATCH_SIZE)]
        peer_results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    results_by_tool = (map(run_until_stopped, studies), peer_results["statgate"], peer_results["evalsig"])
    return [summarize_outcomes(results) for results in results_by_tool]


def simulate_false_ship_rate(draw, parameters, cluster_count, cluster_size, studies=STUDY_COUNT):
    """Return the false ship rate with twenty looks, for scores from `draw(*parameters, LIMIT, clusters, rng)`."""
    rng = np.random.default_rng(2)
    clusters = np.arange(cluster_count * cluster_size) // cluster_size
    trial = Trial(len(clusters), clusters=clusters if cluster_size > 1 else None)
    look_sizes = np.arange(1, 21) * len(clusters) // 20
    ship_count = 0
    for _ in range(studies):
        baseline, candidate = draw(*parameters, LIMIT, clusters, rng)
        # A look cannot pass unless its estimate is above the limit, so the others are skipped.
        is_above_limit = np.cumsum(candidate - baseline)[look_sizes - 1] > LIMIT * look_sizes
        outcomes = (
            trial.evaluate_rule(LIMIT, baseline, candidate, look_size=size)[0] for size in look_sizes[is_above_limit]
        )
        if "pass" in outcomes:
            ship_count += 1
    return ship_count / studies


def simulate_forecasts(seed, studies=200):
    """Return (predicted pass probability, whether it passed) for each study that continues past `FORECAST_SIZE`."""
    rng = np.random.default_rng(seed)
    forecasts = []
    for true_difference in rng.uniform(-0.08, 0.04, studies):
        probabilities = [(0.12 - true_difference) / 2, 0.88, (0.12 + true_difference) / 2]
        differences = rng.choice([-1, 0, 1], BUDGET, p=probabilities)
        outcome, case_count = run_until_stopped(differences)
        if case_count > FORECAST_SIZE:
            runs = build_paired_scores(differences[:FORECAST_SIZE])
            [rule] = evalreport.decide(*runs, limit=LIMIT, budget=BUDGET).decision.rules
            forecasts.append((rule.progress.chance_to_pass, outcome == "pass"))
    return forecasts


def report_false_ship_rates():
    """Print the false ship rates, and return whether all are within `MAX_FALSE_SHIP_RATE`."""
    cells = list(product((200, 500, BUDGET), (-0.03, -0.1)))
    exact_rates = starmap_in_parallel(compute_exact_false_ship_rate, cells)
    designs = {
        "Graded scores, 1,400 cases": (draw_graded_scores, (0.1, 0), BUDGET, 1),
        "Graded scores with rare collapses, 1,400 cases": (draw_graded_scores, (0.05, 1), BUDGET, 1),
        "Whole-cluster collapses, 400 clusters of 5": (draw_cluster_collapses, (1, 0.1), 400, 5),
    }
    simulated_rates = starmap_in_parallel(simulate_false_ship_rate, list(designs.values()))
    names = [f"Pass/fail, {budget:,} cases, limit {limit}" for budget, limit in cells] + list(designs)
    rows = [[name, f"{rate:.1%}"] for name, rate in zip(names, exact_rates + simulated_rates, strict=True)]
    print_table("False ships under a budget", ["Design", "False ships"], rows)
    if max(exact_rates) > MAX_FALSE_SHIP_RATE:
        return False
    return not is_significantly_above(max(simulated_rates), MAX_FALSE_SHIP_RATE, STUDY_COUNT)


def report_peer_comparison(peers_python):
    """Print each tool's outcomes, and return whether evalreport meets its targets for power and sample size."""
    arguments = [(*candidate, peers_python) for candidate in CANDIDATES.values()]
    results = starmap_in_parallel(compare_with_peers, arguments)
    rows = [
        [name, *(f"{pass_rate:.1%} / {fail_rate:.1%} / {size:,.0f}" for pass_rate, fail_rate, size in summaries)]
        for name, summaries in zip(CANDIDATES, results, strict=True)
    ]
    print_table("Ships / fails / mean cases", ["Candidate", "evalreport", "statgate", "evalsig"], rows)
    *_, equal, regression, improvement = (summaries[0] for summaries in results)
    return equal[0] >= 0.85 and max(regression[2], improvement[2]) <= 350


def report_forecast_calibration():
    forecasts = starmap_in_parallel(simulate_forecasts, [(seed,) for seed in range(4)])
    predicted, passed = np.concatenate(forecasts).T
    bin_indices = np.minimum(predicted * 3, 2).astype(int)
    masks = [bin_indices == index for index in range(3)]
    rows = [[mask.sum(), f"{predicted[mask].mean():.0%}", f"{passed[mask].mean():.0%}"] for mask in masks]
    title = f"The chance to pass, given at {FORECAST_SIZE} cases"
    print_table(title, ["Studies", "Mean chance given", "Passed"], rows)


def main():
    peers_python = sys.argv[1] if len(sys.argv) > 1 else ".venv-peers/bin/python"
    meets_error_target = report_false_ship_rates()
    meets_power_target = report_peer_comparison(peers_python)
    report_forecast_calibration()
    if not meets_error_target:
        raise SystemExit(f"the false ship rate is over {MAX_FALSE_SHIP_RATE:.0%}")
    if not meets_power_target:
        raise SystemExit("power for an equal candidate is under 85%, or a large change takes over 350 cases on average")


if __name__ == "__main__":
    main()
