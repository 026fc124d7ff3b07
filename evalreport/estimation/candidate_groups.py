"""The groups that slice discovery tests: values, tags, numeric thresholds, and pairs of values."""

from collections.abc import Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.levels import choose_thresholds, format_threshold
from evalreport.preprocessing.searchable_columns import SearchableColumn
from evalreport.stats.slice_search import MIN_UNITS, Grouping
from evalreport.stats.types import Bools, Floats, Ints

THRESHOLD_COUNT = 20
MAX_VALUES_PER_COLUMN = 50
MAX_NUMERIC_VALUES = 10
"""A numeric column with at most this many values is also searched by value."""
MAX_PAIR_GROUPS = 1500
MAX_COLUMN_PAIRS = 45


class CandidateGroups(NamedTuple):
    grouping: Grouping
    conditions: list[dict[str, str]]
    """For each group, the condition on each of its columns, as `where` takes it."""


def build_candidate_groups(
    columns: Sequence[SearchableColumn], positions: Ints
) -> tuple[list[CandidateGroups], list[str]]:
    """Return the groups among the sampled items at `positions`, and the columns of which limits excluded some."""
    singles: list[CandidateGroups] = []
    pairable: dict[str, CandidateGroups] = {}
    partial_columns = set()
    for column in columns:
        codes = column.codes[positions]
        if column.numbers is None or len(column.levels) <= MAX_NUMERIC_VALUES:
            groups, is_partial = _build_value_groups(column, codes)
            if is_partial:
                partial_columns.add(column.name)
            if groups.conditions:
                singles.append(groups)
                if column.tags is None:
                    pairable[column.name] = groups
        if column.numbers is not None and len(column.levels) > 2:
            singles += _build_threshold_groups(column.name, np.append(column.numbers, np.nan)[codes])

    def count_groups(names: tuple[str, str]) -> int:
        return len(pairable[names[0]].conditions) * len(pairable[names[1]].conditions)

    pairs = []
    group_count = 0
    for index, names in enumerate(sorted(combinations(pairable, 2), key=count_groups)):
        group_count += count_groups(names)
        if index < MAX_COLUMN_PAIRS and group_count <= MAX_PAIR_GROUPS:
            pairs.append(_build_pair_groups(pairable[names[0]], pairable[names[1]]))
        else:
            partial_columns.update(names)
    return singles + pairs, [column.name for column in columns if column.name in partial_columns]


def select_frequent_codes(codes: Ints, min_count: int) -> tuple[Ints, bool]:
    """Return the most frequent codes that occur `min_count` times, and whether `MAX_VALUES_PER_COLUMN` excluded any."""
    counts = np.bincount(codes + 1)[1:]
    frequent_codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
    return frequent_codes[:MAX_VALUES_PER_COLUMN], len(frequent_codes) > MAX_VALUES_PER_COLUMN


def _build_value_groups(column: SearchableColumn, codes: Ints) -> tuple[CandidateGroups, bool]:
    values, items = column.levels, None
    if column.tags is not None:
        values, items, codes = _explode_tags(column.tags, codes)
    frequent_codes, is_partial = select_frequent_codes(codes, MIN_UNITS)
    group_of_code = np.full(len(values) + 1, -1)
    group_of_code[frequent_codes] = np.arange(len(frequent_codes))
    grouping = Grouping(group_of_code[codes], len(frequent_codes), items)
    return CandidateGroups(grouping, [{column.name: values[code]} for code in frequent_codes]), is_partial


def _explode_tags(tags_by_level: list[list[str]], codes: Ints) -> tuple[list[str], Ints, Ints]:
    """Return the distinct tags, then the item and the tag's index for each tag of each item."""
    spellings = list(dict.fromkeys(chain.from_iterable(tags_by_level)))
    keys = dict(zip(spellings, normalize_labels(spellings, as_pass_fail=True), strict=True))
    spelling_by_key = {key: spelling for spelling, key in keys.items()}
    index_by_key = {key: index for index, key in enumerate(spelling_by_key)}
    indices_by_level = [sorted({index_by_key[keys[tag]] for tag in tags}) for tags in tags_by_level]
    level_lengths = np.array([*map(len, indices_by_level), 0])
    level_starts = np.cumsum(level_lengths) - level_lengths
    lengths = level_lengths[codes]
    items = np.repeat(np.arange(len(codes)), lengths)
    offsets = np.arange(len(items)) - (np.cumsum(lengths) - lengths)[items]
    tag_indices = np.fromiter(chain.from_iterable(indices_by_level), np.intp)
    return list(spelling_by_key.values()), items, tag_indices[level_starts[codes][items] + offsets]


def _build_threshold_groups(name: str, numbers: Floats) -> list[CandidateGroups]:
    thresholds = choose_thresholds(numbers, THRESHOLD_COUNT)
    if not len(thresholds):
        return []
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(thresholds, numbers))
    conditions = [{name: format_threshold(operator, value)} for value in thresholds for operator in ("<=", ">")]
    return [CandidateGroups(Grouping(codes, len(thresholds) + 1, is_ordered=True), conditions)]


def _build_pair_groups(first: CandidateGroups, second: CandidateGroups) -> CandidateGroups:
    first_codes, second_codes = first.grouping.codes, second.grouping.codes
    has_both: Bools = (first_codes >= 0) & (second_codes >= 0)
    codes = np.where(has_both, first_codes * len(second.conditions) + second_codes, -1)
    conditions = [left | right for left in first.conditions for right in second.conditions]
    return CandidateGroups(Grouping(codes, len(conditions), is_pair=True), conditions)
