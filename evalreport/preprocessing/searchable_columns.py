"""Reads the columns that slice discovery searches, on a bounded sample of the items.

A column with one value for each item is an attribute of the case. Any other is an output of the runs.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.levels import parse_numbers, split_tags
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.stats.types import Floats, Ints

MAX_ITEMS = 100_000
MAX_RESPONSES = 400_000
MAX_COLUMNS = 50
_MAX_TEXT_LEVELS = 20_000
_MAX_SMALL_LEVEL_COUNT = 10
_MAX_UNSCREENED_ROWS = 5_000
_SCREENING_CELL_COUNT = 200
_MAX_MEAN_TEXT_LENGTH = 200
# Multiples of the golden ratio are equidistributed modulo 1 on every arithmetic progression of items.
_GOLDEN_RATIO = 0.6180339887498949


class Responses(NamedTuple):
    """The responses to the sampled items, as parallel arrays."""

    positions: Ints
    """The index of each response's item in the sample."""
    systems: Ints
    rows: Ints


class SearchableColumn(NamedTuple):
    name: str
    levels: list[str]
    """The distinct texts, none of them empty."""
    codes: Ints
    """An index into `levels`, or -1 if empty: for each sampled item of an attribute, or each response of an output."""
    is_output: bool
    numbers: Floats | None
    """The number of each level, if all are numbers."""
    tags: list[list[str]] | None
    """The tags of each level, if all are lists."""


class SearchableColumns(NamedTuple):
    items: Ints
    responses: Responses
    columns: list[SearchableColumn]
    text_columns: list[str]
    """The columns that are not searched because they hold free text or too many distinct values."""
    excess_columns: list[str]
    """The columns that are not searched because of `MAX_COLUMNS`."""


def read_searchable_columns(dataset: AlignedDataset, items: Ints, names: Iterable[str]) -> SearchableColumns:
    """Return the first `MAX_COLUMNS` of the columns `names` that vary and can be grouped."""
    response_count = sum(grid.size for grid in dataset.system_grids)
    sampling_rate = min(MAX_ITEMS / dataset.item_count, MAX_RESPONSES / response_count)
    if sampling_rate < 1:
        items = items[items * _GOLDEN_RATIO % 1 < sampling_rate]
    responses = _collect_responses(dataset, items)
    result = SearchableColumns(items, responses, [], [], [])
    for name in names if len(responses.rows) else ():
        if len(result.columns) == MAX_COLUMNS:
            result.excess_columns.append(name)
            continue
        source = dataset.table.get_column(name)
        positions, rows = responses.positions, responses.rows
        if dataset.cases_file_rows is not None and dataset.is_in_cases_file(source):
            positions, rows = np.arange(len(items)), dataset.cases_file_rows[items // dataset.items_per_case]
        is_text = len(rows) > _MAX_UNSCREENED_ROWS and _is_free_text(dataset, source, rows)
        column = None if is_text else _read_column(dataset, name, positions, rows, len(items))
        if column is None:
            result.text_columns.append(name)
        elif column.levels and (column.codes.min() < column.codes.max()):
            result.columns.append(column)
    return result


def _collect_responses(dataset: AlignedDataset, items: Ints) -> Responses:
    position_of_item = np.full(dataset.item_count, -1)
    position_of_item[items] = np.arange(len(items))
    parts = []
    for system, grid in enumerate(dataset.system_grids):
        positions = dataset.restrict_to_system(system, position_of_item)
        item_indices, repeats = np.nonzero((grid >= 0) & (positions >= 0)[:, None])
        parts.append((positions[item_indices], np.full(len(repeats), system), grid[item_indices, repeats]))
    return Responses(*map(np.concatenate, zip(*parts, strict=True)))


def _is_free_text(dataset: AlignedDataset, source: ConcatenatedColumn, rows: Ints) -> bool:
    """Return whether a sample of `rows` holds long texts, or texts that are nearly all distinct."""
    indices = (np.arange(_SCREENING_CELL_COUNT) * _GOLDEN_RATIO % 1 * len(rows)).astype(np.intp)
    texts = list(filter(None, dataset.table.get_texts(source, rows[indices])))
    is_distinct = len(set(texts)) > 0.98 * _SCREENING_CELL_COUNT
    return _are_texts_long(texts) or (is_distinct and parse_numbers(texts) is None and split_tags(texts) is None)


def _are_texts_long(texts: Sequence[str]) -> bool:
    return sum(map(len, texts)) > _MAX_MEAN_TEXT_LENGTH * len(texts)


def _read_column(
    dataset: AlignedDataset, name: str, positions: Ints, rows: Ints, item_count: int
) -> SearchableColumn | None:
    """Return the column in `rows`, which belong to the items at `positions`, or None if it has too many texts."""
    codes, levels = dataset.table.factorize_rows(dataset.table.get_column(name), rows)
    numbers = parse_numbers(levels)
    if numbers is None and (len(levels) > _MAX_TEXT_LEVELS or _are_texts_long(levels)):
        return None
    if numbers is None:
        keys = normalize_labels(levels, as_pass_fail=True)
        key_codes, is_empty = _encode_keys(keys), np.array([not key for key in keys], bool)
    else:
        key_codes, is_empty = np.unique(numbers, return_inverse=True)[1], np.isnan(numbers)
    # Equivalent spellings share a code, as they do in `where`.
    level_keys = np.append(np.where(is_empty, -1, key_codes), -1)
    row_keys = level_keys[codes]
    item_keys = np.full(item_count, -1)
    np.maximum.at(item_keys, positions, row_keys)
    is_output = bool(((row_keys >= 0) & (row_keys != item_keys[positions])).any())

    # Levels are numbered by first occurrence, so that ties are broken in the same way after a bundle redacts them.
    keys_in_use = row_keys if is_output else item_keys
    used_keys, first_indices = np.unique(keys_in_use[keys_in_use >= 0], return_index=True)
    used_keys = used_keys[np.argsort(first_indices)]
    code_of_key = np.full(len(level_keys), -1)
    code_of_key[used_keys] = np.arange(len(used_keys))
    level_of_key = np.zeros(len(level_keys), np.intp)
    level_of_key[level_keys] = np.arange(len(level_keys))
    level_indices = level_of_key[used_keys]
    levels = [levels[index] for index in level_indices.tolist()]
    numbers = None if numbers is None else numbers[level_indices]
    tags = split_tags(levels)
    if numbers is None and tags is None and len(levels) > max(item_count / 2, _MAX_SMALL_LEVEL_COUNT):
        return None
    return SearchableColumn(name, levels, code_of_key[keys_in_use], is_output, numbers, tags)


def _encode_keys(keys: Sequence[str]) -> Ints:
    codes: dict[str, int] = {}
    return np.array([codes.setdefault(key, len(codes)) for key in keys], np.intp)
