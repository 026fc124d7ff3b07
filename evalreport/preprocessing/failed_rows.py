"""Detects the rows whose response failed or never ran. A score in such a row is only a placeholder."""

import re
from typing import NamedTuple

import numpy as np

from evalreport.preprocessing.diagnostics import Diagnostic, NeededBy, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.labels import normalize_labels
from evalreport.preprocessing.systems import LoadedInputs
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.readers.tables.input_table import Column, InputTable
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools, Ints
from evalreport.study.model import NO_COLUMN, REPEAT_COLUMNS, SYSTEM_COLUMNS, Study
from evalreport.utils.column_names import (
    ATTEMPT_COLUMNS,
    infer_direction,
    is_ambiguous_failure_column,
    is_failure_column,
    is_finish_reason_column,
    is_possible_check_column,
)
from evalreport.utils.errors import format_option, quote_value
from evalreport.utils.names import ID_COLUMNS, is_id_column, normalize_column_name

WILDCARD = "*"
"""At the end of a COLUMN=VALUE entry of `errors`, matches the rest of any cell that is not empty."""

_SUCCESS_PATTERN = re.compile(
    r"|0|false|no|none|null|nan|#?n/?a|[-–—]|\[]|{}|no[ _]errors?|ok|okay|success|successful|succeeded|completed?|done|"
    r"finished|2\d\d( ok)?"
)
# An answer truncated at the token limit is still a valid response.
_NORMAL_FINISH_REASONS = (
    *("stop", "stop_sequence", "end_turn", "eos", "eos_token"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "length", "max_tokens"),
)
_CALL_FAILURE_PATTERN = re.compile(
    r"((api|http|network|server|connection)[ _]?)?error|exception|timed?[ _]?out|rate[ _]?limit(ed)?|429|5\d\d"
)
_NON_INTEGER_PATTERN = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?%?")
_BOOLEAN_TEXTS = {"", "0", "1", "true", "false", "yes", "no"}
_PASS_WORDS = ("pass", "passed", "correct")
_FAIL_WORDS = ("fail", "failed", "incorrect")
_SAMPLE_ROW_COUNT = 500


class FailedRows(NamedTuple):
    row_mask: Bools
    columns: list[str]
    """The normalized names of the columns that mark failures, and so are not metrics."""
    diagnostics: list[Diagnostic]


class _ColumnFailures(NamedTuple):
    """The failures that one column indicates."""

    row_mask: Bools
    """The rows that certainly failed."""
    is_metric: bool = False
    question: str = ""
    """A question for the user, if other rows may have failed too."""
    needed_by: NeededBy = "numbers"


def find_failed_rows(study: Study, inputs: LoadedInputs, is_counted: Bools) -> FailedRows:
    """Return the failed rows, according to the `errors` columns or, without that key, columns detected by name.

    A flag is ignored on a row that `is_counted` does not mark, such as a superseded attempt.
    """
    run_tables = inputs.table.tables[: inputs.cases_table_index]
    row_mask = np.zeros(inputs.table.row_count, bool)
    for row_offset, run_table in zip(inputs.table.row_offsets, run_tables, strict=False):
        row_mask[row_offset + np.array(run_table.unscored_rows, np.intp)] = True
    # A tool's reader has already reported the rows that it marked as failed.
    failures_by_column = _read_failure_columns(study, inputs, is_counted & ~row_mask)
    certain_columns = [
        name for name, failures in failures_by_column.items() if not (failures.question or failures.is_metric)
    ]

    columns = []
    diagnostics: list[Diagnostic] = []
    for name, failures in failures_by_column.items():
        row_mask |= failures.row_mask
        if not failures.is_metric:
            columns.append(normalize_column_name(name))
        if failures.question:
            suggestions = _suggest_error_options(study, name, certain_columns)
            diagnostics.append(UnresolvedSetting("errors", name, failures.question, suggestions, failures.needed_by))
        else:
            is_declared = study.error_columns is not None or name in study.error_values
            diagnostics.append(ResolvedSetting("errors", "", "declared" if is_declared else "certain", name))
        if failures.row_mask.any():
            diagnostics.append(Note.FAILED_ROWS(count=int(failures.row_mask.sum()), column=name))

    for row_offset, run_table in zip(inputs.table.row_offsets, run_tables, strict=False):
        # Otherwise a rule's filter would exclude these rows for their empty attributes.
        if study.attribute_columns and not run_table.log:
            row_mask[row_offset + _find_key_only_rows(study, run_table)] = True
    return FailedRows(row_mask, columns, diagnostics)


