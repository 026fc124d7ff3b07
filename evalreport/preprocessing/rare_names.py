"""Finds the columns whose names are the data of a few cases, such as the criteria of each case's own rubric.

Such a name is as private as any other cell, so published output never includes it.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.readers.tables.input_table import InputTable
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Message
from evalreport.stats.types import Bools
from evalreport.study.model import Study
from evalreport.utils.column_names import is_failure_column
from evalreport.utils.names import normalize_column_name

_PLACEHOLDER = "a field of a few cases"


def is_named_by_user(study: Study, name: str) -> bool:
    """Return whether the study refers to the column `name`, directly or in an option for one metric."""
    names = [*study.referenced_columns, *study.metric_overrides]
    return normalize_column_name(name) in map(normalize_column_name, names)


def is_rare_name(study: Study, dataset: AlignedDataset, name: str) -> bool:
    """Return whether `name` came from a map's key or a cell, and fewer than half of the cases have a value for it.

    A case has a value if any run gives it one. Cases whose rows all failed are not counted. A name that the user
    gives, or that a tool states as a metric, is never rare.
    """
    key = normalize_column_name(name)
    tables = dataset.table.tables[: dataset.cases_table_index]
    source_tables = [table for table in tables if key in table.columns]
    if study.wide or not source_tables or is_named_by_user(study, name):
        return False
    if not all(_is_name_from_data(table, key) for table in source_tables):
        return False

    # The extra last element is for row -1, an absent response.
    has_value = np.zeros(dataset.table.row_count + 1, bool)
    for index, table in enumerate(tables):
        if key in table.columns:
            has_value[dataset.table.get_row_slice(index)] = ~table.columns[key].empty_mask
    if has_value[:-1].all():
        return False
    is_answered = np.append(~dataset.is_failed_row, False)
    present_count, answered_count = (_count_cases(dataset, row_mask) for row_mask in (has_value, is_answered))
    return 2 * present_count < answered_count or present_count == 1 < answered_count


def redact_settings(
    study: Study, dataset: AlignedDataset, settings: Sequence[ResolvedSetting]
) -> list[ResolvedSetting]:
    """Return the distinct `settings` after replacing each rare name with a placeholder."""
    redacted = []
    for setting in settings:
        if setting.basis == "open":
            setting = replace(setting, subject=_redact_name(study, dataset, setting.subject))
        elif setting.topic == "errors":
            setting = replace(setting, value=_redact_name(study, dataset, setting.value))
        redacted.append(setting)
    return list(dict.fromkeys(redacted))


def redact_notes(study: Study, dataset: AlignedDataset, notes: Sequence[Message]) -> list[Message]:
    """Return `notes` with a placeholder for each `column` parameter that is a rare name."""
    redacted = []
    for note in notes:
        if isinstance(column := note.parameters.get("column"), str):
            note = Message(note.code, note.parameters | {"column": _redact_name(study, dataset, column)})
        redacted.append(note)
    return list(dict.fromkeys(redacted))


def _is_name_from_data(table: InputTable, key: str) -> bool:
    if table.log and key in map(normalize_column_name, table.log.metrics):
        return False
    # A dotted name ends in the key of a nested map.
    is_derived = key in table.named_score_columns or key in table.score_fields or "." in key
    return is_derived or not (table.has_header or table.is_spreadsheet)


def _count_cases(dataset: AlignedDataset, row_mask: Bools) -> int:
    """Return the number of cases that have a row in `row_mask`."""
    item_mask = dataset.reduce_across_systems((row_mask[rows] for rows in dataset.system_grids), np.logical_or, False)
    return dataset.count_cases(np.flatnonzero(item_mask))


def _redact_name(study: Study, dataset: AlignedDataset, name: str) -> str:
    """Return a placeholder if `name` is rare, unless it is a failure flag, which is rare because failures are."""
    if not is_rare_name(study, dataset, name):
        return name
    key = normalize_column_name(name)
    for table in dataset.table.tables:
        if key in table.score_fields:
            score_key = key.removesuffix(f"_{normalize_column_name(table.score_fields[key])}")
            return _PLACEHOLDER if is_rare_name(study, dataset, score_key) else name
        if key in table.named_score_columns:
            return _PLACEHOLDER
    is_plain_key = all(column.header.isidentifier() for column in dataset.table.get_column(name) if column)
    is_log_field = any(table.log and key in table.columns for table in dataset.table.tables)
    return name if is_plain_key and (is_log_field or is_failure_column(name)) else _PLACEHOLDER
