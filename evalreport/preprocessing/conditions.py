"""Evaluates the conditions of a `where` filter on the distinct values of a column."""

import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.numerals import parse_comparisons
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.levels import parse_numbers, split_tags
from evalreport.stats.types import Bools
from evalreport.utils.errors import InputError, quote_value, suggest_name

_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_EXCLUSION_PATTERN = re.compile(r"!=\s*(.*)", re.DOTALL)


class Conditions(NamedTuple):
    """A level matches if it has one of `included` (if any), none of `excluded`, and meets every comparison."""

    included: list[str]
    excluded: list[str]
    comparisons: list[str]


def parse_conditions(levels: Sequence[str], requested_values: Sequence[str]) -> Conditions:
    """Return `requested_values` by kind. One that is a level, such as the age group "<18", is never an operator."""
    conditions = Conditions([], [], [])
    for value in requested_values:
        exclusion = _EXCLUSION_PATTERN.fullmatch(value)
        if not (exclusion or parse_comparisons(value)) or value in levels:
            conditions.included.append(value)
        elif exclusion:
            conditions.excluded.append(exclusion[1])
        else:
            conditions.comparisons.append(value)
    return conditions


def match_levels(levels: list[str], column: str, requested_values: list[str], allow_absent: bool = False) -> Bools:
    """Return a mask over `levels`, the distinct values of `column`, of those that meet `requested_values`.

    A list matches each of its tags. A value that no level has is probably a typo, and raises `InputError` unless
    `allow_absent` is set.
    """
    included, excluded, comparisons = parse_conditions(levels, requested_values)
    is_match = np.ones(len(levels), bool)
    if included or not requested_values:
        is_match &= _match_values(levels, column, included, allow_absent)
    if excluded:
        is_match &= ~_match_values(levels, column, excluded, allow_absent)
    if comparisons:
        numbers = parse_numbers(levels)
        if numbers is None:
            example = next((level for level in levels if level and parse_numbers([level]) is None), "")
            raise InputError(f"{column} {comparisons[0]} needs a column of numbers, but one is {quote_value(example)}")
        for comparison in comparisons:
            for symbol, threshold in parse_comparisons(comparison):
                is_match &= _OPERATORS[symbol](numbers, float(threshold))
    return is_match


def _match_values(levels: list[str], column: str, values: list[str], allow_absent: bool) -> Bools:
    keys = normalize_labels(values, as_pass_fail=True)
    level_keys = normalize_labels(levels, as_pass_fail=True)
    is_match = np.array([key in keys for key in level_keys], bool)
    known_keys, known_values = set(level_keys), levels
    if tags_by_level := split_tags(levels):
        tag_keys = [normalize_labels(tags or [""], as_pass_fail=True) for tags in tags_by_level]
        is_match |= [not set(keys).isdisjoint(level_tags) for level_tags in tag_keys]
        known_keys.update(*tag_keys)
        known_values = sorted({tag for tags in tags_by_level for tag in tags})
    for value, key in zip(values, keys, strict=True):
        if key not in known_keys and not allow_absent:
            raise InputError(f"no case has {column} = {quote_value(value)}; {suggest_name(value, known_values[:5000])}")
    return is_match
