"""Reads MLflow's eval_results_table.json, or a result table that was saved from pandas."""

import re

from evalreport.readers.adapters.base import (
    HIGHER_IS_BETTER,
    LOWER_IS_BETTER,
    Export,
    JsonObject,
    Response,
    ToolFile,
    find_dataset_id,
)
from evalreport.readers.common.conversations import parse_nested_cell
from evalreport.utils.column_names import QUESTION_COLUMNS_BY_FORMAT

_SCORE_COLUMN = re.compile(r".+/(score|value)")
_HIGHER_IS_BETTER_COLUMN = re.compile(
    r"(exact_match|rouge\w+|bleu|\w+_at_\d+|answer_(similarity|correctness|relevance)|faithfulness|relevance)/.*"
)
_LOWER_IS_BETTER_COLUMN = re.compile(r"(toxicity|flesch_kincaid_grade_level|ari_grade_level)/v1/score")
_QUESTION_COLUMNS = QUESTION_COLUMNS_BY_FORMAT["mlflow"]
_RUN_SPECIFIC_COLUMN = re.compile(
    r".*/.*|outputs?|predictions?|response|result|context|source_documents|latency|token_count"
)


def read_export(file: ToolFile) -> Export | None:
    is_mlflow_artifact = "data[]" in file.preview.keys
    # A saved table is read as a plain table if it has an id column or no question column.
    has_id_column = find_dataset_id({key: True for key in file.preview.keys if "." not in key}) is not None
    if not is_mlflow_artifact and (has_id_column or file.preview.keys.isdisjoint(_QUESTION_COLUMNS)):
        return None
    columns = dict.fromkeys(column for row in file.rows for column in row)
    score_columns = [column for column in columns if _SCORE_COLUMN.fullmatch(column)]
    if not score_columns:
        return None
    question_columns = [column for column in _QUESTION_COLUMNS if column in columns][:1]
    if not question_columns:
        question_columns = [column for column in columns if not _RUN_SPECIFIC_COLUMN.fullmatch(column)]

    metrics = [column for column in score_columns if not _is_expectation(column, file.rows)]
    declared_metrics = {metric: HIGHER_IS_BETTER for metric in metrics if _HIGHER_IS_BETTER_COLUMN.fullmatch(metric)}
    declared_metrics |= {metric: LOWER_IS_BETTER for metric in metrics if _LOWER_IS_BETTER_COLUMN.fullmatch(metric)}
    responses = [_build_response(row, question_columns, metrics) for row in file.rows]
    return Export("MLflow", responses, declared_metrics)


def _is_expectation(column: str, rows: list[JsonObject]) -> bool:
    """Return whether `column` is an expectation of the dataset, which MLflow writes as NAME/value like a score."""
    name = column.removesuffix("/value")
    first_row = next((row for row in rows if row.get(column) is not None), {})
    assessments = parse_nested_cell(first_row.get("assessments"))
    if not isinstance(assessments, list):
        return name.startswith("expected_")
    matches = [assessment for assessment in assessments if assessment.get("assessment_name") == name]
    # A scorer's feedback takes precedence over an expectation with the same name.
    return bool(matches) and not any(assessment.get("feedback") for assessment in matches)


def _build_response(row: JsonObject, question_columns: list[str], metrics: list[str]) -> Response:
    scores = {}
    for metric in metrics:
        scorer = metric.rpartition("/")[0]
        scores[metric] = None if row.get(f"{scorer}/error_message") else row.get(metric)
    return Response(
        id=find_dataset_id(row),
        question={column: row[column] for column in question_columns},
        scores=scores,
        failed=bool(row.get("error_message")) or row.get("state") == "ERROR",
        # A scorer's error concerns only its own score, and not the whole response.
        fields={
            column: value
            for column, value in row.items()
            if column not in metrics and not column.endswith("/error_message")
        },
    )
