"""Type I error (false ships) and power of rules on a lognormal cost: python -m benchmarks.skewed_costs"""

from functools import partial
from itertools import product
from operator import call
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import format_percentages, print_table
from benchmarks.trial import Trial, starmap_in_parallel

MAX_FALSE_SHIP_RATE = 0.035
SIZES = (50, 200, 1000)
BUDGETS = (200, 1000)
STUDY_COUNT = 2000
BUDGET_STUDY_COUNT = 1000
LOOK_COUNT = 10
# The smallest sample that the default `min_grade` lets pass.
FIRST_LOOK_SIZE = 20
# The baseline's mean is 1, so a candidate with this mean is exactly on each of the limits.
LIMIT_MEAN = 1.1
LIMITS = {"difference_at_most": LIMIT_MEAN - 1, "ratio_at_most": LIMIT_MEAN, "at_most": LIMIT_MEAN}
DIFFERENCE = ("difference_at_most",)
FIXED_KINDS = ("difference_at_most", "at_most")


class Population(NamedTuple):
    """The standard deviations of the two systems' log costs, and their correlation."""

    baseline_sigma: float
    candidate_sigma: float
    correlation: float

    def draw_costs(self, shape, candidate_mean, rng):
        """Return the baseline's costs, whose true mean is 1, and the candidate's."""
        baseline, noise = rng.standard_normal((2, *shape))
        candidate = self.correlation * baseline + np.sqrt(1 - self.correlation**2) * noise
        return (
            np.exp(self.baseline_sigma * baseline - self.baseline_sigma**2 / 2),
            np.exp(self.candidate_sigma * candidate - self.candidate_sigma**2 / 2) * candidate_mean,
        )

    def __str__(self):
        return f"{self.baseline_sigma} to {self.candidate_sigma}; {self.correlation}"


POPULATIONS = (
    Population(0.3, 0.3, 0.5),
    Population(0.3, 1.0, 0.5),
    Population(0.5, 1.5, 0.5),
    Population(1.3, 1.5, 0.98),
)


def simulate_pass_rates(population, kind, size, study_count, seed, design="single", candidate_mean=LIMIT_MEAN):
    """Return the proportion of studies that pass, and the proportion that would pass without the safe bound.

    `design` is "single" for one look at `size` cases, "budget" for `LOOK_COUNT` looks up to `size` cases, "clusters"
    for `size` clusters of one to five cases with the same cost, or "fixed" for two repeats of `size` fixed cases.
    """
    rng = np.random.default_rng(seed)
    clusters = np.repeat(np.arange(size), rng.integers(1, 6, size) if design == "clusters" else 1)
    repeat_count = 2 if design == "fixed" else 1
    trial = Trial(
        len(clusters),
        repeat_count,
        clusters=clusters if design == "clusters" else None,
        scale="unbounded",
        fixed_cases=design == "fixed",
    )
    look_sizes = [None]
    if design == "budget":
        look_sizes = np.geomspace(FIRST_LOOK_SIZE, size, LOOK_COUNT).round().astype(int).tolist()

    passes = np.zeros((study_count, 2), bool)
    for study in range(study_count):
        systems = [costs[clusters] for costs in population.draw_costs((size, repeat_count), candidate_mean, rng)]
        if kind == "at_most":
            systems = systems[1:]
        for look_size in look_sizes:
            evaluation = trial.build_evaluation(kind, LIMITS[kind], systems, look_size)
            # A fail does not stop the study, which can only overstate the pass rate.
            if evaluation.outcome_without_safe_bound == "pass":
                passes[study] = evaluation.outcome == "pass", True
            if passes[study, 0]:
                break
    return passes.mean(axis=0)


def simulate_table(title, populations, kinds, sizes, study_count, **options):
    """Print the pass rates by population and rule, and return the highest one."""
    cells = list(product(populations, kinds, sizes))
    simulate = partial(simulate_pass_rates, **options)
    calls = [(simulate, *cell, study_count, seed) for seed, cell in enumerate(cells)]
    rates = np.reshape(starmap_in_parallel(call, calls), (-1, len(sizes), 2))
    rows = [
        [population, f"`{kind}`", format_percentages(row_rates[:, 0]), format_percentages(row_rates[:, 1])]
        for (population, kind), row_rates in zip(product(populations, kinds), rates, strict=True)
    ]
    title = f"{title}: {' / '.join(map(str, sizes))}, {study_count} studies"
    print_table(title, ["Sigma; correlation", "Rule", "Passes", "Without the safe bound"], rows)
    return rates[..., 0].max()


def main():
    most_skewed = POPULATIONS[-2:]
    worst_rate = max(
        simulate_table("False ships, by cases", POPULATIONS, LIMITS, SIZES, STUDY_COUNT),
        simulate_table("False ships, by budget", most_skewed, LIMITS, BUDGETS, BUDGET_STUDY_COUNT, design="budget"),
        simulate_table("False ships, by clusters", most_skewed, DIFFERENCE, (50, 200), STUDY_COUNT, design="clusters"),
        simulate_table("False ships, by fixed cases", most_skewed, FIXED_KINDS, (20, 200), STUDY_COUNT, design="fixed"),
    )
    equal_populations = (Population(0.3, 0.3, 0.5), Population(1.0, 1.0, 0.9))
    simulate_table("Equal costs, by cases", equal_populations, DIFFERENCE, SIZES, STUDY_COUNT, candidate_mean=1)
    if worst_rate > MAX_FALSE_SHIP_RATE:
        raise SystemExit(f"the false ship rate reaches {worst_rate:.1%}, which is over {MAX_FALSE_SHIP_RATE:.1%}")


if __name__ == "__main__":
    main()
