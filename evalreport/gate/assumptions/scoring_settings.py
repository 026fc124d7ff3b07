"""Finds columns that record the grader or the scale, and checks that the runs agree on them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from math import isfinite, nan
from typing import Literal, NamedTuple

import numpy as np

from evalreport.gate.assumptions.unused_columns import (
    Levels,
    UnusedColumn,
    UnusedColumns,
    find_common_score,
    has_different_proportions,
    is_uneven,
)
from evalreport.metrics.statistic import Statistic
from evalreport.metrics.units import compute_value_range
from evalreport.numerals import format_number
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.labels import normalize_labels
from evalreport.stats.types import Floats, Ints
from evalreport.utils.column_names import is_grader_column, is_scale_column, is_unbounded_quantity_column
from evalreport.utils.errors import format_list, quote_value

type SettingKind = Literal["grader", "scale"]

_MAX_QUOTED_VALUES = 3


class SettingDifference(NamedTuple):
    column: UnusedColumn
    kind: SettingKind
    values_by_system: dict[str, list[str]]


class _RunValues(NamedTuple):
    """A categorical column and a metric's responses, as one grid for each of two systems."""

    texts: list[str]
    code_grids: list[Ints]
    """Indices into `texts`, or -1 where the cell is empty or the response has no score."""
    responses: list[Floats]

    def list_values(self, index: int) -> list[str]:
        codes = self.code_grids[index]
        return [self.texts[code] for code in np.flatnonzero(np.bincount(codes[codes >= 0]))]


def find_setting_differences(
    columns: UnusedColumns, metric: Statistic, systems: Sequence[int], scans_all_columns: bool
) -> Iterator[SettingDifference]:
    """Yield each grader or scale of `metric` that differs between consecutive `systems`.

    With `scans_all_columns`, a maximum score is also recognized by its values alone.
    """
    if is_unbounded_quantity_column(metric.info.column):
        return
    for column in columns.select_for_metric(metric):
        is_grader = is_grader_column(column.header)
        is_scale = is_scale_column(column.header, metric.info.column)
        levels = columns.read_levels(column) if is_grader or is_scale or scans_all_columns else None
        if levels is None:
            continue
        for pair in pairwise(systems):
            values = _gather_run_values(columns, column, levels, metric, pair)
            if is_grader:
                differs = _has_different_settings(values, metric.is_paired)
            elif is_scale:
                differs = _has_different_settings(values, metric.is_paired) and not _has_score_above_value(values)
            else:
                differs = _has_different_maximums(values)
            if differs:
                names = [columns.dataset.systems[system] for system in pair]
                values_by_system = {name: values.list_values(index) for index, name in enumerate(names)}
                yield SettingDifference(column, "grader" if is_grader else "scale", values_by_system)
                break


def build_difference_question(columns: UnusedColumns, difference: SettingDifference) -> UnresolvedSetting:
    """Return the question that holds back the verdict. It quotes the column's values."""
    header = difference.column.header
    values = " and ".join(
        f"{format_list(map(quote_value, texts), _MAX_QUOTED_VALUES)} in {system}"
        for system, texts in difference.values_by_system.items()
    )
    if difference.kind == "grader":
        consequence = "so the difference may come from the grader. Grade both runs alike"
    else:
        consequence = "so they seem to be on different scales. Put both runs on one scale"
    question = f"{header} differs between the runs ({values}), {consequence}, or say that the scores are comparable:"
    suggestions = [columns.suggest_ignoring(difference.column)]
    return UnresolvedSetting(
        "grader" if difference.kind == "grader" else "units", header, question, suggestions, "verdict"
    )


def check_stated_scale(columns: UnusedColumns, metric: Statistic) -> Iterator[UnresolvedSetting]:
    """Yield a question if the scale of `metric` is only inferred, and a column states another maximum for every row."""
    info = metric.info
    if not (info.scale_assumed and metric.averages_repeats) or metric.labels:
        return
    for column in columns.select_for_metric(metric):
        levels = columns.read_levels(column) if is_scale_column(column.header, info.column) else None
        numbers = {_parse_number(text) for text in levels.texts if text} if levels else set()
        if len(numbers) != 1:
            continue
        maximum = numbers.pop()
        lowest, highest = compute_value_range(scores.responses / info.per for scores in metric.recorded_scores)
        if maximum >= highest and maximum > 0 and metric.value_scale != (0, maximum * info.per):
            question = (
                f"{column.header} is {format_number(maximum)} in every row. Is that the top of {info.name}'s scale?"
            )
            scales = [[min(0, int(np.floor(lowest))), int(maximum) if maximum.is_integer() else maximum]]
            if metric.value_scale:
                scales.append([0, 1])
            suggestions = [SuggestedOption("scale", scale, info.name) for scale in scales]
            yield UnresolvedSetting("scale", info.name, question, suggestions, "verdict")
            return


def _parse_number(text: str) -> float:
    """Return `text` as a finite number, or NaN."""
    with suppress(ValueError):
        if isfinite(number := float(text)):
            return number
    return nan


def _gather_run_values(
    columns: UnusedColumns, column: UnusedColumn, levels: Levels, metric: Statistic, systems: Sequence[int]
) -> _RunValues:
    # Spellings such as 5 and 5.0 share a code.
    labels = normalize_labels(levels.texts)
    merged_codes = np.array([*(labels.index(label) if label else -1 for label in labels), -1])
    responses = [metric.recorded_scores[system].responses / metric.info.per for system in systems]
    code_grids = [
        np.where(np.isnan(grid), -1, merged_codes[columns.gather(column, levels.codes, system)])
        for system, grid in zip(systems, responses, strict=True)
    ]
    return _RunValues(levels.texts, code_grids, responses)


def _has_different_settings(values: _RunValues, is_paired: bool) -> bool:
    """Return whether each run has its own single value, or some value is much more frequent in one run."""
    first_values, second_values = values.list_values(0), values.list_values(1)
    if not (first_values and second_values):
        return False
    if len(first_values) == len(second_values) == 1:
        return first_values != second_values
    is_shared_item = np.all([(codes >= 0).any(axis=1) for codes in values.code_grids], axis=0)
    for code in range(len(values.texts)):
        masks = [codes == code for codes in values.code_grids]
        if is_paired:
            masks = [mask & is_shared_item[:, None] for mask in masks]
            differs = is_uneven(*masks)
        else:
            differs = has_different_proportions(masks, [codes >= 0 for codes in values.code_grids])
        # A value that determines the score is the grader's output, not its setting.
        if differs and find_common_score(values.responses, masks) is None:
            return True
    return False


def _has_score_above_value(values: _RunValues) -> bool:
    """Return whether a score exceeds its row's value, which therefore is no maximum."""
    numbers = np.array([*map(_parse_number, values.texts), nan])
    return any((grid > numbers[codes]).any() for grid, codes in zip(values.responses, values.code_grids, strict=True))


def _has_different_maximums(values: _RunValues) -> bool:
    """Return whether each run has one number that bounds its scores, and one run exceeds the other's number."""
    texts = [values.list_values(0), values.list_values(1)]
    if any(len(run_texts) != 1 for run_texts in texts):
        return False
    bounds = np.array([_parse_number(run_texts[0]) for run_texts in texts])
    highest_scores = np.array([np.nanmax(grid) for grid in values.responses])
    # A bound far above the scores, such as a token limit, is unrelated to them.
    is_tight_bound = (bounds / 2 <= highest_scores) & (highest_scores <= bounds)
    return bool(is_tight_bound.all() and 1 <= bounds.min() < highest_scores.max())
