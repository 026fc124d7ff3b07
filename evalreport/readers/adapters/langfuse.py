"""Reads Langfuse's export of traces or of scores."""

from contextlib import suppress
from statistics import fmean
from typing import Any

import msgspec

from evalreport.readers.adapters.base import Export, JsonObject, Response, ToolFile
from evalreport.readers.common.json_values import parse_json_cell
from evalreport.utils.grouping import group_by_key

_NON_SCORE_COLUMNS = ("input", "output", "tags")


def read_export(file: ToolFile) -> Export:
    if "bookmarked" in file.preview.keys:
        # The trace of an item whose task raised has no input or metadata, so it is known only as a count.
        responses = [
            response
            for response in _convert_traces(file.rows)
            if response.id is not None or response.question is not None or _has_score(response)
        ]
        return Export("Langfuse", responses, expected_count=len(file.rows))
    return Export("Langfuse", _convert_scores(file.rows))


def _convert_traces(rows: list[JsonObject]) -> list[Response]:
    """Return a response for each trace. A score column is one whose cells are lists of numbers."""
    scores_by_row = [
        {column: _average_list_cell(cell) for column, cell in row.items() if column not in _NON_SCORE_COLUMNS}
        for row in rows
    ]
    metrics = dict.fromkeys(column for scores in scores_by_row for column, score in scores.items() if score is not None)
    responses = []
    for row, scores in zip(rows, scores_by_row, strict=True):
        metadata = parse_json_cell(row.get("metadata"))
        if not isinstance(metadata, dict):
            metadata = {}
        metadata = {key: _decode_json_string(value) for key, value in metadata.items()}
        responses.append(
            Response(
                # The `id` column is the trace id, which differs between runs.
                id=metadata.get("dataset_item_id"),
                question=parse_json_cell(row["input"]),
                scores={metric: scores.get(metric) for metric in metrics},
                fields={column: cell for column, cell in row.items() if column not in metrics} | metadata,
            )
        )
    return responses


def _has_score(response: Response) -> bool:
    return any(score is not None for score in response.scores.values())


def _decode_json_string(value: Any) -> Any:
    """Return `value` without the JSON encoding that some versions of the SDK apply to a metadata string."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _average_list_cell(cell: Any) -> float | None:
    """Return the mean of a cell that is a non-empty list of numbers, else None."""
    values = parse_json_cell(cell)
    if isinstance(values, list) and values and all(isinstance(value, int | float) for value in values):
        return fmean(values)
    return None


def _convert_scores(rows: list[JsonObject]) -> list[Response]:
    """Return a response for each trace id. These differ between runs, so two runs cannot be paired."""
    score_rows = [row for row in rows if row["dataType"] in ("NUMERIC", "BOOLEAN") and row["traceId"]]
    missing_scores = dict.fromkeys(row["name"] for row in score_rows)
    responses = []
    for trace_id, trace_rows in group_by_key((row["traceId"], row) for row in score_rows).items():
        values_by_metric = group_by_key((row["name"], float(row["value"])) for row in trace_rows)
        scores = {metric: fmean(values) for metric, values in values_by_metric.items()}
        responses.append(Response(id=trace_id, scores=missing_scores | scores))
    return responses
