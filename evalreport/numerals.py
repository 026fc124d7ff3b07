"""Number formatting, shared by every output. Negative numbers use the Unicode minus sign."""

import re
from collections.abc import Iterable, Mapping
from math import floor, log10

_MAX_EXTRA_DECIMALS = 6
_SCIENTIFIC_NOTATION_THRESHOLD = 1e15
_COMPARISON_PATTERN = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


def fixed(value: float, decimals: int = 3, landmarks: Iterable[float] = (0, 1)) -> str:
    """Return `value` in fixed-point notation with at least `decimals` decimals.

    `landmarks` are values that rounding must not produce, such as a perfect score or a limit. Decimals are added
    until it does not: 0.9997 is "0.9997", not "1.000".
    """
    if abs(value) >= _SCIENTIFIC_NOTATION_THRESHOLD:
        return f"{value:.3e}".replace("-", "−")
    tolerance = 10.0 ** -(decimals + _MAX_EXTRA_DECIMALS)
    distinct_landmarks = [landmark for landmark in landmarks if abs(value - landmark) > tolerance]
    while round(value, decimals) in distinct_landmarks:
        decimals += 1
    return f"{value:z,.{decimals}f}".replace("-", "−")


def format_signed(value: float, decimals: int = 3, landmarks: Iterable[float] = (0,)) -> str:
    """Return the text of `fixed`, with a plus sign if it shows a positive number."""
    text = fixed(value, decimals, landmarks)
    return f"+{text}" if value > 0 and text.strip("0.") else text


def span(low: float | None, high: float | None, decimals: int = 3, landmarks: Iterable[float] = (0, 1)) -> str:
    """Return an interval as "[0.918, 0.990]", formatted by `fixed`. A limit of None is unbounded, and reads "open"."""
    if low is None and high is None:
        return "no interval"
    landmarks = tuple(landmarks)
    low_text, high_text = ("open" if limit is None else fixed(limit, decimals, landmarks) for limit in (low, high))
    return f"[{low_text}, {high_text}]"


def choose_decimals(magnitude: float) -> int:
    """Return the number of decimals that gives a value of this magnitude at least three significant figures."""
    if not magnitude > 0 or 0.1 <= magnitude < 100:
        return 3
    significant_figures = 3 if magnitude < 1 else 4
    return max(0, min(12, significant_figures - 1 - floor(log10(magnitude))))


def format_number(value: float) -> str:
    """Return `value` to at most ten significant figures, with thousands separators and no trailing zeros."""
    return f"{value:z,.10g}".replace("-", "−")


def percent(share: float) -> str:
    """Return the proportion `share` as a percentage. Rounding never produces 0%, 80%, 95% or 100%."""
    percentage = share * 100
    decimals = 0 if abs(percentage - round(percentage)) < 0.05 else 1
    return f"{fixed(percentage, decimals, (0, 80, 95, 100))}%"


def format_rounded_percent(proportion: float) -> str:
    """Return `proportion` as a percentage with two significant figures."""
    return percent(float(f"{proportion:.2g}"))


def format_p_value(value: float | None, level: float = 0.95) -> str:
    """Return the p-value, never rounded to the significance level `1 - level`, or an empty string for None."""
    if value is None:
        return ""
    return "<0.001" if value < 0.001 else fixed(value, 3, (round(1 - level, 9),))


def format_count(count: float, noun: str) -> str:
    """Return the count with its noun, as in "1 case" or "1,200 cases"."""
    return f"{format_number(count)} {noun if count == 1 else noun + 's'}"


def get_natural_sort_key(name: str) -> tuple[list[str], str]:
    """Return a sort key that compares digit sequences numerically, so that "run2" precedes "run10"."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


def parse_comparisons(condition: str) -> list[tuple[str, str]]:
    """Return the operators and numbers of a condition such as "> 10 and <= 20", or none for any other text."""
    matches = [_COMPARISON_PATTERN.fullmatch(part) for part in condition.split(" and ")]
    return [(match[1], match[2]) for match in matches if match] if all(matches) else []


def format_filter(where: Mapping[str, str] | Mapping[str, list[str]]) -> str:
    """Return a slice or a filter as text, as in "split = dev or holdout, tokens > 9000"."""
    conditions = []
    for column, values in where.items():
        alternatives: list[str] = []
        constraints: list[str] = []
        for value in [values] if isinstance(values, str) else values:
            if comparisons := parse_comparisons(value):
                constraints += map(" ".join, comparisons)
            elif value.startswith("!="):
                constraints.append(f"!= {value.removeprefix('!=').strip() or '(empty)'}")
            else:
                alternatives.append(value or "(empty)")
        if alternatives or not constraints:
            constraints.insert(0, f"= {' or '.join(alternatives)}")
        conditions.append(f"{column} {' and '.join(constraints)}")
    return ", ".join(conditions)
