"""Runs an adapter on a file, and converts its `Export` to the records of each system."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalreport.readers.adapters.base import Export, Response
from evalreport.readers.common.columns import QUESTION_HASH_COLUMN, add_metadata_columns, add_prefix_if_reserved
from evalreport.readers.common.json_values import USE_ORIGINAL_FILE_HINT, compute_short_hash, to_number, to_text
from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.common.tool_file import ToolFile
from evalreport.readers.detection import FilePreview
from evalreport.readers.input_file import InputFile
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import (
    ATTEMPT_COLUMN,
    EXCLUSION_KEY,
    ID_COLUMN,
    REPEAT_COLUMN,
    CellValue,
    DeclaredMetric,
    RunRecords,
)
from evalreport.readers.registry import Adapter
from evalreport.schema.messages import Message
from evalreport.utils import limits
from evalreport.utils.column_names import is_failure_column
from evalreport.utils.errors import InputError, format_option, quote_value
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import normalize_column_name, to_cell_text

_DUPLICATE_CLUSTER_COLUMN = "same_question"
_RESERVED_COLUMNS = (ID_COLUMN, REPEAT_COLUMN, ATTEMPT_COLUMN, QUESTION_HASH_COLUMN, _DUPLICATE_CLUSTER_COLUMN)


def read_with_adapter(
    adapter: Adapter, input_file: InputFile, preview: FilePreview, requested_columns: Collection[str]
) -> list[RunRecords] | None:
    """Return the records of each system, or None if the adapter declines the file."""
    file = ToolFile(input_file, preview, requested_columns)
    try:
        export: Export | None = adapter.load_module().read_export(file)
        return _convert_export(export, file) if export else None
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        # Adapters assume a well-formed file, so these exceptions mean that the file is malformed.
        if isinstance(error, KeyError):
            problem = f"has no {quote_value(error.args[0])}"
        else:
            problem = "has a value of an unexpected type"
        raise InputError(
            f"{file.path}: looks like a file of {adapter.name}, but a record {problem}; {USE_ORIGINAL_FILE_HINT}"
        ) from None


def _convert_export(export: Export, file: ToolFile) -> list[RunRecords]:
    metric_names = list(dict.fromkeys(name for response in export.responses for name in response.scores))
    if not metric_names:
        raise InputError(f"{file.path}: no case in this {export.tool} file has a score; run the evaluation again")
    limits.require_at_most(len(metric_names), limits.MAX_COLUMNS, f"{file.path}: metrics", "keep only those you need")
    _check_reported_totals(replace(export, responses=_select_counted_responses(export, file.path)), file.path)
    check_response_count(export.expected_count, file.path)

    selected_metrics, selection_notes = _select_metrics(export, metric_names, file.requested_columns)
    metrics = {}
    for name in selected_metrics:
        declared = export.declared_metrics.get(name, DeclaredMetric())
        metrics[_get_column_name(name)] = declared.drop_scale_if_exceeded(_collect_scores(export, name))

    responses_by_system = group_by_key((to_text(response.system), response) for response in export.responses)
    system_count = len(responses_by_system)
    limits.require_at_most(system_count, limits.MAX_SYSTEMS, f"{file.path}: systems", "compare fewer at a time")
    is_incomplete = sum(response.attempt == 1 for response in export.responses) < export.expected_count
    planned_count = math.ceil(export.expected_count / system_count) if is_incomplete else 0
    logs = []
    for system, responses in responses_by_system.items():
        rows = list(_iter_rows(responses, metric_names, export.has_repeats or export.planned_repeats > 1, file.path))
        fields = [response.fields for response in responses]
        # An error message is long text, which becomes a column only if it is requested.
        requested_columns = {*file.requested_columns, *filter(is_failure_column, set().union(*fields))}
        add_metadata_columns(rows, fields, "fields", requested_columns, {*_RESERVED_COLUMNS, *metric_names})
        if export.planned_repeats > 1:
            rows = [{REPEAT_COLUMN: 1, **row} for row in rows]

        notes = [*export.notes, *selection_notes]
        counted_responses = _select_counted_responses(replace(export, responses=responses), file.path)
        if failed_count := sum(response.failed for response in counted_responses):
            notes.append(LogNote.FAILED(tool=export.tool, failed=failed_count, total=len(counted_responses)))
        has_duplicates = _DUPLICATE_CLUSTER_COLUMN in rows[0]
        if has_duplicates:
            notes.append(LogNote.SAME_QUESTION())
        logs.append(
            RunRecords(
                system=system,
                rows=rows,
                metrics=metrics,
                has_primary_metric=export.primary_metric in selected_metrics,
                planned_count=planned_count,
                planned_repeats=export.planned_repeats or max(int(row.get(REPEAT_COLUMN) or 0) for row in rows),
                retries=export.retries,
                has_user_fields=export.has_user_fields,
                suspect_columns=dict(export.suspect_columns),
                cluster=_DUPLICATE_CLUSTER_COLUMN if has_duplicates else None,
                fingerprint=QUESTION_HASH_COLUMN if any(QUESTION_HASH_COLUMN in row for row in rows) else None,
                files=tuple((related.path.name, related.sha256) for related in file.related_files),
                notes=tuple(notes),
            )
        )
    return logs


def _select_metrics(
    export: Export, metric_names: list[str], requested_columns: Collection[str]
) -> tuple[list[str], list[Message]]:
    """Return the default and requested metrics, the primary one first, and any note about the omitted ones."""
    requested_keys = set(map(normalize_column_name, requested_columns))
    requested_metrics = [name for name in metric_names if normalize_column_name(name) in requested_keys]
    default_metrics = [name for name in export.default_metrics if name in metric_names] or metric_names
    selected = sorted(
        dict.fromkeys(default_metrics + requested_metrics), key=lambda name: name != export.primary_metric
    )
    omitted = [name for name in metric_names if name not in selected]
    if omitted and not requested_metrics:
        return selected, [LogNote.MORE_METRICS(tool=export.tool, count=len(omitted), names=omitted[:3])]
    return selected, []


def _get_column_name(metric_name: str) -> str:
    return add_prefix_if_reserved(metric_name, "scores", _RESERVED_COLUMNS)


def _collect_scores(export: Export, metric_name: str) -> list[float]:
    scores = (to_number(response.scores.get(metric_name)) for response in export.responses)
    return [score for score in scores if score is not None]


def _select_counted_responses(export: Export, path: Path) -> list[Response]:
    """Return the responses in the tool's own totals: without excluded ones, and one attempt of each."""
    counted_responses: list[Response] = []
    index_by_case: dict[tuple[str, str], int] = {}
    for response in export.responses:
        case = to_text(response.system), _get_case_id(response, path)
        if response.attempt == 1 or not export.retries or case not in index_by_case:
            index_by_case[case] = len(counted_responses)
            counted_responses.append(response)
        elif export.retries == "last":
            counted_responses[index_by_case[case]] = response
    return [response for response in counted_responses if not response.exclusion]


