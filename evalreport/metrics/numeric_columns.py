"""Parses a column of numeric or pass/fail scores, and resolves its scale and direction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.metrics.direction import resolve_direction
from evalreport.metrics.metric_column import MetricColumn, MetricData
from evalreport.metrics.missing_values import find_undeclared_markers, is_pass_fail, read_scores_without_markers
from evalreport.metrics.score_map import ask_for_score_map, get_word_scale, list_unmapped_words, mask_mapped_rows
from evalreport.metrics.units import has_scale_mismatch, is_proportion
from evalreport.numerals import format_number
from evalreport.preprocessing.diagnostics import Diagnostic, Diagnostics, SuggestedOption, UnresolvedSetting
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.tables.score_parsing import PASS_FAIL_WORDS, ParsedScores, ScoreFormat
from evalreport.schema.findings import Basis, ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools, Floats, Ints, Scale
from evalreport.utils.column_names import is_cost_column
from evalreport.utils.errors import InputError, format_option, quote_value

# An error message suggests an invalid cell as a missing-value marker only up to this length.
_MAX_MARKER_LENGTH = 20


class _ParsedColumn(NamedTuple):
    """The responses or the true values. Text that is not a score is parsed as infinity."""

    name: str
    source: ConcatenatedColumn
    row_grids: Sequence[Ints]
    """For each system, the table row of each value."""
    value_grids: list[Floats]


def read_numbers(column: MetricColumn, with_truth: bool = False) -> MetricData:
    """Return the validated scores of `column` and, if `with_truth`, those of its truth column."""
    study, table, spec = column.study, column.dataset.table, column.spec
    scores = read_scores_without_markers(study, table, column.name, column.source, spec.score_map)
    response_grids = column.gather_responses(scores.values, _parse_empty_as(column))
    expected_masks = column.expected_masks
    if scores.not_applicable.any():
        expected_masks = _exclude_inapplicable_responses(column, scores)
        response_grids = [
            np.where(mask, grid, np.nan) for mask, grid in zip(expected_masks, response_grids, strict=True)
        ]
    responses = _ParsedColumn(column.name, column.source, column.dataset.system_grids, response_grids)
    truth = _read_truth(column) if with_truth else None
    values = np.concatenate([grid.ravel() for grid in (*response_grids, *(truth.value_grids if truth else ()))])

    log_declaration = column.log_declaration
    declared_scale = spec.scale or log_declaration.scale
    scale = declared_scale if isinstance(declared_scale, tuple) else None
    diagnostics: list[Diagnostic] = []
    if truth:
        _validate_values(column, truth, scale)
        labelled_rows = _mask_scored_rows(table, truth) & ~mask_mapped_rows(table, truth.source, spec.score_map)
        diagnostics += find_undeclared_markers(study, table, truth.name, truth.source, labelled_rows, scale)
    _validate_values(column, responses, scale)
    scored_rows = _mask_scored_rows(table, responses)
    is_mapped = mask_mapped_rows(table, column.source, spec.score_map)
    diagnostics += find_undeclared_markers(study, table, column.name, column.source, scored_rows & ~is_mapped, scale)

    # Indexed by ScoreFormat: whether any scored cell is written in that format.
    has_format = np.bincount(scores.formats[scored_rows & (scores.formats > 0)], minlength=len(ScoreFormat)) > 0
    in_percent = bool(has_format[ScoreFormat.PERCENT])
    scale_basis: Basis = "declared" if spec.scale else "stated"
    if (
        declared_scale is None
        and is_mapped.any()
        and (is_mapped | (scores.formats >= ScoreFormat.WORD))[scored_rows].all()
    ):
        declared_scale = scale = get_word_scale(spec.score_map, values)
        scale_basis = "declared"
    if declared_scale is None:
        scale, scale_basis = _infer_scale(column.name, values, has_format)
    if not diagnostics and not spec.unit:
        diagnostics += _find_unit_conflicts(column, response_grids, declared_scale, in_percent)

    has_verdict_words = bool(has_format[ScoreFormat.VERDICT]) and scale == (0, 1)
    better, direction_basis, direction_questions = resolve_direction(
        column, log_declaration.better, scale, has_verdict_words
    )
    diagnostics += [
        ResolvedSetting("scale", column.metric_name, scale_basis, _format_scale(scale)),
        ResolvedSetting("direction", column.metric_name, direction_basis, better or ""),
        *direction_questions,
    ]
    if excluded_count := np.count_nonzero(scores.is_excluded & (column.dataset.exclusion_codes == 0)):
        diagnostics.append(Note.EXCLUDED_SCORES(metric=column.metric_name, count=int(excluded_count)))
    return MetricData(
        responses=response_grids,
        truth=truth.value_grids if truth else [None] * len(response_grids),
        expected_masks=expected_masks,
        scale=scale,
        better=better,
        pass_fail=scale == (0, 1) and is_pass_fail(values),
        typical_magnitude=scale[1] - scale[0] if scale else _compute_mean_magnitude(values),
        scale_assumed=declared_scale is None and (scale_basis == "open" or (scale is not None and not in_percent)),
        direction_assumed=direction_basis in ("certain", "open"),
        in_percent=in_percent,
        diagnostics=diagnostics,
    )


def multiply_values(data: MetricData, factor: float) -> MetricData:
    """Return `data` with its responses, truth and scale multiplied by `factor`."""
    if factor == 1:
        return data
    return data._replace(
        responses=[grid * factor for grid in data.responses],
        truth=[None if grid is None else grid * factor for grid in data.truth],
        scale=None if data.scale is None else (data.scale[0] * factor, data.scale[1] * factor),
    )


def _read_truth(column: MetricColumn) -> _ParsedColumn:
    name = column.spec.truth or ""
    source, row_grids = column.locate_truth()
    scores = read_scores_without_markers(column.study, column.dataset.table, name, source, column.spec.score_map)
    return _ParsedColumn(name, source, row_grids, column.gather_values(scores.values, row_grids))


def _parse_empty_as(column: MetricColumn) -> float | None:
    text = column.spec.empty_as
    if text is None:
        return None
    try:
        return float(PASS_FAIL_WORDS.get(text.lower(), text))
    except ValueError:
        raise InputError(f"{column.metric_name}: empty_as is {quote_value(text)}; expected a number") from None


def _exclude_inapplicable_responses(column: MetricColumn, scores: ParsedScores) -> list[Bools]:
    """Return the expected masks without the responses to which the metric does not apply.

    These are the items that are marked in every row that they have, and the excluded responses of an item that has
    another in the same run. An item that only some runs mark is missing in those, since it could hide a regression.
    """
    dataset = column.dataset
    # The appended elements belong to row -1, an absent response.
    is_inapplicable_or_absent = np.append(scores.not_applicable, True)
    is_excluded_row = np.append(scores.is_excluded, False)
    is_inapplicable_item = dataset.reduce_across_systems(
        (is_inapplicable_or_absent[rows] for rows in dataset.system_grids), np.logical_and, True
    )
    is_inapplicable_item &= dataset.reduce_across_systems(
        (rows >= 0 for rows in dataset.system_grids), np.logical_or, False
    )
    masks = []
    for system, (mask, rows) in enumerate(zip(column.expected_masks, dataset.system_grids, strict=True)):
        is_excluded = is_excluded_row[rows] & ~is_inapplicable_or_absent[rows].all(axis=1, keepdims=True)
        masks.append(mask & ~is_excluded & ~dataset.restrict_to_system(system, is_inapplicable_item)[:, None])
    return masks


def _mask_scored_rows(table: ConcatenatedTable, parsed: _ParsedColumn) -> Bools:
    """Return a mask of the table rows that contribute a value."""
    # The extra last element absorbs the writes to row -1.
    row_mask = np.zeros(table.row_count + 1, bool)
    for rows, values in zip(parsed.row_grids, parsed.value_grids, strict=True):
        row_mask[np.where(np.isnan(values), -1, rows)] = True
    return row_mask[:-1]


def _validate_values(column: MetricColumn, parsed: _ParsedColumn, scale: Scale | None) -> None:
    """Raise InputError for the first value that is not a score or is outside `scale`."""
    table = column.dataset.table
    for rows, values in zip(parsed.row_grids, parsed.value_grids, strict=True):
        is_invalid = np.isinf(values) if scale is None else (values < scale[0]) | (values > scale[1])
        if not is_invalid.any():
            continue
        row = int(rows[is_invalid].min())
        text = table.get_text(parsed.source, row)
        message = f"{table.locate_row(row)}: {parsed.name} is {quote_value(text)}; "
        score_map_hint = ""
        if np.isinf(values[rows == row]).any():
            score_map_hint = _suggest_score_map(column, parsed, row)
            message += (
                "expected a number or pass/fail, or nothing for an unscored case "
                f"({format_option('metric')} chooses other columns)"
            )
        else:
            message += f"expected {_format_scale(scale)}; correct the value or the scale"
        if len(text) <= _MAX_MARKER_LENGTH:
            message += f". If that stands for no score, say {format_option('missing_values', f'{parsed.name}={text}')}"
        raise InputError(message + score_map_hint)


def _suggest_score_map(column: MetricColumn, parsed: _ParsedColumn, first_invalid_row: int) -> str:
    """Return a sentence that suggests a `score_map` for the column's words, or "" if they are free text.

    If most cells are such words, they cannot be missing-value markers, and the question is raised as an InputError.
    """
    study, table, score_map = column.study, column.dataset.table, column.spec.score_map
    scores = read_scores_without_markers(study, table, parsed.name, parsed.source, score_map)
    row_mask = _mask_scored_rows(table, parsed)
    words = list_unmapped_words(table, parsed.source, scores, row_mask)
    if not words:
        return ""
    is_score = np.isfinite(scores.values[row_mask])
    question = ask_for_score_map(
        table.locate_row(first_invalid_row), column.metric_name, words, score_map, bool(is_score.any())
    )
    # An option without a metric's name does not reach a metric that only a rule names.
    needs_metric_name = len(study.metrics) != 1 or column.metric_name not in study.metrics
    if 2 * is_score.sum() < len(is_score):
        Diagnostics([question], needs_metric_name).require_resolved(for_verdict=False)
    option = question.suggestions[0].format_as_option(needs_metric_name and bool(study.metric_columns))
    return f". If it is a score, give its number, as in {option}"


def _infer_scale(column_name: str, values: Floats, has_format: Bools) -> tuple[Scale | None, Basis]:
    """Return the scale that the name and the values imply, which is 0 to 1 or None, and the basis for it."""
    has_words = has_format[ScoreFormat.WORD] or has_format[ScoreFormat.VERDICT]
    if is_cost_column(column_name) and not has_words:
        return None, "certain"
    is_percentage = has_format[ScoreFormat.PERCENT] and np.nanmin(values) >= 0 and np.nanmax(values) <= 1
    if is_percentage or is_proportion(column_name, values):
        return (0, 1), "certain"
    return None, "open"


def _find_unit_conflicts(
    column: MetricColumn, response_grids: list[Floats], declared_scale: Scale | str | None, in_percent: bool
) -> list[UnresolvedSetting]:
    """Return a question if the cells and the declared scale, or two runs, seem to use different units."""
    metric_name, study = column.metric_name, column.study
    if in_percent and isinstance(declared_scale, tuple) and declared_scale[1] >= 100:
        question = (
            f"{column.name} is written with %, so 90% is read as 0.9, "
            f"but its scale reaches {format_number(declared_scale[1])}. "
            "Give the scale as shares, and a limit of three points as -3%:"
        )
        return [UnresolvedSetting("units", metric_name, question, [SuggestedOption("scale", [0, 1], metric_name)])]

    if declared_scale is not None or study.trend:
        return []
    if not has_scale_mismatch(column.name, response_grids, max_fraction_above_one=0 if study.wide else 0.75):
        return []
    question = f"{column.name} is of another magnitude in one run than in another. Put the runs on one scale"
    if study.wide:
        question += f", name a column that is no system in {format_option('show')}"
    question += ", or declare the scale that they share:"
    suggestions = [SuggestedOption("scale", [0, 100], metric_name), SuggestedOption("scale", "unbounded", metric_name)]
    return [UnresolvedSetting("units", metric_name, question, suggestions)]


def _compute_mean_magnitude(values: Floats) -> float:
    """Return the mean absolute value, ignoring NaN, or 0 if there is no value."""
    return float(np.nansum(np.abs(values))) / max(1, int(np.count_nonzero(np.isfinite(values))))


def _format_scale(scale: Scale | None) -> str:
    return f"{format_number(scale[0])} to {format_number(scale[1])}" if scale else "unbounded"
