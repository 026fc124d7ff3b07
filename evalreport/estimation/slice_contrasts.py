"""Tests each declared slice's difference against that of its complement."""

from collections.abc import Sequence

import numpy as np

from evalreport.estimation.paired_changes import PairedChanges
from evalreport.schema.discovery import SliceContrast
from evalreport.schema.findings import Slice
from evalreport.stats.multitest import adjust_holm
from evalreport.stats.slice_search import MIN_UNITS, compute_contrast_p_values, renumber_units
from evalreport.stats.types import Ints


def compute_slice_contrasts(changes: PairedChanges, slices: Sequence[tuple[Slice, Ints]]) -> list[SliceContrast]:
    """Return a row for each slice that has scored items, as its complement does."""
    item_count = len(changes.items)
    if not item_count:
        return []
    index_of_item = np.full(changes.dataset.item_count, -1)
    index_of_item[changes.items] = np.arange(item_count)
    groups = [indices[indices >= 0] for indices in (index_of_item[items] for _, items in slices)]
    sample = changes.select_improvements(np.arange(item_count))
    p_values = compute_contrast_p_values(sample, groups)

    units = renumber_units(sample.clusters, item_count)
    is_worse = sample.values < 0
    worse_count = np.count_nonzero(is_worse)
    for index, group in enumerate(groups):
        if 0 < len(group) < item_count and is_worse[group].all():
            unit_count = len(np.unique(units[group]))
            if unit_count < 2 * MIN_UNITS:
                # So few units rarely reach significance by the z test. This is the hypergeometric probability that
                # all of them get worse, when each draw takes the items of one unit.
                drawn_counts = np.arange(unit_count) * len(group) / unit_count
                probability = np.prod((worse_count - drawn_counts) / (item_count - drawn_counts))
                p_values[index] = min(p_values[index], probability)

    weights = np.ones(item_count) if sample.weights is None else sample.weights
    terms = weights * changes.sample.values
    total, total_weight = terms.sum(), weights.sum()
    return [
        SliceContrast(
            metric=changes.metric.info.name,
            slice=slice_values,
            complement_estimate=float((total - terms[group].sum()) / (total_weight - weights[group].sum())),
            p_adjusted=p_value,
            significant=p_value < 1 - changes.metric.inference_options.level,
        )
        for (slice_values, _), group, p_value in zip(slices, groups, adjust_holm(p_values).tolist(), strict=True)
        if not np.isnan(p_value)
    ]