def _suggest_error_options(study: Study, name: str, certain_columns: list[str]) -> list[SuggestedOption]:
    """Return the option that declares that column `name` marks failures, and the option that denies it."""
    # Declaring a whole column disables detection, so the suggestions repeat the certain columns.
    entries = [*(column for column in certain_columns if column not in study.error_values), *(study.errors or ())]
    if not entries:
        return [SuggestedOption("errors", name), SuggestedOption("errors", NO_COLUMN)]
    denial = SuggestedOption("ignore", [*study.ignore, name]) if study.errors else SuggestedOption("errors", entries)
    return [SuggestedOption("errors", [*entries, name]), denial]


def _read_failure_columns(study: Study, inputs: LoadedInputs, is_counted: Bools) -> dict[str, _ColumnFailures]:
    """Return the failures that each declared or detected field indicates, by its name.

    A field of named scores, such as `timeout` in a long table, has a column for each score, and any of them counts.
    """
    headers: dict[str, str] = {}
    columns_by_field: dict[str, dict[str, None]] = {}
    for table in inputs.table.tables[: inputs.cases_table_index]:
        for key, column in table.columns.items():
            header = table.score_fields.get(key, column.header)
            field = normalize_column_name(header) if key in table.score_fields else key
            headers[field] = header
            columns_by_field.setdefault(field, {})[key] = None
    names = study.error_columns
    if names is None:
        ignored_keys = set(map(normalize_column_name, study.ignore))
        names = tuple(
            key
            for key, header in headers.items()
            if key not in ignored_keys and (is_failure_column(header) or is_finish_reason_column(header))
        )

    failures_by_field: dict[str, _ColumnFailures] = {}
    for name in names:
        field = normalize_column_name(name)
        for column_name in columns_by_field.get(field, [name]):
            failures = _read_failure_column(study, inputs, name, headers.get(field, name), column_name, is_counted)
            if failures:
                previous = failures_by_field.get(name, failures)
                merged = previous if previous.question else failures
                failures_by_field[name] = merged._replace(row_mask=previous.row_mask | failures.row_mask)
    for name, values in study.error_values.items():
        field = normalize_column_name(name)
        row_mask = is_counted & np.logical_or.reduce(
            [_select_rows_with_values(inputs, column, values) for column in columns_by_field.get(field, [name])]
        )
        # The values answer any question about the column, and add to the rows that certainly failed.
        if detected := failures_by_field.pop(name, None) or failures_by_field.pop(field, None):
            row_mask |= detected.row_mask
        is_metric = field in map(normalize_column_name, study.metric_columns)
        failures_by_field[name] = _ColumnFailures(row_mask, is_metric)
    return failures_by_field


def _select_rows_with_values(inputs: LoadedInputs, name: str, values: list[str]) -> Bools:
    """Return a mask of the rows in which column `name` has one of `values`, ignoring letter case."""
    table = inputs.table
    column = table.require_column(name, format_option("errors"))[: inputs.cases_table_index]
    codes, example_rows = table.factorize(column)
    labels = normalize_labels(table.get_texts(column, example_rows), as_pass_fail=True)
    requested_labels = set(normalize_labels(values, as_pass_fail=True))
    prefixes = tuple(label.removesuffix(WILDCARD) for label in requested_labels if label.endswith(WILDCARD))
    level_mask = [label in requested_labels or (label != "" and label.startswith(prefixes)) for label in labels]
    return _expand_level_mask(level_mask, codes)


