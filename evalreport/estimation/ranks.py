"""The ranks of a leaderboard."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from evalreport.estimation.estimand import Estimand
from evalreport.metrics.statistic import Statistic
from evalreport.schema.findings import Difference, Score
from evalreport.stats.ranking import rank_by_pairwise_wins
from evalreport.stats.types import Floats, Ints


def rank_systems(
    metric: Statistic, items: Ints, scores: Sequence[Score], differences: Sequence[Difference]
) -> dict[str, int]:
    """Return the rank of each system that has an estimate, from its pairwise comparisons on common cases.

    `scores` has the overall row of every system, in the dataset's order, and `differences` the overall rows of the
    pairs that have been compared.
    """
    pair_scores = _estimate_pair_scores(metric, items, scores, differences)
    is_ranked = np.array([row.estimate is not None for row in scores])
    pair_scores = pair_scores[np.ix_(is_ranked, is_ranked)]
    if metric.info.better == "lower":
        pair_scores = -pair_scores
    ranks = rank_by_pairwise_wins(pair_scores > pair_scores.T + 1e-12 * np.abs(pair_scores))
    return dict(zip((row.system for row in scores if row.estimate is not None), ranks.tolist(), strict=True))


def _estimate_pair_scores(
    metric: Statistic, items: Ints, scores: Sequence[Score], differences: Sequence[Difference]
) -> Floats:
    """Return the matrix whose element [a, b] is the score of a on the cases that b also scored, or NaN if none."""
    estimates = np.array([row.estimate for row in scores], float)
    pair_scores = np.repeat(estimates[:, None], len(scores), axis=1)
    if not any(row.missing or row.n != scores[0].n for row in scores):
        return pair_scores

    row_by_pair = {(row.baseline, row.candidate): row for row in differences}
    for first, second in combinations(range(len(scores)), 2):
        is_reversed = (scores[second].system, scores[first].system) in row_by_pair
        pair = (second, first) if is_reversed else (first, second)
        if row := row_by_pair.get((scores[pair[0]].system, scores[pair[1]].system)):
            common_scores = row.alone
        elif scores[first].missing or scores[second].missing:
            estimand = Estimand(metric, pair, items, {})
            common_scores = estimand.estimate_each_system(estimand.get_scored_items())
        else:
            continue
        if common_scores:
            pair_scores[pair], pair_scores[pair[::-1]] = np.array(common_scores, float)
    return pair_scores
