"""Reads a Ragas result that was saved from `to_pandas()`."""

import re

from evalreport.readers.adapters.base import (
    PROPORTION_METRIC,
    DeclaredMetric,
    Export,
    Response,
    ToolFile,
    find_dataset_id,
    is_score_column,
)
from evalreport.readers.common.conversations import remove_replies
from evalreport.utils.column_names import is_failure_column

_PROPORTION_COLUMN = re.compile(
    r"(faithfulness\w*|answer_(correctness|similarity|relevancy)|semantic_similarity|factual_correctness|nv_\w+"
    r"|\w*context_(precision|recall|entity_recall|utilization)\w*|(bleu|rouge|chrf|summary)_score|exact_match"
    r"|string_present|non_llm_string_similarity"
    r"|agent_goal_accuracy|tool_call_(accuracy|f1)|topic_adherence)(\(.*\))?"
)
_NOISE_COLUMN = re.compile(r"noise_sensitivity.*")
_DATASET_COLUMN = re.compile(
    r"user_input|question|answer|ground_truths?|response|reference\w*|\w*contexts|\w+_ids|rubrics"
    r"|Unnamed: [\d.]+|index"
)
_USER_ADDED_COLUMN = re.compile(r"(?i)model|system|repeat|epoch|trial|attempt")


def read_export(file: ToolFile) -> Export | None:
    headers = file.preview.keys
    if not any(_PROPORTION_COLUMN.fullmatch(header) or _NOISE_COLUMN.fullmatch(header) for header in headers):
        return None
    # A table to which the user has added an id, system, repeat or attempt column is read as a plain table.
    has_id_column = find_dataset_id(dict.fromkeys(headers, True)) is not None
    if has_id_column or any(map(_USER_ADDED_COLUMN.fullmatch, headers)):
        return None

    columns = dict.fromkeys(column for row in file.rows for column in row if not _DATASET_COLUMN.fullmatch(column))
    metrics = [
        column
        for column in columns
        if not is_failure_column(column) and is_score_column(row.get(column) for row in file.rows)
    ]
    responses = [
        Response(
            question=remove_replies(row.get("user_input", row.get("question"))),
            scores={metric: row.get(metric) for metric in metrics},
            fields={column: value for column, value in row.items() if column not in metrics},
        )
        for row in file.rows
    ]
    declared_metrics = {}
    for metric in metrics:
        if _NOISE_COLUMN.fullmatch(metric):
            declared_metrics[metric] = DeclaredMetric("lower", (0, 1))
        elif _PROPORTION_COLUMN.fullmatch(metric):
            declared_metrics[metric] = PROPORTION_METRIC
    return Export("Ragas", responses, declared_metrics)
