"""Determines how many repeats of each case are expected when cases have different numbers of them."""

from collections.abc import Sequence

import numpy as np

from evalreport.stats.types import Bools, Ints


def mask_expected_repeats(
    grids: Sequence[Ints], system_items: Sequence[Ints] | None, item_count: int, min_repeats: int
) -> list[Bools] | None:
    """Return for each grid a mask of the expected responses, or None if every cell is expected.

    A case with equally many repeats in two or more runs, and in every run that has it, is complete. If most cases
    have fewer repeats than the maximum, the design is uneven, and every case is expected to have as many as any run
    gave it. Neither applies if the runs differ on most cases. At least `min_repeats` are always expected.
    """
    max_width = max(grid.shape[1] for grid in grids)
    if max_width == 1:
        return None
    items_by_system = system_items or [np.arange(item_count)] * len(grids)
    counts_by_system = [np.count_nonzero(grid >= 0, axis=1) for grid in grids]
    max_counts = np.zeros(item_count, np.intp)
    min_counts = np.full(item_count, max_width)
    run_counts = np.zeros(item_count, np.intp)
    for items, counts in zip(items_by_system, counts_by_system, strict=True):
        max_counts[items] = np.maximum(max_counts[items], counts)
        min_counts[items] = np.minimum(min_counts[items], counts)
        run_counts[items] += 1

    has_response = max_counts > 0
    is_equal = has_response & (min_counts == max_counts)
    is_short = has_response & (max_counts < max_width)
    half_count = np.count_nonzero(has_response) / 2
    if np.count_nonzero(is_equal) <= half_count:
        return None
    if np.count_nonzero(is_short) <= half_count:
        is_short &= is_equal & (run_counts > 1)
    if not is_short.any():
        return None

    expected_counts = np.where(is_short, np.maximum(max_counts, min_repeats), max_width)
    masks = []
    for grid, items, counts in zip(grids, items_by_system, counts_by_system, strict=True):
        absent_counts = expected_counts[items] - counts
        masks.append((grid >= 0) | (np.cumsum(grid < 0, axis=1) <= absent_counts[:, None]))
    return masks
