"""The cross-validated score of the best of several systems, which is free of selection bias."""

import numpy as np

from evalreport.stats.types import Floats

FOLD_COUNT = 10
SHUFFLE_COUNT = 20


def cross_validate_maximum(totals: Floats, weights: Floats, seed: int) -> float:
    """Return the held-out mean of the system that has the highest mean on the other folds.

    `totals` and `weights` are matrices of independent units by systems: each unit's weighted sum of scores, and its
    positive weight. There must be at least `FOLD_COUNT` units. Tied systems count equally.
    """
    rng = np.random.default_rng(seed)
    unit_count = len(totals)
    fold_starts = np.arange(FOLD_COUNT) * unit_count // FOLD_COUNT
    held_out_total = held_out_weight = 0.0
    for _ in range(SHUFFLE_COUNT):
        order = rng.permutation(unit_count)
        fold_totals, fold_weights = (np.add.reduceat(array[order], fold_starts) for array in (totals, weights))
        training_means = (fold_totals.sum(axis=0) - fold_totals) / (fold_weights.sum(axis=0) - fold_weights)
        is_best = np.isclose(training_means, training_means.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
        proportions = is_best / is_best.sum(axis=1, keepdims=True)
        held_out_total += float((proportions * fold_totals).sum())
        held_out_weight += float((proportions * fold_weights).sum())
    return held_out_total / held_out_weight
