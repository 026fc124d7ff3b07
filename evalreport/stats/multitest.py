"""Corrections for multiple comparisons."""

import numpy as np

from evalreport.stats.types import Bools, Floats, Ints


def adjust_holm(p_values: Floats) -> Floats:
    """Return Holm's step-down adjusted p-values. A NaN stays NaN, and does not count as a comparison."""
    tested_indices = np.flatnonzero(~np.isnan(p_values))
    order = tested_indices[np.argsort(p_values[tested_indices], kind="stable")]
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * multipliers))
    return adjusted


def compute_rank_ranges(is_better: Bools) -> tuple[Ints, Ints]:
    """Return each system's best and worst plausible rank.

    `is_better[a, b]` is true if system a is significantly better than system b.
    """
    return 1 + is_better.sum(axis=0), len(is_better) - is_better.sum(axis=1)
