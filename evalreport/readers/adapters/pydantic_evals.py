"""Reads a pydantic-evals report, as `EvaluationReportAdapter` writes it."""

import re
from collections.abc import Iterable

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, JsonObject, Response, ToolFile

_AUTOMATIC_CASE_NAME = re.compile(r"Case \d+")


def read_export(file: ToolFile) -> Export:
    cases = [*file.json["cases"], *file.json.get("failures", ())]
    assertion_names = [name for case in cases for name in case.get("assertions", ())]
    score_names = [name for case in cases for name in case.get("scores", ())]
    metrics = dict.fromkeys(assertion_names + score_names)
    return Export(
        "pydantic-evals",
        [_build_response(case, metrics) for case in cases],
        declared_metrics=dict.fromkeys(assertion_names, PROPORTION_METRIC),
        has_repeats=True,
    )


def _build_response(case: JsonObject, metrics: Iterable[str]) -> Response:
    case_name = case.get("source_case_name") or case["name"]
    results = case.get("assertions", {}) | case.get("scores", {})
    # The report does not say which metrics a failed evaluator would have scored, so every absent one is missing.
    scores: JsonObject = dict.fromkeys(metrics) if case.get("evaluator_failures") else {}
    scores |= {metric: result["value"] for metric, result in results.items()}

    metadata = case.get("metadata")
    fields = metadata if isinstance(metadata, dict) else {}
    fields = fields | case.get("attributes", {}) | case.get("metrics", {})
    fields |= {label: result["value"] for label, result in case.get("labels", {}).items()}
    fields |= {
        "input": case.get("inputs"),
        "output": case.get("output"),
        "target": case.get("expected_output"),
        "latency_s": case.get("task_duration"),
    }
    return Response(
        id=None if _AUTOMATIC_CASE_NAME.fullmatch(case_name) else case_name,
        question=case.get("inputs"),
        scores=scores,
        failed="error_message" in case,
        fields=fields,
    )
