"""Resolves the rows that retry a response. They are neither repeats nor new cases, unless `retries` says so."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.numerals import format_count
from evalreport.preprocessing.diagnostics import Diagnostic, SuggestedOption, UnresolvedSetting
from evalreport.readers.concatenated_table import ConcatenatedColumn, ConcatenatedTable
from evalreport.schema.findings import ResolvedSetting
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import Study
from evalreport.utils.column_names import ATTEMPT_COLUMNS, is_billed_column
from evalreport.utils.errors import InputError, format_option, quote_value
from evalreport.utils.names import normalize_column_name


class Retries(NamedTuple):
    is_superseded: Bools
    """For each row, whether another attempt at the same response counts instead."""
    attempt_columns: list[str]
    """The columns that number the attempts, and so are not metrics."""
    diagnostics: list[Diagnostic]
    repeat_order: Ints | None = None
    """Under `retries: repeats`, the rows of the runs, sorted by response and then by attempt."""


def resolve_retries(
    study: Study, table: ConcatenatedTable, run_table_count: int, response_keys: Sequence[Ints]
) -> Retries:
    """Return which attempts count. Rows of one input table with equal `response_keys` are attempts at one response.

    The attempts are ordered by their attempt column or, if `retries` is declared and there is none, by row.
    Where the last attempt counts, its cost columns in `table` are replaced by the sum over all attempts.
    """
    name = find_attempt_column(study, table, run_table_count)
    retries = Retries(np.zeros(table.row_count, bool), [name] if name else [], [])
    if not (name or study.retries):
        return retries

    row_count = int(table.row_offsets[run_table_count])
    table_of_row = np.repeat(np.arange(run_table_count), np.diff(table.row_offsets)[:run_table_count])
    keys = [table_of_row, *(key[:row_count] for key in response_keys)]
    column = table.get_column(name)[:run_table_count] if name else ()
    attempts = np.nan_to_num(table.parse_scores(column).values[:row_count], nan=-1, posinf=np.inf)
    order = np.lexsort([attempts, *reversed(keys)])
    is_retry = np.append(False, np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys]))
    if not is_retry.any():
        return retries
    if name:
        _require_numbered_attempts(table, column, name, attempts, order[is_retry])
        # Two rows with one attempt number are duplicates, which the caller reports.
        is_tied = is_retry & np.append(False, attempts[order][1:] == attempts[order][:-1])
        if is_tied.any() and not study.retries:
            return retries
        if (is_tied & (attempts[order] >= 0)).any():
            row = int(order[np.argmax(is_tied & (attempts[order] >= 0))])
            raise InputError(
                f"{table.locate_row(row)}: {name} {table.get_text(column, row)} of this case is repeated; remove "
                f"one row, or name the column that tells them apart with {format_option('repeat')}"
            )

    policy, diagnostic = _resolve_policy(study, table, name or "", order[is_retry], table_of_row)
    retries.diagnostics.append(diagnostic)
    if policy == "repeats":
        return retries._replace(repeat_order=order)
    is_superseded = is_retry if policy == "first" else np.append(is_retry[1:], False)
    retries.is_superseded[order[is_superseded]] = True
    if policy == "last":
        _sum_costs_over_attempts(study, table, run_table_count, order, np.cumsum(~is_retry) - 1, ~is_superseded)
    return retries


def find_attempt_column(study: Study, table: ConcatenatedTable, run_table_count: int) -> str | None:
    """Return the name of the column that numbers the attempts, unless the study uses it as a key."""
    key_columns = {normalize_column_name(name) for name in (study.repeat, study.system, study.model) if name}
    names = (name for name in ATTEMPT_COLUMNS if name not in key_columns)
    return next((name for name in names if any(table.get_column(name)[:run_table_count])), None)


def _require_numbered_attempts(
    table: ConcatenatedTable, column: ConcatenatedColumn, name: str, attempts: Floats, retry_rows: Ints
) -> None:
    invalid_rows = retry_rows[np.isinf(attempts[retry_rows])]
    if len(invalid_rows):
        row = int(invalid_rows.min())
        raise InputError(
            f"{table.locate_row(row)}: {name} is {quote_value(table.get_text(column, row))}; expected the number of "
            f"the attempt. If these rows are repeats, say {format_option('repeat', name)}"
        )


def _resolve_policy(
    study: Study, table: ConcatenatedTable, name: str, retry_rows: Ints, table_of_row: Ints
) -> tuple[str, Diagnostic]:
    """Return the value of `retries`, declared or stated by every log with retries, and how it was resolved."""
    if study.retries:
        return study.retries, ResolvedSetting("retries", name, "declared", study.retries)
    logs = [table.tables[index].log for index in np.unique(table_of_row[retry_rows])]
    stated_policies = {log.retries if log else None for log in logs}
    if len(stated_policies) == 1 and (policy := stated_policies.pop()):
        return policy, ResolvedSetting("retries", name, "stated", policy)
    question = (
        f"{table.locate_row(int(retry_rows.min()))}: {name} shows that a case was tried again "
        f"({format_count(len(retry_rows), 'such row')}). Does the last attempt count, or the first, "
        "or are they repeats to average?"
    )
    suggestions = [SuggestedOption("retries", value) for value in ("last", "first", "repeats")]
    # Any policy lets the later steps run, so that all questions are asked at once.
    return "last", UnresolvedSetting("retries", name, question, suggestions)


def _sum_costs_over_attempts(
    study: Study, table: ConcatenatedTable, run_table_count: int, order: Ints, responses: Ints, is_counted: Bools
) -> None:
    """Add the cost of each earlier attempt to the attempt that counts, in `table`.

    `responses` has the response index of each row of `order`, and `is_counted` marks one row of each response.
    """
    run_tables = table.tables[:run_table_count]
    attribute_columns = set(map(normalize_column_name, study.attribute_columns))
    names = {key for run in run_tables for key, column in run.columns.items() if is_billed_column(column.header)}
    field_columns = {key for run in run_tables for key in run.score_fields}
    for name in sorted(names - attribute_columns - field_columns):
        column = table.get_column(name)[:run_table_count]
        try:
            scores = table.parse_scores(column)
        except InputError:
            # The error is raised again if the column is a metric.
            continue
        costs = scores.values[order]
        # Text, a negative marker or a score that does not apply cannot be added.
        if np.isinf(costs).any() or (costs < 0).any() or scores.not_applicable[order].any():
            continue
        totals = np.bincount(responses, np.nan_to_num(costs))
        values = scores.values.copy()
        values[order[is_counted]] = np.where(np.isnan(costs[is_counted]), np.nan, totals)
        for run, part, summed_part in zip(run_tables, column, table.make_column(name, values), strict=False):
            if part and summed_part:
                summed_part.header = part.header
                run.columns[name] = summed_part