def _may_mark_failures(table: InputTable, column_name: str) -> bool:
    """Return False for a tool's metric, and for a harness's metadata, which describes the case and not the call."""
    if not table.log:
        return True
    return table.log.has_user_fields and column_name not in map(normalize_column_name, table.log.metrics)


def _read_failure_column(
    study: Study, inputs: LoadedInputs, name: str, header: str, column_name: str, is_counted: Bools
) -> _ColumnFailures | None:
    """Return the failures that a column indicates, or None if its values show that it marks no failures.

    `column_name` differs from `name` only for the field `name` of one named score.
    """
    table = inputs.table
    is_declared = study.error_columns is not None
    metric_columns = set(map(normalize_column_name, study.metric_columns))
    column = table.require_column(column_name, format_option("errors"))[: inputs.cases_table_index]
    if not is_declared:
        column = tuple(
            part if _may_mark_failures(source, column_name) else None
            for source, part in zip(table.tables, column, strict=False)
        )
        if not any(column) or _has_non_integer_values(table, column):
            return None

    codes, example_rows = table.factorize(column)
    codes[~is_counted] = -1
    levels = [text.lower().removesuffix(".0") for text in table.get_texts(column, example_rows)]
    is_boolean = set(levels) <= _BOOLEAN_TEXTS
    # In a pass/fail metric, "failed" is an incorrect answer and not a failed call.
    is_metric = any(level in _PASS_WORDS for level in levels) and (name in metric_columns or not is_declared)
    is_finish_reason = is_finish_reason_column(header)
    success_words = set(_PASS_WORDS)
    if is_metric:
        success_words.update(_FAIL_WORDS)
    if is_finish_reason:
        success_words.update(_NORMAL_FINISH_REASONS)
    is_flagged = _expand_level_mask(
        [level not in success_words and not _SUCCESS_PATTERN.fullmatch(level) for level in levels], codes
    )
    if is_declared:
        return _ColumnFailures(is_flagged, is_metric)

    no_rows = np.zeros_like(is_flagged)
    if name in metric_columns and not is_metric:
        if len(metric_columns) > 1 and is_flagged.any() and is_boolean:
            question = f"Does {name} mark rows whose other scores are placeholders, or is it only a metric?"
            return _ColumnFailures(no_rows, is_metric=True, question=question, needed_by="verdict")
        return None
    is_only_in_logs = all(source.log for source, part in zip(table.tables, column, strict=False) if part)
    if (is_finish_reason or is_only_in_logs) and not is_flagged.any():
        return None

    score_columns = _find_score_columns(study, inputs, column_name)
    question = _make_column_meaning_question(name, header, levels, is_flagged[codes >= 0], is_in_every_run=all(column))
    if question and any((is_flagged & _select_nonempty_rows(table, scores)).any() for scores in score_columns.values()):
        return _ColumnFailures(no_rows, is_metric, question)
    if not (is_finish_reason or is_ambiguous_failure_column(header)):
        return _ColumnFailures(is_flagged, is_metric)

    # A flagged row is ambiguous if its value names no call failure and its score could be real.
    is_unexplained = is_flagged & _expand_level_mask(
        [not _CALL_FAILURE_PATTERN.fullmatch(level) for level in levels], codes
    )
    # A boolean flag for incorrect answers would be set on every row with the same score.
    is_known_correct = ~is_flagged & (codes >= 0) if is_boolean else None
    has_plausible_score = np.zeros_like(is_flagged)
    for score_name, scores in score_columns.items():
        if is_finish_reason:
            has_plausible_score |= _select_nonempty_rows(table, scores)
        else:
            has_plausible_score |= _select_possibly_incorrect_rows(table, score_name, scores, is_known_correct)
    ambiguous_rows = np.flatnonzero(is_unexplained & has_plausible_score)
    if not len(ambiguous_rows):
        return _ColumnFailures(is_flagged, is_metric)
    row = int(ambiguous_rows[0])
    question = (
        f"{table.locate_row(row)}: {name} is {quote_value(levels[codes[row]])}, and the row has a score. "
        "Did the call fail, so that the score is a placeholder, or is that the score of its answer?"
    )
    return _ColumnFailures(
        is_flagged & ~is_unexplained, is_metric, question, "verdict" if is_finish_reason else "numbers"
    )


