"""Reads a score file of the Berkeley Function Calling Leaderboard, with the result file that lists its cases."""

from pathlib import Path

from evalreport.readers.adapters.base import PROPORTION_METRIC, Export, JsonObject, Response, ToolFile
from evalreport.utils.errors import InputError


def read_export(file: ToolFile) -> Export | None:
    if not file.path.name.endswith("_score.json") and not any("valid" in row for row in file.read_first_rows(2)):
        return None
    totals, *failures = file.rows
    failure_by_id = {failure["id"]: failure for failure in failures}
    result_file = file.open_related_file(_find_result_file(file.path))
    model = _find_model_name(file.path)
    responses = [_build_response(row, model, failure_by_id.get(row["id"])) for row in result_file.rows]
    return Export(
        "BFCL",
        responses,
        declared_metrics={"accuracy": PROPORTION_METRIC},
        reported_sums={"accuracy": totals["correct_count"]},
        expected_count=totals["total_count"],
    )


def _build_response(row: JsonObject, model: str, failure: JsonObject | None) -> Response:
    """Return the response of a row of the result file. `failure` is its entry in the score file, if it has one."""
    # BFCL grades the error message of a crashed call as a reply, which passes in the irrelevance categories.
    is_crash = "traceback" in row or str(row.get("result")).startswith("Error during inference")
    return Response(
        id=row["id"],
        system=model,
        scores={"accuracy": failure is None},
        failed=is_crash or "inference_error" in str((failure or {}).get("error")),
        fields={
            "output": row.get("result"),
            "latency_s": row.get("latency"),
            "tokens_in": row.get("input_token_count"),
            "tokens_out": row.get("output_token_count"),
        },
    )


def _find_model_name(score_path: Path) -> str:
    """Return MODEL if the file is in BFCL's score/MODEL/… tree, else an empty string."""
    directories = score_path.absolute().parents
    return next((directory.name for directory in directories if directory.parent.name == "score"), "")


def _find_result_file(score_path: Path) -> Path:
    """Return the result file in the same directory, or in BFCL's result/MODEL/… tree that mirrors score/MODEL/…."""
    filename = score_path.name.removesuffix(".json").removesuffix("_score") + "_result.json"
    score_directory = score_path.absolute().parent
    mirror_directories = [
        ancestor.with_name("result") / score_directory.relative_to(ancestor)
        for ancestor in score_directory.parents
        if ancestor.name == "score"
    ]
    for directory in (score_directory, *mirror_directories):
        if (directory / filename).is_file():
            return directory / filename
    raise InputError(
        f"{score_path}: BFCL's score file lists only the cases that failed; "
        f"put {filename}, which lists them all, in the same directory"
    )
