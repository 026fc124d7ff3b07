"""Type I error (false ships) of the gate when the true value equals the limit: python -m benchmarks.false_ships

Each `draw_*` function returns a list of scores per system. Its last parameter before `clusters` is the true value.
"""

from functools import partial
from itertools import product
from operator import call

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.trial import (
    MAX_FALSE_SHIP_RATE,
    Trial,
    build_paired_scores,
    is_significantly_above,
    starmap_in_parallel,
)

LIMITS = (-0.03, -0.10)
CLUSTER_COUNTS = (10, 20, 50, 150, 400)
SIZE_DISTRIBUTIONS = ("ten", "lognormal", "weighted", "small")
CORRELATIONS = (0, 0.3, 0.6)
STUDY_COUNT = 500
STUDIES_PER_CLUSTERING = 125
CONFIRMATION_STUDY_COUNT = 6000
CONFIRMATION_CELL_COUNT = 6
TOLERANCE = 1e-9


def generate_clusters(cluster_count, size_distribution, rng):
    """Return each case's cluster, and its weight or None."""
    if size_distribution == "ten":
        sizes = np.full(cluster_count, 10)
    elif size_distribution == "small":
        sizes = rng.choice([1, 1, 1, 2, 5], cluster_count)
    else:
        sizes = np.maximum(1, rng.lognormal(1.6, 1.2, cluster_count).round()).astype(int)
    clusters = np.repeat(np.arange(cluster_count), sizes)
    weights = rng.choice([1.0, 3.0, 5.0], cluster_count)[clusters] if size_distribution == "weighted" else None
    return clusters, weights


def sample_dirichlet_multinomial(outcomes, probabilities, correlation, clusters, rng):
    """Return one of `outcomes` per case, with the intraclass correlation `correlation` within clusters."""
    cluster_weights = np.tile(probabilities, (clusters[-1] + 1, 1))
    if correlation:
        cluster_weights = rng.standard_gamma(cluster_weights * (1 / correlation - 1))
    cumulative_weights = cluster_weights.cumsum(axis=1)[clusters]
    draws = rng.random(len(clusters)) * cumulative_weights[:, -1]
    return np.array(outcomes)[(draws > cumulative_weights.T).sum(axis=0)]


def draw_pass_rates(correlation, rate, clusters, rng):
    """Return one system's pass/fail scores."""
    return [sample_dirichlet_multinomial([1.0, 0.0], [rate, 1 - rate], correlation, clusters, rng)]


def draw_paired_flips(correlation, discordance, true_difference, clusters, rng):
    """Return two systems' pass/fail scores, which differ on a proportion `discordance` of the cases."""
    discordance = max(discordance, -true_difference)
    probabilities = [(discordance + true_difference) / 2, (discordance - true_difference) / 2, 1 - discordance]
    differences = sample_dirichlet_multinomial([1.0, -1.0, 0.0], probabilities, correlation, clusters, rng)
    return build_paired_scores(differences)


def draw_cluster_collapses(step, discordance, true_difference, clusters, rng):
    """Return paired scores in which rare clusters fail on every case, and other cases change by ±`step` or 0."""
    probabilities = [discordance / 2, discordance / 2, 1 - discordance]
    noise = sample_dirichlet_multinomial([step, -step, 0.0], probabilities, 0, clusters, rng)
    is_collapsed = rng.random(clusters[-1] + 1) < -true_difference
    return build_paired_scores(np.where(is_collapsed[clusters], -1.0, noise))


def draw_graded_scores(noise_deviation, drop, true_difference, clusters, rng):
    """Return paired continuous scores in which rare cases decrease by `drop`, or all cases equally if it is 0."""
    noise = rng.normal(0, noise_deviation, len(clusters)).clip(-0.8, 0.8)
    if not drop:
        return build_paired_scores(noise + true_difference)
    is_dropped = rng.random(len(clusters)) < -true_difference / drop
    return build_paired_scores(np.where(is_dropped, -drop, noise))


def compute_rates(trial, limit, studies):
    """Return the proportion of `studies` that pass, and the proportion whose interval contains `limit`."""
    results = []
    for systems in studies:
        outcome, row = trial.evaluate_rule(limit, *systems)
        results.append((outcome == "pass", row.low - TOLERANCE <= limit <= row.high + TOLERANCE))
    return np.mean(results, axis=0)