def _expand_level_mask(level_mask: list[bool], codes: Ints) -> Bools:
    """Return each row's entry of `level_mask`, or False for code -1, a row whose table lacks the column."""
    row_mask: Bools = np.array([*level_mask, False])[codes]
    return row_mask


def _has_non_integer_values(table: ConcatenatedTable, column: ConcatenatedColumn) -> bool:
    """Return whether a sample of `column` has a value such as 0.3, which makes an "error" a measurement."""
    sample_rows = np.linspace(0, table.row_count - 1, _SAMPLE_ROW_COUNT).astype(np.intp)
    return any(map(_NON_INTEGER_PATTERN.fullmatch, table.get_texts(column, sample_rows)))


def _make_column_meaning_question(
    name: str, header: str, levels: list[str], is_flagged: Bools, is_in_every_run: bool
) -> str:
    """Return a question if the flagged values of column `name` may mean success, else an empty string."""
    if is_flagged.any() and is_flagged.all() and is_in_every_run:
        return f"Did every row fail? {name} is {quote_value(levels[0])}, which is not known to mean that all is well."
    if is_flagged.any() and name.endswith("status") and set(levels) <= _BOOLEAN_TEXTS:
        return f"Does 1 or true under {name} mean that the row failed? If it means the opposite, write ok and error."
    if is_flagged.any() and is_possible_check_column(header) and set(levels) <= _BOOLEAN_TEXTS:
        return f"Does 1 or true under {name} mean that the call failed, or is it the result of a check on the answer?"
    return ""


def _find_score_columns(study: Study, inputs: LoadedInputs, failure_column: str) -> dict[str, ConcatenatedColumn]:
    """Return the declared metric columns, else those named like scores, else all data columns.

    This is an approximation, since the metrics are selected in a later step.
    """
    run_tables = inputs.table.tables[: inputs.cases_table_index]
    data_columns = [key for table in run_tables for key in _get_data_columns(study, table) if key != failure_column]
    names = study.metric_columns or [key for key in data_columns if infer_direction(key) == "higher"] or data_columns
    return {name: inputs.table.get_column(name)[: inputs.cases_table_index] for name in names}


def _select_nonempty_rows(table: ConcatenatedTable, column: ConcatenatedColumn) -> Bools:
    row_mask = np.zeros(table.row_count, bool)
    for table_index, part in enumerate(column):
        if part:
            row_mask[table.get_row_slice(table_index)] = ~part.empty_mask
    return row_mask


def _select_possibly_incorrect_rows(
    table: ConcatenatedTable, name: str, column: ConcatenatedColumn, is_known_correct: Bools | None
) -> Bools:
    """Return a mask of the scored rows, except those with the best score or the score of a known correct row."""
    row_mask = _select_nonempty_rows(table, column)
    if infer_direction(name) == "higher":
        values = table.parse_scores(column).values
        row_mask &= values != values[np.isfinite(values)].max(initial=1)
    if is_known_correct is not None and any(column):
        codes = table.factorize(column).codes
        row_mask &= ~np.isin(codes, codes[is_known_correct])
    return row_mask


def _get_data_columns(study: Study, table: InputTable) -> dict[str, Column]:
    """Return the columns other than id, system, repeat, attempt, model and the fields of named scores."""
    declared_keys = filter(None, (*study.id_columns, study.system, study.repeat, study.model))
    key_columns = (*ID_COLUMNS, *REPEAT_COLUMNS, *ATTEMPT_COLUMNS, *SYSTEM_COLUMNS, *table.score_fields, *declared_keys)
    return {name: column for name, column in table.columns.items() if not is_id_column(name, key_columns)}


def _find_key_only_rows(study: Study, table: InputTable) -> Ints:
    """Return the rows in which every data column is empty, if the table has at least two data columns."""
    data_columns = list(_get_data_columns(study, table).values())
    return table.find_blank_rows(data_columns) if len(data_columns) > 1 else np.zeros(0, np.intp)
