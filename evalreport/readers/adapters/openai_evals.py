"""Reads the event log that `oaieval` writes for an eval of the OpenAI Evals framework."""

from statistics import fmean

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, JsonObject, Response, ToolFile
from evalreport.readers.log_notes import LogNote
from evalreport.utils.grouping import group_by_key


def read_export(file: ToolFile) -> Export:
    spec = file.rows[0]["spec"]
    final_report = next((row["final_report"] for row in file.rows if "final_report" in row), None)
    events_by_sample = group_by_key((row["sample_id"], row) for row in file.rows if row.get("sample_id") is not None)
    system = ", ".join(spec["completion_fns"])
    match_counts = [sum(event["type"] == "match" for event in events) for events in events_by_sample.values()]
    # The reported accuracy is a mean over match events, which is the mean over samples if none has two.
    is_accuracy_comparable = max(match_counts, default=0) == 1
    return Export(
        "OpenAI Evals",
        [_build_response(sample_id, system, events) for sample_id, events in events_by_sample.items()],
        declared_metrics={"accuracy": PROPORTION_METRIC},
        primary_metric="accuracy",
        reported_means={"accuracy": final_report.get("accuracy")} if final_report and is_accuracy_comparable else {},
        notes=(LogNote.UNFINISHED(),) if final_report is None else (),
    )


def _build_response(sample_id: str, system: str, events: list[JsonObject]) -> Response:
    """Return the response of one sample. A metric that it records several times is averaged."""
    data_by_type = group_by_key((event["type"], event["data"]) for event in events)
    values_by_name = group_by_key(item for data in data_by_type.get("metrics", ()) for item in data.items())
    if matches := data_by_type.get("match"):
        values_by_name["accuracy"] = [match["correct"] for match in matches]

    scores = {}
    fields = {}
    for name, values in values_by_name.items():
        if all(isinstance(value, int | float) for value in values):
            scores[name] = fmean(values)
        elif values[-1] is not None:
            fields[name] = values[-1]
    if samplings := data_by_type.get("sampling"):
        fields |= {"input": samplings[0].get("prompt"), "output": samplings[0].get("sampled")}
    if matches:
        fields["target"] = matches[0].get("expected")
    return Response(id=sample_id, system=system, scores=scores, failed="error" in data_by_type, fields=fields)
