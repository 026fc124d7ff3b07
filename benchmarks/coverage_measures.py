"""Coverage and type I error (false ships) of each statistic's interval: python -m benchmarks.coverage_measures"""

from itertools import product

import numpy as np
from scipy.stats import qmc

from benchmarks.markdown import format_percentages, print_table
from benchmarks.measure_scenarios import (
    SCENARIOS,
    UNIFORMS_PER_ROW,
    UNIT_SCALE,
    Mean,
    Recall,
    calibrate_harm,
    draw_sample,
)
from benchmarks.trial import starmap_in_parallel
from evalreport.stats.means import compute_mean_interval, compute_safe_interval
from evalreport.stats.nonlinear import compute_difference_interval, compute_statistic_interval
from evalreport.stats.types import SEED, Sample, select_rows

SIZES = (30, 100, 1000)
LIMITS = (-0.03, -0.10)
STUDY_COUNT = 300
CONFIRMATION_STUDY_COUNT = 3000
PRECISION_STUDY_COUNT = 4000
MIN_COVERAGE = 0.93
MAX_FALSE_SHIP_RATE = 0.035
# Allows for rounding error in the true values.
TOLERANCE = 1e-9


def compute_interval(formula, systems, conservative=False):
    """Return the interval for one system, or for the difference of two."""
    paired = len(systems) > 1
    if not isinstance(formula, Mean):
        compute = compute_difference_interval if paired else compute_statistic_interval
        return compute(formula, *systems, conservative=conservative)
    if isinstance(formula, Recall):
        systems = [select_rows(observations, observations.truth == 1) for observations in systems]
    baseline = systems[0]
    values = systems[1].values - baseline.values if paired else baseline.values
    compute = compute_safe_interval if conservative else compute_mean_interval
    return compute(Sample(values, baseline.weights, baseline.units), UNIT_SCALE, paired=paired)


def contains(interval, true_value):
    return interval.low - TOLERANCE <= true_value <= interval.high + TOLERANCE


def simulate_cell(scenario, harm, true_baseline, true_difference, size, clustered, study_count, rng):
    """Return the coverage for one system, the paired coverage, and the false ship rate at a limit of the truth."""
    limit = true_difference + TOLERANCE
    results = []
    for _ in range(study_count):
        systems = draw_sample(scenario, harm, size, clustered, rng)
        single = compute_interval(scenario.formula, systems[:1])
        paired = compute_interval(scenario.formula, systems)
        if np.isnan(paired.estimate):
            continue
        ships = paired.low > limit and compute_interval(scenario.formula, systems, conservative=True).low > limit
        false_ship = ships if true_difference else np.nan
        results.append([contains(single, true_baseline), contains(paired, true_difference), false_ship])
    return np.mean(results, axis=0)


def draw_population_uniforms():
    """Return quasi-random uniform numbers for enough rows to stand for the population."""
    return qmc.Sobol(UNIFORMS_PER_ROW, seed=SEED).random_base2(18).T.clip(1e-12).copy()


def simulate_statistic(name):
    """Return, without and with clusters: single and paired coverage by size, and the mean and worst false ship rate.

    The worst cell is simulated again on new draws, because the maximum of noisy rates is biased upwards.
    """
    uniforms = draw_population_uniforms()
    populations = [
        (scenario, *calibrate_harm(scenario, difference, uniforms))
        for scenario, difference in product(SCENARIOS[name], (0, *LIMITS))
    ]
    rng = np.random.default_rng(SEED)
    results = []
    for clustered in (False, True):
        cells = [(*population, size, clustered) for size, population in product(SIZES, populations)]
        rates = np.array([simulate_cell(*cell, STUDY_COUNT, rng) for cell in cells])
        single_coverage, paired_coverage = rates[:, :2].reshape(len(SIZES), -1, 2).mean(axis=1).T
        false_ship_rates = rates[:, 2]
        *_, worst_rate = simulate_cell(*cells[np.nanargmax(false_ship_rates)], CONFIRMATION_STUDY_COUNT, rng)
        results.append([single_coverage, paired_coverage, (np.nanmean(false_ship_rates), worst_rate)])
    return results


def simulate_skewed_precision(size, study_count):
    """Return the false ship rate of precision at a prevalence of 0.1 and a limit of -0.10, its most skewed cell."""
    scenario = SCENARIOS["Precision"][0]
    population = calibrate_harm(scenario, LIMITS[-1], draw_population_uniforms())
    *_, false_ship_rate = simulate_cell(scenario, *population, size, False, study_count, np.random.default_rng(5))
    return false_ship_rate


def main():
    arguments = [(name,) for name in SCENARIOS]
    results = dict(zip(SCENARIOS, starmap_in_parallel(simulate_statistic, arguments), strict=True))
    for index, title in enumerate(("Independent cases", "Clusters")):
        rows = [[name, *map(format_percentages, designs[index])] for name, designs in results.items()]
        print_table(title, ["Measure", "Coverage alone", "Coverage paired", "False ships"], rows)
    precision_rates = starmap_in_parallel(
        simulate_skewed_precision, [(size, PRECISION_STUDY_COUNT) for size in SIZES[1:]]
    )
    print(f"\nFalse ships of precision's most skewed cell at 100 / 1,000 cases: {format_percentages(precision_rates)}")
    if max(precision_rates) > MAX_FALSE_SHIP_RATE:
        raise SystemExit(f"the false ship rate of precision is over {MAX_FALSE_SHIP_RATE:.1%}")
    failures = [name for name, designs in results.items() if np.min([design[:2] for design in designs]) < MIN_COVERAGE]
    if failures:
        raise SystemExit(f"coverage is under {MIN_COVERAGE:.0%} at some size for: {'; '.join(failures)}")
    failures = [
        name for name, designs in results.items() if max(design[2][1] for design in designs) > MAX_FALSE_SHIP_RATE
    ]
    if failures:
        raise SystemExit(f"the worst false ship rate is over {MAX_FALSE_SHIP_RATE:.1%} for: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
