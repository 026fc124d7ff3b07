"""Reads the report of the SWE-bench harness."""

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, Response, ToolFile
from evalreport.readers.log_notes import LogNote

_SUSPECT_COLUMN = "not_evaluated"


def read_export(file: ToolFile) -> Export:
    """Return every instance with its official score: one that is not resolved is 0, whatever the cause."""
    report = file.json

    def collect_ids(*outcomes: str) -> set[str]:
        return {instance_id for outcome in outcomes for instance_id in report.get(f"{outcome}_ids", ())}

    # error_ids includes patches that do not apply. Only newer reports separate the failures of the environment.
    causes = dict.fromkeys(collect_ids("infra_failure" if "infra_failure_ids" in report else "error"), "harness")
    causes |= dict.fromkeys(collect_ids("incomplete"), "no prediction")
    resolved_ids = collect_ids("resolved")
    # submitted_ids is only a fallback, because predictions may be submitted for more instances than were run.
    other_ids = collect_ids("error", "empty_patch", "unresolved" if "unresolved_ids" in report else "submitted")
    responses = [
        Response(
            id=instance_id,
            scores={"resolved": instance_id in resolved_ids},
            fields={"repo": instance_id.rpartition("-")[0], _SUSPECT_COLUMN: causes.get(instance_id)},
        )
        for instance_id in sorted(resolved_ids | other_ids | causes.keys())
    ]
    has_note = causes and _SUSPECT_COLUMN not in file.requested_columns
    return Export(
        "SWE-bench",
        responses,
        declared_metrics={"resolved": PROPORTION_METRIC},
        reported_sums={"resolved": report.get("resolved_instances")},
        expected_count=report.get("total_instances", 0),
        suspect_columns={_SUSPECT_COLUMN: "that SWE-bench counts as unresolved, but may not have evaluated"},
        notes=(LogNote.NOT_EVALUATED(count=len(causes), total=len(responses)),) if has_note else (),
    )
