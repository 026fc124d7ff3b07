"""Reads the events of a Braintrust experiment, from its API or from a download."""

from collections.abc import Collection
from statistics import fmean

from evalreport.readers.adapters.base import (
    DeclaredMetric,
    Export,
    JsonObject,
    Response,
    ToolFile,
    select_prefixed_fields,
)
from evalreport.readers.common.json_values import parse_json_cell
from evalreport.utils.grouping import group_by_key


def read_export(file: ToolFile) -> Export:
    events = file.json["events"] if "events.root_span_id" in file.preview.keys else file.rows
    spans_by_trace = group_by_key((span["root_span_id"], span) for span in events)
    responses = [_build_response(spans, file.requested_columns) for spans in spans_by_trace.values()]
    # A scorer that raised an exception writes no score, and one that skipped the case writes null. Both are missing.
    missing_scores = dict.fromkeys(name for response in responses for name in response.scores)
    for response in responses:
        response.scores = missing_scores | response.scores
    # A score lies between 0 and 1, but events do not state its direction.
    return Export("Braintrust", responses, declared_metrics=dict.fromkeys(missing_scores, DeclaredMetric(scale=(0, 1))))


def _build_response(spans: list[JsonObject], requested_columns: Collection[str]) -> Response:
    """Return the response of one trace. The root span has the case, and each scorer's span has its score."""
    root = min(spans, key=lambda span: bool(parse_json_cell(span.get("span_parents"))))
    scores_by_metric: dict[str, list[float]] = {}
    for span in spans:
        for name, score in _get_nested_fields(span, "scores").items():
            metric = f"scores.{name}" if f"scores.{name}" in requested_columns else name
            scores = scores_by_metric.setdefault(metric, [])
            if score is not None:
                scores.append(float(score))
    texts = {"input": root["input"], "output": root.get("output"), "target": root.get("expected")}
    # Span ids differ between runs, so the input identifies the case.
    return Response(
        question=parse_json_cell(root["input"]),
        scores={metric: fmean(scores) if scores else None for metric, scores in scores_by_metric.items()},
        failed=bool(root.get("error")),
        fields=_get_nested_fields(root, "metadata") | texts,
    )


def _get_nested_fields(span: JsonObject, key: str) -> JsonObject:
    """Return the object under `key`, whether it is nested, JSON text, or flattened to `key.NAME` columns."""
    return (parse_json_cell(span.get(key)) or {}) | select_prefixed_fields(span, f"{key}.")
