"""Precision, F1, macro F1 and Cohen's kappa.

Each is computed from a confusion matrix, whose rows are the true labels and whose columns are the predicted labels.
"""

from dataclasses import dataclass
from math import nan
from typing import NamedTuple, override

import numpy as np

from evalreport.schema.messages import Caveat, Message
from evalreport.stats.distributions import critical_value
from evalreport.stats.influence import Fit, InfluenceBounds, drop_zero_weights, require_truth
from evalreport.stats.score_interval import compute_lower_limit
from evalreport.stats.types import RESAMPLES, Bools, Floats, Ints, Observations

# With more labels, sampling every cell is too slow, and kappa uses the score interval instead.
_MAX_MONTE_CARLO_LABELS = 8
# Early looks of a sequential design use levels beyond the most extreme Monte Carlo draw.
_MAX_MONTE_CARLO_LEVEL = 0.9999


class ConfusionMatrix(NamedTuple):
    counts: Floats
    """The total weight in each cell."""
    labels: Floats
    cell_indices: Ints
    """Each observation's index in the flattened matrix."""

    @property
    def proportions(self) -> Floats:
        return self.counts / float(self.counts.sum())

    def compute_influence(self, gradient: Floats) -> tuple[Floats, InfluenceBounds]:
        """Return the observations' influence values and their bounds, from the gradient in the cell proportions."""
        cell_influence = gradient - (gradient * self.proportions).sum()
        bounds = InfluenceBounds(cell_influence.min(axis=1), cell_influence.max(axis=1), self.labels)
        return cell_influence.ravel()[self.cell_indices], bounds


def build_confusion_matrix(observations: Observations, binary: bool = False) -> ConfusionMatrix:
    """Return the matrix of the labels that occur, with at least two labels so that an error is always possible."""
    observations = drop_zero_weights(observations)
    truth = require_truth(observations).astype(np.intp)
    predictions = observations.values.astype(np.intp)
    is_present = np.zeros(max(truth.max(initial=1), predictions.max(initial=1)) + 1, dtype=bool)
    is_present[truth] = True
    is_present[predictions] = True
    if binary:
        is_present[:2] = True
    elif is_present.sum() < 2:
        is_present[is_present.argmin()] = True
    label_indices = np.cumsum(is_present) - 1
    label_count = int(is_present.sum())
    cell_indices = label_indices[truth] * label_count + label_indices[predictions]
    counts = np.bincount(cell_indices, observations.weights, label_count * label_count).astype(float)
    labels = np.flatnonzero(is_present).astype(float)
    return ConfusionMatrix(counts.reshape(label_count, label_count), labels, cell_indices)


@dataclass(frozen=True)
class TruePositiveRatio:
    """The statistic w * TP / (w * TP + errors), where w is `true_positive_weight`.

    `denominator_mask` selects the cells of the binary confusion matrix that the denominator counts.
    """

    denominator_mask: tuple[tuple[bool, bool], tuple[bool, bool]]
    true_positive_weight: int
    undefined_caveat: Message
    continuity_correction: float = 0
    """The number of counted cases by which the safe bound of a difference is widened."""
    scale = (0.0, 1.0)

    def estimate(self, observations: Observations) -> float:
        counts = build_confusion_matrix(observations, binary=True).counts * self.denominator_mask
        (_, false_positives), (false_negatives, true_positives) = counts
        numerator = true_positives * self.true_positive_weight
        denominator = numerator + false_positives + false_negatives
        return float(numerator / denominator) if denominator else nan

    def fit(self, observations: Observations, estimate: float) -> Fit:
        fit = _WilsonFit(observations, estimate, np.array(self.denominator_mask), self.true_positive_weight)
        fit.continuity_correction = self.continuity_correction / fit.trial_count
        return fit


# The two systems' precisions have different denominators, which skews their difference.
PRECISION = TruePositiveRatio(((False, True), (False, True)), 1, Caveat.NO_POSITIVE_ANSWER(), continuity_correction=0.5)
F1_SCORE = TruePositiveRatio(((False, True), (True, True)), 2, Caveat.NO_POSITIVE())


