"""Heuristics for the scale of a metric's values, and for runs that use different units."""

from collections.abc import Iterable, Sequence

import numpy as np

from evalreport.metrics.missing_values import is_pass_fail
from evalreport.stats.types import Floats
from evalreport.utils.column_names import is_unbounded_quantity_column

_MAX_SAMPLE_SIZE = 5000
# Seconds and milliseconds differ by 1,000.
_MAX_QUANTITY_RATIO = 500


def is_proportion(column_name: str, values: Floats) -> bool:
    """Return whether the values are certainly on the scale 0 to 1."""
    if is_pass_fail(values):
        return True
    is_in_unit_interval = np.nanmin(values) >= 0 and 0.5 <= np.nanmax(values) <= 1
    return bool(is_in_unit_interval) and not is_unbounded_quantity_column(column_name)


def compute_typical_magnitude(responses: Floats) -> float:
    """Return the median of the nonzero absolute values in a systematic sample, or NaN if there is none."""
    step = responses.size // _MAX_SAMPLE_SIZE + 1
    magnitudes = np.abs(responses.ravel()[::step])
    magnitudes = np.sort(magnitudes[magnitudes > 0])
    return float(magnitudes[len(magnitudes) // 2]) if len(magnitudes) else np.nan


def compute_value_range(grids: Iterable[Floats]) -> tuple[float, float]:
    """Return the lowest and the highest value in `grids`, ignoring NaN. Both are 0 if there is no value."""
    values = np.concatenate([grid[~np.isnan(grid)] for grid in grids])
    return (float(values.min()), float(values.max())) if len(values) else (0, 0)


def get_unit_change_factor(column_name: str) -> float:
    """Return the ratio above which a change may be one of units: dollars to cents, or a 5-point rating to percent."""
    return 50 if is_unbounded_quantity_column(column_name) else 15


def has_scale_mismatch(column_name: str, runs: Sequence[Floats], max_fraction_above_one: float = 0.75) -> bool:
    """Return whether the runs seem to use different units: proportions and percentages, or seconds and milliseconds.

    If one run holds proportions, up to `max_fraction_above_one` of another's nonzero values may exceed 1.
    """
    magnitudes = [magnitude for magnitude in map(compute_typical_magnitude, runs) if magnitude > 0]
    if is_unbounded_quantity_column(column_name):
        # Among more than two systems, costs can really differ by this much.
        return len(runs) == len(magnitudes) == 2 and max(magnitudes) > _MAX_QUANTITY_RATIO * min(magnitudes)

    if any(map(_is_in_unit_interval, runs)):
        for run in runs:
            nonzero_count = np.count_nonzero(np.abs(run) > 0)
            if np.count_nonzero(run > 1) > max(2, max_fraction_above_one * nonzero_count):
                return True
    return len(magnitudes) > 1 and max(magnitudes) > max(1, get_unit_change_factor(column_name) * min(magnitudes))


def _is_in_unit_interval(values: Floats) -> bool:
    """Return whether all values are between 0 and 1, and at least one is positive."""
    return bool(values.size and 0 < np.fmax.reduce(values, axis=None) <= 1 and not (values < 0).any())
