"""Reads a LangSmith experiment that was saved from `to_pandas()` or `get_test_results()`."""

from evalreport.readers.adapters.base import Export, Response, ToolFile, is_score_column, select_prefixed_fields


def read_export(file: ToolFile) -> Export | None:
    # LangSmith flattens its columns, so a nested `feedback` object is from another tool.
    if "feedback" in file.preview.keys:
        return None
    feedback_by_row = [
        select_prefixed_fields(row, "feedback.", keep_prefix_for=file.requested_columns) for row in file.rows
    ]
    feedback_names = dict.fromkeys(name for feedback in feedback_by_row for name in feedback)
    metrics = [name for name in feedback_names if is_score_column(feedback.get(name) for feedback in feedback_by_row)]
    responses = [
        Response(
            # The `id` column is the run id, which differs between experiments.
            id=(row["example_id"] or "") if "example_id" in row else None,
            question=select_prefixed_fields(row, "inputs.") or select_prefixed_fields(row, "input.") or None,
            scores={metric: feedback.get(metric) for metric in metrics},
            failed=bool(row.get("error")),
            fields=row | {"latency_s": row.get("execution_time")},
        )
        for row, feedback in zip(file.rows, feedback_by_row, strict=True)
    ]
    return Export("LangSmith", responses, has_repeats=True)