class _WilsonFit(Fit):
    """Wilson's interval for the proportion J of true positives in the denominator, mapped through wJ / (wJ + 1 - J)."""

    def __init__(
        self, observations: Observations, estimate: float, denominator_mask: Bools, true_positive_weight: int
    ) -> None:
        matrix = build_confusion_matrix(observations, binary=True)
        numerator_weights = np.array([[0, 0], [0, true_positive_weight]])
        denominator_weights = np.maximum(denominator_mask, numerator_weights)
        denominator = (denominator_weights * matrix.proportions).sum()
        gradient = (numerator_weights - estimate * denominator_weights) / denominator
        influence, bounds = matrix.compute_influence(gradient)
        super().__init__(estimate, observations, influence, bounds, denominator_mask.ravel()[matrix.cell_indices])
        self.true_positive_weight = true_positive_weight
        self.proportion = float(matrix.counts[1, 1] / matrix.counts[denominator_mask].sum())
        self.trial_count = self.linearized.effective_size * float(matrix.proportions[denominator_mask].sum())

    @override
    def compute_half_width(self, direction: int, critical: float) -> float:
        # An upper limit is the lower limit of the negated outcomes.
        sign = -direction
        outcomes = np.array([0.0, sign])
        probabilities = np.array([1 - self.proportion, self.proportion])
        pseudo_weight = critical**2 / self.trial_count
        limit = sign * compute_lower_limit(
            outcomes, probabilities, sign * self.proportion, float(outcomes.min()), pseudo_weight
        )
        weight = self.true_positive_weight
        return abs(weight * limit / (1 + (weight - 1) * limit) - self.estimate)


class MacroF1Formula:
    """The mean F1 over the true labels, with a bias-adjusted score interval on its influence values."""

    scale = (0.0, 1.0)
    undefined_caveat = Caveat.NO_CASES()

    def select_classes(self, counts: Floats) -> Bools:
        """Return a mask of the labels to average over. A label that is only predicted is an error, not a class."""
        return counts.sum(axis=1) > 0

    def estimate(self, observations: Observations) -> float:
        counts = build_confusion_matrix(observations).counts
        marginal_sums = counts.sum(axis=0) + counts.sum(axis=1)
        is_present = self.select_classes(counts)
        if not is_present.any():
            return nan
        f1_scores = 2 * counts.diagonal()[is_present] / marginal_sums[is_present]
        # Sorted, so that the rounding error does not depend on how the labels are numbered.
        return float(np.sort(f1_scores).mean())

    def fit(self, observations: Observations, estimate: float) -> Fit:
        matrix = build_confusion_matrix(observations)
        proportions = matrix.proportions
        true_positives = proportions.diagonal()
        marginal_sums = proportions.sum(axis=0) + proportions.sum(axis=1)
        is_class = self.select_classes(proportions)
        class_count = np.count_nonzero(is_class)
        # An infinite denominator removes the terms of a label that is not a class.
        marginal_sums = np.where(is_class, marginal_sums, np.inf)
        marginal_slopes = 2 * true_positives / marginal_sums**2
        gradient = (np.diag(2 / marginal_sums) - marginal_slopes[:, None] - marginal_slopes) / class_count
        fit = Fit(estimate, observations, *matrix.compute_influence(gradient))

        # F1 is concave in the Jaccard index, so each class's F1 is biased low, and averaging does not cancel that.
        unions = marginal_sums - true_positives
        jaccard = true_positives / unions
        class_degrees = np.maximum(unions * fit.linearized.effective_size - 1, 1)
        class_biases = 2 * jaccard * (1 - jaccard) / (1 + jaccard) ** 3 / class_degrees
        fit.bias = -float(class_biases.sum()) / int(class_count)
        return fit


