"""Reads terminal-bench's results.json."""

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, Response, ToolFile


def read_export(file: ToolFile) -> Export:
    responses = [
        Response(
            id=trial["task_id"],
            scores={"resolved": trial.get("is_resolved")},
            failed=trial.get("is_resolved") is None,
            fields={
                "failure_mode": trial.get("failure_mode"),
                "tokens_in": trial.get("total_input_tokens"),
                "tokens_out": trial.get("total_output_tokens"),
            },
        )
        for trial in file.json["results"]
    ]
    return Export(
        "terminal-bench",
        responses,
        declared_metrics={"resolved": PROPORTION_METRIC},
        has_repeats=True,
        has_user_fields=False,
        reported_sums={"resolved": file.json.get("n_resolved")},
    )
