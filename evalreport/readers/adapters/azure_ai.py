"""Reads the result of `evaluate()` in the Azure AI evaluation SDK."""

import re
from typing import Any

from evalreport.readers.adapters.base import (
    DeclaredMetric,
    Export,
    JsonObject,
    Response,
    ToolFile,
    find_dataset_id,
    infer_direction,
    is_score_column,
    select_prefixed_fields,
    to_number,
)
from evalreport.readers.common.conversations import remove_replies
from evalreport.utils.column_names import QUESTION_COLUMNS_BY_FORMAT

_QUESTION_FIELDS = QUESTION_COLUMNS_BY_FORMAT["azure_ai"]
_RUN_SPECIFIC_FIELDS = ("response", "answer", "context", "line_number")
_NON_SCORE_COLUMN = re.compile(
    r".*(_threshold|_tokens|_reason|_result|_passed|_status|_model|_properties|\.gpt_\w+|_sample_\w+)"
)
_EVALUATOR_STATUS_COLUMN = re.compile(r"outputs\..+\..+_status")
_PASSED_BY_RESULT = {"pass": True, "fail": False}


def read_export(file: ToolFile) -> Export:
    rows = file.json["rows"]
    reported_means = file.json.get("metrics") or {}
    column_by_metric = {
        column if column in file.requested_columns else column.removeprefix("outputs."): column
        for column in _find_score_columns(rows)
    }
    return Export(
        "Azure AI evaluation",
        [_build_response(row, column_by_metric) for row in rows],
        declared_metrics={metric: _infer_column_direction(rows, column) for metric, column in column_by_metric.items()},
        reported_means={
            metric: reported_means.get(column.removeprefix("outputs.")) for metric, column in column_by_metric.items()
        },
    )


def _find_score_columns(rows: list[JsonObject]) -> list[str]:
    # An evaluator's columns are outputs.EVALUATOR.NAME. The target's columns are outputs.NAME.
    evaluator_columns = dict.fromkeys(
        column for row in rows for column in row if column.startswith("outputs.") and column.count(".") > 1
    )
    return [
        column
        for column in evaluator_columns
        if not _NON_SCORE_COLUMN.fullmatch(column)
        and is_score_column(row.get(column) for row in rows)
        and not _is_duplicate_column(rows, column)
    ]


def _is_duplicate_column(rows: list[JsonObject], column: str) -> bool:
    """Return whether `column` is NAME_score and equals NAME. Newer versions write each score under both."""
    original = column.removesuffix("_score")
    if original == column or not any(original in row for row in rows):
        return False
    return all(row.get(column) == row.get(original) for row in rows)


def _build_response(row: JsonObject, column_by_metric: dict[str, str]) -> Response:
    inputs = select_prefixed_fields(row, "inputs.")
    question_fields = [field for field in _QUESTION_FIELDS if field in inputs][:1]
    if not question_fields:
        question_fields = [field for field in inputs if field not in _RUN_SPECIFIC_FIELDS]
    # An evaluator's status concerns only its own score, which is then null, and not the whole response.
    fields = {
        column: value
        for column, value in row.items()
        if column not in column_by_metric.values() and not _EVALUATOR_STATUS_COLUMN.fullmatch(column)
    }
    return Response(
        id=find_dataset_id(inputs),
        question={field: remove_replies(inputs[field]) for field in question_fields} or None,
        scores={metric: to_number(row.get(column)) for metric, column in column_by_metric.items()},
        fields=fields | inputs,
    )


def _infer_column_direction(rows: list[JsonObject], column: str) -> DeclaredMetric:
    def get_related_cell(row: JsonObject, suffix: str) -> Any:
        return row.get(f"{column}_{suffix}", row.get(f"{column.removesuffix('_score')}_{suffix}"))

    return infer_direction(
        (row.get(column), get_related_cell(row, "threshold"), _PASSED_BY_RESULT.get(get_related_cell(row, "result")))
        for row in rows
    )
