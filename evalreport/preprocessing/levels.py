"""Interprets the distinct values of a column as numbers or as lists of tags, and bins numbers."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from math import floor, log10

import numpy as np

from evalreport.stats.types import Floats, Ints
from evalreport.utils.names import to_cell_text

BIN_COUNT = 5
# A data frame writes a list of strings as ['a', 'b'], and an array as ['a' 'b'].
_QUOTED_TEXT = r"""'[^'\\]*'|"[^"\\]*\""""
_PYTHON_LIST_PATTERN = re.compile(rf"\[(?:(?:{_QUOTED_TEXT}),?\s*)+\]")


def parse_tags(level: str) -> list[str] | None:
    """Return the elements of `level` if it is a JSON or Python list of scalars, else None."""
    if not (level.startswith("[") and level.endswith("]")):
        return None
    if _PYTHON_LIST_PATTERN.fullmatch(level):
        return [quoted[1:-1] for quoted in re.findall(_QUOTED_TEXT, level) if quoted[1:-1]]
    try:
        elements = json.loads(level)
    except ValueError, RecursionError:
        return None
    if any(isinstance(element, list | dict) for element in elements):
        return None
    return list(filter(None, map(to_cell_text, elements)))


def split_tags(levels: Sequence[str]) -> list[list[str]] | None:
    """Return the tags of each level, or None unless every level that is not empty is a list and one exists."""
    tag_lists = []
    for level in levels:
        tags = parse_tags(level) if level else []
        if tags is None:
            return None
        tag_lists.append(tags)
    return tag_lists if any(levels) else None


def parse_numbers(levels: Sequence[str]) -> Floats | None:
    """Return `levels` as numbers, with NaN for an empty one, or None if any is other text or all are empty."""
    try:
        numbers = np.array([float(level or "nan") for level in levels])
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).any() else None


def choose_thresholds(numbers: Floats, max_count: int) -> Floats:
    """Return up to `max_count` ascending thresholds near equally spaced quantiles of the finite `numbers`.

    Each is rounded as far as the distance to its neighbours allows, and has a number on either side.
    """
    ordered = np.sort(numbers[np.isfinite(numbers)])
    if not len(ordered):
        return ordered
    quantiles = ordered[np.linspace(0, len(ordered) - 1, max_count + 2).astype(np.intp)].tolist()
    distinct = sorted(set(quantiles))
    gaps = [upper - lower for lower, upper in pairwise(distinct)]
    thresholds = set()
    for index, value in enumerate(distinct[:-1]):
        if value in quantiles[1:-1]:
            gap = min(gaps[max(0, index - 1) : index + 1])
            thresholds.add(round(value, -floor(log10(min(gap, 1e300)) - log10(2))))
    return np.array(sorted(value for value in thresholds if ordered[0] <= value < ordered[-1]))


def format_threshold(operator: str, threshold: float) -> str:
    """Return a condition of `where`, such as "> 9000"."""
    return f"{operator} {to_cell_text(float(threshold) + 0.0)}"


def bin_numbers(numbers: Floats) -> dict[str, Ints]:
    """Return the indices in up to `BIN_COUNT` bins of about equal size, by condition, and those of NaN under ""."""
    thresholds = choose_thresholds(numbers, BIN_COUNT - 1)
    if not len(thresholds):
        # Most numbers equal the maximum.
        finite_numbers = numbers[np.isfinite(numbers)]
        thresholds = np.unique(finite_numbers)[-2:-1]
    lower_limits = ["", *(format_threshold(">", threshold) for threshold in thresholds)]
    upper_limits = [*(format_threshold("<=", threshold) for threshold in thresholds), ""]
    conditions = [" and ".join(filter(None, limits)) for limits in zip(lower_limits, upper_limits, strict=True)]
    codes = np.where(np.isnan(numbers), len(conditions), np.searchsorted(thresholds, numbers))
    return {condition: np.flatnonzero(codes == code) for code, condition in enumerate([*conditions, ""])}
