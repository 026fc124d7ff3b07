"""Populations with known statistics, for measuring coverage.

A scenario maps seven uniform random numbers per row to both systems' observations. Sharing those numbers within a
cluster makes the rows dependent without changing the population. `harm` is the size of the candidate's regression,
`churn` is the proportion of cases that it answers independently of the baseline, and higher values are better.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy import special, stats

from evalreport.stats.classification import F1_SCORE, PRECISION, KappaFormula, MacroF1Formula
from evalreport.stats.quantile import QuantileFormula
from evalreport.stats.types import Observations

UNIFORMS_PER_ROW = 7
# The index of the uniform number that determines each event.
TRUTH, ANSWER, SECOND_ANSWER, CHANGED, HARMED, ERROR, LABELLED = range(UNIFORMS_PER_ROW)
UNIT_SCALE = (0.0, 1.0)
REPEAT_COUNT = 5
MEAN_CLUSTER_SIZE = 5
# Equal cluster sizes; lognormal sizes with weights; equal sizes with harm that affects entire clusters.
CLUSTERINGS = ("equal", "unequal", "shared_harm")


class Mean:
    scale = UNIT_SCALE

    def estimate(self, observations):
        return float(np.average(observations.values, weights=observations.weights))


class Recall(Mean):
    """The mean prediction over the rows whose true label is positive."""

    def estimate(self, observations):
        return float(observations.values[observations.truth == 1].mean())


@dataclass
class Scenario:
    formula: object
    generate: Callable
    """Maps (uniforms, harm) to the baseline's and the candidate's observations."""
    clustering: str


def make_classifier_generator(prevalences, accuracies, churn, as_scores=False):
    """Return a generator of predicted labels, or with `as_scores` of 0/1 correctness. Harmed cases are wrong."""
    label_count = len(prevalences)
    thresholds = np.cumsum(prevalences)[:-1] / sum(prevalences)
    accuracies = np.broadcast_to(accuracies, label_count)

    def generate(uniforms, harm):
        truth = np.searchsorted(thresholds, uniforms[TRUTH])
        wrong_labels = (truth + 1 + (uniforms[ERROR] * (label_count - 1)).astype(int)) % label_count
        baseline = uniforms[ANSWER] < accuracies[truth]
        candidate = np.where(uniforms[CHANGED] < churn, uniforms[SECOND_ANSWER] < accuracies[truth], baseline)
        candidate &= uniforms[HARMED] >= harm
        if as_scores:
            return [Observations(is_correct.astype(float)) for is_correct in (baseline, candidate)]
        return [
            Observations(np.where(is_correct, truth, wrong_labels).astype(float), truth.astype(float))
            for is_correct in (baseline, candidate)
        ]

    return generate


def make_repeats_generator(statistic, beta_parameters, churn):
    """Return a generator of `statistic(pass count)`, for beta-binomial counts. A harmed case fails every repeat."""
    thresholds = stats.betabinom.cdf(np.arange(REPEAT_COUNT), REPEAT_COUNT, *beta_parameters)
    values = np.array([statistic(pass_count) for pass_count in range(REPEAT_COUNT + 1)])

    def generate(uniforms, harm):
        baseline = np.searchsorted(thresholds, uniforms[ANSWER])
        candidate = np.where(uniforms[CHANGED] < churn, np.searchsorted(thresholds, uniforms[SECOND_ANSWER]), baseline)
        candidate = np.where(uniforms[HARMED] >= harm, candidate, 0)
        return Observations(values[baseline]), Observations(values[candidate])

    return generate


def make_latency_generator(quantile, sigma, noise, has_timeouts, step=0.0):
    """Return a generator of negated lognormal latencies whose `quantile` is 1, rounded to `step`.

    With `has_timeouts`, harm makes rare cases ten times slower. Otherwise it slows every case.
    """

    def generate(uniforms, harm):
        baseline = special.ndtri(uniforms[ANSWER])
        candidate = np.sqrt(1 - noise**2) * baseline + noise * special.ndtri(uniforms[SECOND_ANSWER])
        latencies = np.exp(sigma * (np.array([baseline, candidate]) - special.ndtri(quantile)))
        latencies[1] *= np.where(uniforms[HARMED] < harm, 10, 1) if has_timeouts else 1 + harm
        if step:
            latencies = np.round(latencies / step) * step
        return [Observations(-system_latencies) for system_latencies in latencies]

    return generate


def make_ratings_generator(prevalences, accuracy, churn):
    """Return a generator of ratings whose errors are one step from the truth. Harmed cases get the farthest rating."""
    generate_labels = make_classifier_generator(prevalences, accuracy, churn)
    max_rating = len(prevalences) - 1

    def generate(uniforms, harm):
        baseline, candidate = generate_labels(uniforms, 0)
        truth = baseline.truth
        neighbours = np.clip(truth + np.where(uniforms[ERROR] < 0.5, -1, 1), 0, max_rating)
        ratings = [np.where(system.values == truth, truth, neighbours) for system in (baseline, candidate)]
        ratings[1] = np.where(uniforms[HARMED] < harm, max_rating * (2 * truth < max_rating), ratings[1])
        return [Observations(system_ratings, truth) for system_ratings in ratings]

    return generate


def build_scenarios(formula, *generators):
    """Return a scenario for each of three generators, each with one of the clusterings."""
    return [
        Scenario(formula, generate, clustering) for generate, clustering in zip(generators, CLUSTERINGS, strict=True)
    ]


def build_binary_scenarios(formula, as_scores=False):
    return build_scenarios(
        formula,
        make_classifier_generator([0.9, 0.1], [0.9, 0.8], 0.3, as_scores),
        make_classifier_generator([0.5, 0.5], [0.7, 0.8], 0.1, as_scores),
        make_classifier_generator([0.7, 0.3], [0.98, 0.95], 0, as_scores),
    )


def build_repeats_scenarios(statistic):
    return build_scenarios(
        Mean(),
        make_repeats_generator(statistic, (1, 1), 0.5),
        make_repeats_generator(statistic, (1, 2), 0.1),
        make_repeats_generator(statistic, (4, 0.5), 0),
    )


def build_multiclass_scenarios(formula):
    return build_scenarios(
        formula,
        make_classifier_generator([1] * 20, 0.75, 0.3),
        make_classifier_generator([0.7, 0.2, 0.1], [0.9, 0.7, 0.6], 0.1),
        make_classifier_generator([3, 3, 2, 1, 1], 0.95, 0),
    )


def build_latency_scenarios(quantile):
    return build_scenarios(
        QuantileFormula(1 - quantile, None),
        make_latency_generator(quantile, sigma=1, noise=0.5, has_timeouts=False),
        make_latency_generator(quantile, sigma=0.5, noise=0.2, has_timeouts=False, step=0.1),
        make_latency_generator(quantile, sigma=0.5, noise=0, has_timeouts=True),
    )


SCENARIOS = {
    "Accuracy": build_binary_scenarios(Mean(), as_scores=True),
    "Recall": build_binary_scenarios(Recall()),
    "pass@3": build_repeats_scenarios(lambda passes: 1 - comb(REPEAT_COUNT - passes, 3) / comb(REPEAT_COUNT, 3)),
    "pass^3": build_repeats_scenarios(lambda passes: comb(passes, 3) / comb(REPEAT_COUNT, 3)),
    "Precision": build_binary_scenarios(PRECISION),
    "F1": build_binary_scenarios(F1_SCORE),
    "Macro F1": build_multiclass_scenarios(MacroF1Formula()),
    "Kappa, 2 labels": build_binary_scenarios(KappaFormula()),
    "Kappa, 3 to 20": build_multiclass_scenarios(KappaFormula()),
    "Median": build_latency_scenarios(0.5),
    "p95": build_latency_scenarios(0.95),
    "Weighted kappa": build_scenarios(
        KappaFormula((1, 2, 3, 4, 5)),
        make_ratings_generator([1] * 5, 0.5, 0.3),
        make_ratings_generator([1, 1, 2, 6, 10], 0.7, 0.1),
        make_ratings_generator([1, 2, 4, 2, 1], 0.9, 0),
    ),
}


def draw_sample(scenario, harm, row_count, clustered, rng):
    """Return the baseline's and the candidate's observations for one simulated study."""
    uniforms = rng.random((UNIFORMS_PER_ROW, row_count))
    if not clustered:
        return scenario.generate(uniforms, harm)
    cluster_count = row_count // MEAN_CLUSTER_SIZE
    units = np.arange(row_count) // MEAN_CLUSTER_SIZE
    weights = None
    if scenario.clustering == "unequal":
        sizes = rng.lognormal(0, 1, cluster_count)
        extra_units = rng.choice(cluster_count, row_count - cluster_count, p=sizes / sizes.sum())
        units = np.concatenate([np.arange(cluster_count), extra_units])
        weights = rng.choice([1.0, 3.0, 5.0], cluster_count)[units]
    # Two rows of one cluster share a uniform number with probability 0.3.
    sharing_probabilities = np.full((UNIFORMS_PER_ROW, 1), np.sqrt(0.3))
    sharing_probabilities[LABELLED] = 0
    if scenario.clustering == "shared_harm":
        sharing_probabilities[HARMED] = 1
    is_shared = rng.random((UNIFORMS_PER_ROW, row_count)) < sharing_probabilities
    uniforms = np.where(is_shared, rng.random((UNIFORMS_PER_ROW, cluster_count))[:, units], uniforms)
    return [observations._replace(weights=weights, units=units) for observations in scenario.generate(uniforms, harm)]


def calibrate_harm(scenario, target_difference, uniforms):
    """Return the harm that gives `target_difference`, the baseline's true value, and the actual true difference."""

    def compute_true_values(harm):
        return [scenario.formula.estimate(observations) for observations in scenario.generate(uniforms, harm)]

    if not target_difference:
        return 0.0, compute_true_values(0.0)[0], 0.0
    low, high = 0.0, 0.5
    while high - low > 1e-4:
        midpoint = (low + high) / 2
        baseline, candidate = compute_true_values(midpoint)
        if candidate - baseline > target_difference + 1e-9:
            low = midpoint
        else:
            high = midpoint
    baseline, candidate = compute_true_values(high)
    return high, baseline, candidate - baseline