@dataclass(frozen=True)
class KappaFormula:
    """Cohen's kappa, with a percentile interval from the Dirichlet posterior of the confusion matrix."""

    ratings: tuple[float, ...] | None = None
    """The number that each label code stands for. If given, a disagreement weighs its squared distance."""
    scale = (-1.0, 1.0)
    undefined_caveat = Caveat.ONE_LABEL()

    def estimate(self, observations: Observations) -> float:
        counts, labels, _ = build_confusion_matrix(observations)
        label_count = np.count_nonzero(counts.sum(axis=0) + counts.sum(axis=1))
        return float(_compute_kappa(counts, self.build_disagreement_weights(labels))) if label_count > 1 else nan

    def build_disagreement_weights(self, labels: Floats) -> Floats:
        """Return the weight of each cell of the confusion matrix of the codes `labels`."""
        if self.ratings is None:
            return 1 - np.eye(len(labels))
        ratings = np.array(self.ratings)[labels.astype(np.intp)]
        squared_distances: Floats = np.square(ratings[:, None] - ratings)
        return squared_distances

    def fit(self, observations: Observations, estimate: float) -> Fit:
        return _DirichletKappaFit(observations, estimate, self)


class _DirichletKappaFit(Fit):
    def __init__(self, observations: Observations, estimate: float, formula: KappaFormula) -> None:
        matrix = build_confusion_matrix(observations)
        self.is_ordinal = formula.ratings is not None
        self.proportions = matrix.proportions
        true_marginals = self.proportions.sum(axis=1)
        predicted_marginals = self.proportions.sum(axis=0)
        self.disagreement_weights = weights = formula.build_disagreement_weights(matrix.labels)
        expected_disagreement = true_marginals @ weights @ predicted_marginals
        expected_gradient = (weights @ predicted_marginals)[:, None] + weights @ true_marginals
        gradient = ((1 - estimate) * expected_gradient - weights) / expected_disagreement
        super().__init__(estimate, observations, *matrix.compute_influence(gradient))

    @override
    def compute_limits(self, level: float, seed: int) -> tuple[float, float]:
        # With quadratic weights, the prior's mass on distant cells would pull the upper limit too low.
        if self.is_ordinal or len(self.proportions) > _MAX_MONTE_CARLO_LABELS or level > _MAX_MONTE_CARLO_LEVEL:
            return super().compute_limits(level, seed)
        # Few clusters reduce the counts instead of raising the level, which would lie beyond the draws.
        size = self.linearized.effective_size * (critical_value(level) / critical_value(level, self.degrees)) ** 2
        counts = _sort_labels_canonically(np.round(self.proportions * size, 9))
        # Kappa is invariant to scaling the matrix, so gamma draws serve as unnormalized Dirichlet draws.
        concentrations = (counts + 1 / counts.size)[..., None]
        matrices = np.random.default_rng(seed).standard_gamma(concentrations, (*counts.shape, RESAMPLES))
        kappas = _compute_kappa(np.maximum(matrices, 1e-100), self.disagreement_weights)
        low, high = np.quantile(kappas, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)


def _compute_kappa(matrices: Floats, weights: Floats) -> Floats:
    """Return Cohen's kappa of the confusion matrices in the first two axes, given each cell's disagreement weight.

    Summing disagreements instead of agreements avoids cancellation when one label dominates.
    """
    true_totals, predicted_totals = matrices.sum(axis=1), matrices.sum(axis=0)
    expected_disagreement = (true_totals * (weights @ predicted_totals)).sum(axis=0) / true_totals.sum(axis=0)
    kappas: Floats = 1 - np.tensordot(weights, matrices) / expected_disagreement
    return kappas


def _sort_labels_canonically(counts: Floats) -> Floats:
    """Return the matrix with its labels ordered by their counts alone, so that relabelling gives the same draws."""
    # cell_pairs[a][b] is (counts[a, b], counts[b, a]).
    cell_pairs = [
        list(zip(row, column, strict=True)) for row, column in zip(counts.tolist(), counts.T.tolist(), strict=True)
    ]
    # A label's signature does not depend on the numbering. The refined one adds the signatures of the other labels.
    signatures = [(pairs[label], sorted(pairs)) for label, pairs in enumerate(cell_pairs)]
    refined_signatures = [
        (signatures[label], sorted(zip(pairs, signatures, strict=True))) for label, pairs in enumerate(cell_pairs)
    ]
    order: list[int] = []
    remaining = list(range(len(counts)))
    while remaining:
        next_label = max(
            remaining, key=lambda label: ([cell_pairs[label][other] for other in order], refined_signatures[label])
        )
        remaining.remove(next_label)
        order.append(next_label)
    return counts[np.ix_(order, order)]