def _check_reported_totals(export: Export, path: Path) -> None:
    """Raise InputError if the scores do not reproduce a mean or a sum that the tool reports."""

    def check_total(description: str, computed: float, reported: float | None) -> None:
        if reported is not None and not math.isclose(computed, reported, rel_tol=1e-6, abs_tol=export.tolerance):
            raise InputError(
                f"{path}: {description} {computed:.6g} over the cases, but {export.tool}'s own total says "
                f"{reported:.6g}; {USE_ORIGINAL_FILE_HINT}, and choose cases with {format_option('where')}"
            )

    for name, reported_mean in export.reported_means.items():
        scores = _collect_scores(export, name)
        check_total(f"{name} averages", math.fsum(scores) / max(len(scores), 1), to_number(reported_mean))
    for name, reported_sum in export.reported_sums.items():
        check_total(f"{name} sums to", math.fsum(_collect_scores(export, name)), to_number(reported_sum))


def _iter_rows(
    responses: list[Response], metric_names: list[str], has_repeats: bool, path: Path
) -> Iterator[dict[str, CellValue]]:
    """Yield a row for each response.

    Duplicate ids are repeats if the tool has repeats, or if every id occurs equally often. Otherwise the dataset
    merely contains some questions twice, and the duplicates are separate cases in one cluster.
    """
    case_ids = [_get_case_id(response, path) for response in responses]
    first_attempts = (case_id for case_id, response in zip(case_ids, responses, strict=True) if response.attempt == 1)
    distinct_counts = set(Counter(first_attempts).values())
    has_duplicates = max(distinct_counts, default=1) > 1
    has_retries = any(response.attempt > 1 for response in responses)
    duplicates_are_repeats = has_repeats or len(distinct_counts) == 1

    occurrences: Counter[str] = Counter()
    for case_id, response in zip(case_ids, responses, strict=True):
        if response.attempt == 1:
            occurrences[case_id] += 1
        occurrence = max(1, occurrences[case_id])
        row: dict[str, CellValue] = {ID_COLUMN: case_id}
        if has_duplicates and duplicates_are_repeats:
            row[REPEAT_COLUMN] = occurrence
        elif has_duplicates:
            if occurrence > 1:
                row[ID_COLUMN] = f"{case_id}-{occurrence}"
            row[_DUPLICATE_CLUSTER_COLUMN] = compute_short_hash(case_id)
        if response.id is not None and response.question is not None:
            row[QUESTION_HASH_COLUMN] = compute_short_hash(response.question)
        if has_retries:
            row[ATTEMPT_COLUMN] = response.attempt
        if response.exclusion:
            row[EXCLUSION_KEY] = response.exclusion
        scores = dict.fromkeys(metric_names)
        if not response.failed:
            scores |= response.scores
        yield row | {_get_column_name(name): _to_cell(score) for name, score in scores.items()}


def _get_case_id(response: Response, path: Path) -> str:
    if response.id is not None:
        return to_cell_text(response.id)
    if response.question in (None, {}):
        raise InputError(f"{path}: a record has neither an id nor an input to identify its case; export those too")
    return compute_short_hash(response.question)


def _to_cell(score: Any) -> CellValue:
    """Return a score as a cell. A string is unchanged, and is parsed later like a cell of any table."""
    if isinstance(score, bool):
        return float(score)
    return to_text(score) if isinstance(score, list | dict) else score
