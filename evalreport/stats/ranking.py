"""Ranks from pairwise differences, which need not be transitive if each pair has its own common cases."""

import numpy as np

from evalreport.stats.types import Bools, Ints


def rank_by_pairwise_wins(is_ahead: Bools) -> Ints:
    """Return each system's rank, starting at 1. `is_ahead[a, b]` is true if system a outscores system b.

    A system ranks above every system that it outscores, unless both lie on a cycle. The systems on a cycle are
    ordered by wins minus losses (Copeland's method). Systems that neither rule separates share a rank.
    """
    is_reachable = _compute_transitive_closure(is_ahead)
    superior_counts = (is_reachable & ~is_reachable.T).sum(axis=0)
    is_cycle_edge = is_ahead & is_reachable.T
    net_losses = is_cycle_edge.sum(axis=0) - is_cycle_edge.sum(axis=1)
    # `net_losses` lies strictly between -n and n for n systems, so it only breaks ties.
    sort_keys = superior_counts * 2 * len(is_ahead) + net_losses
    ranks: Ints = 1 + np.searchsorted(np.sort(sort_keys), sort_keys)
    return ranks


def _compute_transitive_closure(adjacency: Bools) -> Bools:
    while True:
        matrix = adjacency.astype(np.float32)
        extended = adjacency | (matrix @ matrix > 0)
        if np.array_equal(extended, adjacency):
            return adjacency
        adjacency = extended