def simulate_design(draw, cluster_count, size_distribution, parameters, studies, seed):
    """Return the false ship rate and the coverage of `draw(*parameters, clusters, rng)`.

    The last of `parameters` is the true value, and also the limit. If `size_distribution` is None, there are
    `cluster_count` independent cases.
    """
    rng = np.random.default_rng(seed)
    rates = []
    for _ in range(studies // STUDIES_PER_CLUSTERING):
        if size_distribution:
            clusters, weights = generate_clusters(cluster_count, size_distribution, rng)
            trial = Trial(len(clusters), clusters=clusters, weights=weights)
        else:
            clusters = np.arange(cluster_count)
            trial = Trial(cluster_count)
        draws = (draw(*parameters, clusters, rng) for _ in range(STUDIES_PER_CLUSTERING))
        rates.append(compute_rates(trial, parameters[-1], draws))
    return np.mean(rates, axis=0)


def simulate_fixed_cases(case_count, repeat_count, flaky_fraction, affected, limit, studies, seed):
    """Return the false ship rate and the coverage under `fixed_cases`.

    Flaky cases pass with probability 0.5, and the others always. The regression affects "few" or "all" cases.
    """
    rng = np.random.default_rng(seed)
    baseline_rates = np.where(np.arange(case_count) < flaky_fraction * case_count, 0.5, 1)
    affected_count = {"few": np.ceil(-2 * limit * case_count), "all": case_count}[affected]
    is_affected = np.arange(case_count) >= case_count - affected_count
    candidate_rates = baseline_rates + is_affected * limit * case_count / is_affected.sum()
    draws = (
        [rng.random((case_count, repeat_count)) < rates[:, None] for rates in (baseline_rates, candidate_rates)]
        for _ in range(studies)
    )
    return compute_rates(Trial(case_count, repeat_count, fixed_cases=True), limit, draws)


def build_grid(draw, cluster_counts, size_distributions, *parameter_values):
    """Return a function of (studies, seed) for each combination of the values."""
    cells = product(cluster_counts, size_distributions, product(*parameter_values))
    return [partial(simulate_design, draw, *cell) for cell in cells]


GRIDS = {
    "Graded scores": build_grid(
        draw_graded_scores, (30, 60, 130, 200, 400, 1000), [None], (0.02, 0.1, 0.2), (0, 0.5, 1), LIMITS
    ),
    "Clustered rates, `at_least`": build_grid(
        draw_pass_rates, CLUSTER_COUNTS, SIZE_DISTRIBUTIONS, CORRELATIONS, (0.5, 0.8, 0.95)
    ),
    "Paired clustered rates": build_grid(
        draw_paired_flips, CLUSTER_COUNTS, SIZE_DISTRIBUTIONS, CORRELATIONS, (0.03, 0.3), LIMITS
    ),
    "Rare whole-cluster collapses": [
        cell
        for step, discordance in ((1, 0), (1, 0.1), (0.1, 0.8))
        for cell in build_grid(
            draw_cluster_collapses, CLUSTER_COUNTS, SIZE_DISTRIBUTIONS, [step], [discordance], LIMITS
        )
    ],
    "Fixed cases": [
        partial(simulate_fixed_cases, *cell)
        for cell in product((20, 60, 200), (2, 3, 5, 10), (0, 0.1, 0.5), ("few", "all"), LIMITS)
    ],
}


def main():
    rows, failures = [], []
    for name, cells in GRIDS.items():
        calls = [(cell, STUDY_COUNT, seed) for seed, cell in enumerate(cells)]
        ship_rates, coverages = np.transpose(starmap_in_parallel(call, calls))
        # The maximum of noisy rates is biased upwards, so the worst cells are simulated again with new seeds.
        worst_indices = np.argsort(ship_rates)[-CONFIRMATION_CELL_COUNT:]
        calls = [(cells[index], CONFIRMATION_STUDY_COUNT, len(cells) + index) for index in worst_indices]
        worst_rate = max(ship_rate for ship_rate, _ in starmap_in_parallel(call, calls))
        summary = (ship_rates.mean(), worst_rate, coverages.mean(), coverages.min())
        rows.append([name, len(cells), *(f"{rate:.1%}" for rate in summary)])
        if is_significantly_above(worst_rate, MAX_FALSE_SHIP_RATE, CONFIRMATION_STUDY_COUNT):
            failures.append(name)
    print_table("False ships", ["Design", "Cells", "False ships", "Worst cell", "Coverage", "Worst cell"], rows)
    if failures:
        raise SystemExit(f"the false ship rate is over {MAX_FALSE_SHIP_RATE:.0%} for: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
