"""Power at the planned sample size, and a leaderboard's family-wise error rate: python -m benchmarks.plan_power

Each `simulate_*_plan` function returns a description, the plan, and the simulated power at the planned size.
"""

from functools import partial

import numpy as np

import evalreport
from benchmarks import stopping
from benchmarks.false_ships import draw_paired_flips
from benchmarks.markdown import print_table
from benchmarks.trial import Trial, build_paired_scores, is_significantly_above, starmap_in_parallel

STUDY_COUNT = 3000
SEQUENTIAL_STUDY_COUNT = 1000
LEADERBOARD_COUNT = 1000
LEADERBOARD_SIZES = (30, 100, 1000)


def simulate_power(trial, limit, draw_systems):
    return np.mean([trial.evaluate_rule(limit, *draw_systems())[0] == "pass" for _ in range(STUDY_COUNT)])


def simulate_rates_plan(limit, gain, discordance):
    plan = evalreport.plan(limit=limit, baseline_rate=0.7, candidate_rate=0.7 + gain, discordance=discordance).plans[0]
    size = plan.size_needed
    rng = np.random.default_rng(1)
    probabilities = [(discordance - gain) / 2, 1 - discordance, (discordance + gain) / 2]
    power = simulate_power(
        Trial(size), limit, lambda: build_paired_scores(rng.choice([-1, 0, 1], size, p=probabilities))
    )
    return f"A gain of {gain}; {discordance:.0%} of cases differ", plan, power


def simulate_graded_scores_plan(limit):
    rng = np.random.default_rng(1)
    differences = rng.normal(0, 0.15, 100)
    plan = evalreport.plan(*build_paired_scores(differences), limit=limit, scale=(0, 1)).plans[0]
    size = plan.size_needed
    power = simulate_power(Trial(size), limit, lambda: build_paired_scores(rng.choice(differences, size)))
    return "A pilot of 100 graded scores", plan, power


def simulate_clusters_plan(limit):
    rng = np.random.default_rng(1)
    clusters = np.arange(200) // 5
    baseline, candidate = draw_paired_flips(0.3, 0.15, 0, clusters[:100], rng)
    # The second half swaps the systems, so the pilot's difference is exactly zero.
    pilot = np.r_[baseline, candidate], np.r_[candidate, baseline]
    runs = [{"id": np.arange(200), "doc": clusters, "score": scores} for scores in pilot]
    plan = evalreport.plan(*runs, limit=limit, cluster="doc").plans[0]
    size = plan.size_needed
    scores_by_cluster = np.reshape(pilot, (2, 40, 5))
    trial = Trial(5 * size, clusters=np.arange(5 * size) // 5)
    power = simulate_power(trial, limit, lambda: scores_by_cluster[:, rng.integers(40, size=size)])
    return "A pilot of 40 clusters", plan, power


def simulate_repeats_plan(limit):
    rng = np.random.default_rng(1)
    pilot = rng.random((2, 60, 10)) < np.repeat([0.5, 1], [12, 48])[:, None]
    runs = [{"id": np.arange(600) // 10, "trial": np.arange(600) % 10, "score": scores.ravel()} for scores in pilot]
    plan = evalreport.plan(*runs, limit=limit, fixed_cases=True).plans[0]
    size = plan.size_needed
    # Each case's true pass rate is its rate in the pilot.
    pass_rates = pilot.mean(axis=2, keepdims=True)
    power = simulate_power(Trial(60, size, fixed_cases=True), limit, lambda: rng.random((2, 60, size)) < pass_rates)
    return "A pilot of 60 fixed cases", plan, power


PLAN_SIMULATIONS = [
    partial(simulate_rates_plan, limit=-0.03, gain=0, discordance=0.02),
    partial(simulate_rates_plan, limit=-0.03, gain=0, discordance=0.1),
    partial(simulate_rates_plan, limit=-0.03, gain=0, discordance=0.3),
    partial(simulate_rates_plan, limit=-0.03, gain=0.02, discordance=0.1),
    partial(simulate_rates_plan, limit=-0.1, gain=0, discordance=0.1),
    partial(simulate_rates_plan, limit=0, gain=0.05, discordance=0.1),
    partial(simulate_graded_scores_plan, limit=-0.03),
    partial(simulate_clusters_plan, limit=-0.05),
    partial(simulate_repeats_plan, limit=-0.03),
]


def run_plan_simulation(simulate):
    """Return the description, the limit, the planned size as text, and the simulated power."""
    description, plan, power = simulate()
    return description, plan.limit, f"{plan.size_needed:,} {plan.unit}s", power


def compare_sequential_plan(gain):
    """Return a table row with the planned and the simulated power and mean size, under a budget."""
    rates = {"baseline_rate": 0.7, "candidate_rate": 0.7 + gain, "discordance": 0.1}
    plan = evalreport.plan(limit=stopping.LIMIT, budget=stopping.BUDGET, **rates).plans[0]
    studies = stopping.draw_differences(0.1, gain, SEQUENTIAL_STUDY_COUNT)
    power, _, mean_size = stopping.summarize_outcomes(map(stopping.run_until_stopped, studies))
    return gain, f"{plan.budget_chance:.0%} / {plan.expected_cases}", f"{power:.0%} / {mean_size:.0f}"


def simulate_familywise_error(case_count):
    """Return the proportion of leaderboards of ten equal systems that have any significant difference."""
    rng = np.random.default_rng(case_count)

    def has_false_positive():
        scores = rng.random((10, case_count)) < rng.beta(4, 2, case_count)
        table = {"id": np.arange(case_count), **dict(zip("abcdefghij", scores, strict=True))}
        return any(row.significant for row in evalreport.compare(table, wide=True).differences)

    return np.mean([has_false_positive() for _ in range(LEADERBOARD_COUNT)])


def main():
    plans = starmap_in_parallel(run_plan_simulation, [(simulate,) for simulate in PLAN_SIMULATIONS])
    rows = [[*cells, f"{power:.1%}"] for *cells, power in plans]
    print_table("Planned sizes", ["Data", "Limit", "Planned", "Studies that pass"], rows)

    rows = starmap_in_parallel(compare_sequential_plan, [(0,), (0.05,)])
    print_table("A budget's chance to pass / mean cases", ["True difference", "Planned", "Found"], rows)

    error_rates = starmap_in_parallel(simulate_familywise_error, [(size,) for size in LEADERBOARD_SIZES])
    rows = [[f"{size:,}", f"{rate:.1%}"] for size, rate in zip(LEADERBOARD_SIZES, error_rates, strict=True)]
    print_table("Ten equal systems", ["Cases", "Leaderboards with any flag"], rows)

    is_power_on_target = all(0.77 <= power <= 0.86 for *_, power in plans)
    if not is_power_on_target or is_significantly_above(max(error_rates), 0.05, LEADERBOARD_COUNT):
        raise SystemExit("power at a planned size is outside 77% to 86%, or the family-wise error rate is over 5%")


if __name__ == "__main__":
    main()
