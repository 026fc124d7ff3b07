"""Reads a DeepEval test run."""

import re
from collections import Counter
from statistics import fmean

from evalreport.readers.adapters.base import (
    NOT_APPLICABLE,
    DeclaredMetric,
    Export,
    JsonObject,
    Response,
    ToolFile,
    infer_direction,
)
from evalreport.utils.grouping import group_by_key

_OVERALL_METRIC = "success"
_SPAN_LISTS = ("agentSpans", "toolSpans", "retrieverSpans", "llmSpans", "baseSpans")
# What distinguishes the cases of one test: evaluate() numbers them, and pytest appends their parameters.
_CASE_NAME_SUFFIX = re.compile(r"(?s)(?<=test_case)_\d+$|\[.*")


def read_export(file: ToolFile) -> Export:
    run = file.json.get("testRunData", file.json)
    cases = [*run["testCases"], *run.get("conversationalTestCases", ())]
    responses = [_build_response(case) for case in cases]
    _add_absent_metrics(cases, responses)
    _add_span_scores(cases, responses)
    for case, response in zip(cases, responses, strict=True):
        applicable_scores = [score for score in response.scores.values() if score != NOT_APPLICABLE]
        response.failed = not applicable_scores
        # DeepEval leaves `success` true when it skips a metric.
        response.scores[_OVERALL_METRIC] = None if None in applicable_scores else case.get("success")
    _assign_attempt_numbers(cases, responses)

    results_by_case = [_list_results(case) for case in cases]
    results_by_metric = group_by_key((result["name"], result) for results in results_by_case for result in results)
    declared_metrics = {name: _infer_metric(results) for name, results in results_by_metric.items()}
    # DeepEval's totals pool the results of a metric that a case has twice, so they cannot be checked.
    pooled_metrics = {
        name
        for results in results_by_case
        for name, count in Counter(result["name"] for result in results).items()
        if count > 1
    }
    # They also omit the spans of a case without metricsData.
    for case, results in zip(cases, results_by_case, strict=True):
        if case.get("metricsData") is None:
            pooled_metrics.update(result["name"] for result in results)
    return Export(
        "DeepEval",
        responses,
        declared_metrics=declared_metrics | {_OVERALL_METRIC: DeclaredMetric("higher", (0, 1), is_overall=True)},
        primary_metric=_OVERALL_METRIC,
        reported_sums={
            total["metric"]: sum(total["scores"])
            for total in run.get("metricsScores", ())
            if not total.get("errors") and total["metric"] not in pooled_metrics
        },
    )


def _build_response(case: JsonObject) -> Response:
    """Return the response with the scores of the case itself, without those of its spans."""
    scores: JsonObject = {}
    for result in case.get("metricsData") or ():
        _add_score(scores, result["name"], _get_score(result))
    first_user_turn = next((turn["content"] for turn in case.get("turns", ()) if turn["role"] == "user"), None)
    metadata = case.get("metadata") or case.get("additionalMetadata") or {}
    standard_fields = {
        "input": case.get("input"),
        "output": case.get("actualOutput"),
        "target": case.get("expectedOutput"),
        "latency_s": case.get("completionTime"),
        "cost_usd": case.get("tokenCost"),
        # This is an index or the name of a pytest function, so it is not usable as an id.
        "name": case.get("name"),
    }
    return Response(
        question=case.get("input") or case.get("scenario") or first_user_turn,
        scores=scores,
        fields=metadata | standard_fields,
    )


def _add_score(scores: JsonObject, name: str, score: float | None) -> None:
    """Add `score` to `scores`, under "NAME (2)" if the case uses the metric a second time."""
    if name in scores:
        use_count = sum(other == name or other.startswith(f"{name} (") for other in scores)
        name = f"{name} ({use_count + 1})"
    scores[name] = score


def _get_score(result: JsonObject) -> float | None:
    return None if result.get("error") else result.get("score")


def _add_absent_metrics(cases: list[JsonObject], responses: list[Response]) -> None:
    """Mark a metric that a case lacks as missing if another case of the same test has it, else as not applicable."""
    all_metrics = dict.fromkeys((name for response in responses for name in response.scores), NOT_APPLICABLE)
    tests = [("turns" in case, _CASE_NAME_SUFFIX.sub("", case.get("name") or "")) for case in cases]
    for test_responses in group_by_key(zip(tests, responses, strict=True)).values():
        test_metrics = dict.fromkeys(name for response in test_responses for name in response.scores)
        for response in test_responses:
            response.scores = all_metrics | test_metrics | response.scores


def _add_span_scores(cases: list[JsonObject], responses: list[Response]) -> None:
    """Add each span metric's mean over a case's spans. It applies to the cases that have a span of that name."""
    spans_by_case = [_list_spans(case) for case in cases]
    span_names_by_metric: dict[str, set[str]] = {}
    for span in (span for spans in spans_by_case for span in spans):
        for result in span.get("metricsData") or ():
            span_names_by_metric.setdefault(result["name"], set()).add(span.get("name", ""))

    for spans, response in zip(spans_by_case, responses, strict=True):
        for metric, span_names in span_names_by_metric.items():
            scores = []
            for span in spans:
                if span.get("name", "") in span_names:
                    results = [result for result in span.get("metricsData") or () if result["name"] == metric]
                    scores += [_get_score(result) for result in results] or [None]
            valid_scores = [score for score in scores if score is not None]
            mean = fmean(valid_scores) if scores and len(valid_scores) == len(scores) else None
            if not scores:
                response.scores.setdefault(metric, NOT_APPLICABLE)
            elif response.scores.get(metric, NOT_APPLICABLE) == NOT_APPLICABLE:
                response.scores[metric] = mean
            else:
                _add_score(response.scores, metric, mean)


def _assign_attempt_numbers(cases: list[JsonObject], responses: list[Response]) -> None:
    """Number the reruns of a failed test, which have its name and its question. DeepEval counts them all."""
    failed_attempts: dict[str, int] = {}
    for case, response in zip(cases, responses, strict=True):
        test = repr((case.get("name"), response.question))
        response.attempt = failed_attempts.pop(test, 0) + 1
        if case.get("name") and not case.get("success"):
            failed_attempts[test] = response.attempt


def _list_spans(case: JsonObject) -> list[JsonObject]:
    trace = case.get("trace") or {}
    return [span for key in _SPAN_LISTS for span in trace.get(key) or ()]


def _list_results(case: JsonObject) -> list[JsonObject]:
    """Return the metric results of the case and of its spans."""
    return [result for owner in (case, *_list_spans(case)) for result in owner.get("metricsData") or ()]


def _infer_metric(results: list[JsonObject]) -> DeclaredMetric:
    """Return the metric with the direction that its verdicts imply. That of Toxicity differs between versions."""
    verdicts = [
        (result.get("score"), result.get("threshold"), result.get("success"))
        for result in results
        if not result.get("error")
    ]
    direction = infer_direction(verdicts).better
    # On a scale of 0 to 1, a threshold of 1 makes sense only as a lower bound.
    if direction is None and {threshold for _, threshold, _ in verdicts} == {1}:
        direction = "higher"
    return DeclaredMetric(direction, (0, 1))
