"""Reads EvalPlus's eval_results.json."""

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, Response, ToolFile
from evalreport.readers.common.json_values import reject_duplicate_keys


def read_export(file: ToolFile) -> Export:
    responses = []
    for task_id, samples in file.json["eval"].items():
        for sample in samples:
            scores = {"base": sample["base_status"] == "pass"}
            if sample.get("plus_status") is not None:
                scores["plus"] = scores["base"] and sample["plus_status"] == "pass"
            responses.append(Response(id=task_id, scores=scores, fields={"output": sample.get("solution")}))
    reject_duplicate_keys(file.input_file)
    return Export(
        "EvalPlus",
        responses,
        declared_metrics={"base": PROPORTION_METRIC, "plus": PROPORTION_METRIC},
        primary_metric="plus",
        has_repeats=True,
    )
