"""Converts an Inspect AI log to records."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from msgspec.structs import replace

from evalreport.readers.common.columns import (
    QUESTION_HASH_COLUMN,
    STANDARD_COLUMNS,
    TEXT_COLUMNS,
    USAGE_COLUMNS,
    add_metadata_columns,
    add_prefix_if_reserved,
)
from evalreport.readers.common.json_values import JsonObject, decode_json, to_number, to_text
from evalreport.readers.detection import FilePreview
from evalreport.readers.harnesses.inspect_ai.archived_log import ArchivedLog, find_header_member
from evalreport.readers.harnesses.inspect_ai.model import EvalLog, Sample, SampleKey
from evalreport.readers.harnesses.inspect_ai.reducers import MEAN_REDUCER
from evalreport.readers.harnesses.inspect_ai.rows import FALLBACK_COLUMN, build_rows, list_expected_keys, reduce_epochs
from evalreport.readers.harnesses.inspect_ai.sample_text import hash_question
from evalreport.readers.harnesses.inspect_ai.scores import (
    LOG_PERPLEXITY_METRIC,
    ScoreColumns,
    get_column_name,
    read_scores,
)
from evalreport.readers.harnesses.inspect_ai.zip_archive import ZipArchive
from evalreport.readers.input_file import InputFile
from evalreport.readers.log_notes import LogNote
from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN, CellValue, DeclaredMetric, LogOrigin, RunRecords
from evalreport.schema.messages import Message
from evalreport.utils.errors import InputError, format_option, quote_value
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import normalize_column_name

# math.exp overflows above about 709.
_MAX_EXPONENT = 700
# This reducer lists the scores of the epochs instead of combining them.
_COLLECT_REDUCER = "collect"


def read_records(
    input_file: InputFile, preview: FilePreview, requested_columns: Collection[str]
) -> list[RunRecords] | None:
    """Return the records of the log's model, or None for a zip archive that has no Inspect header."""
    location = str(input_file.path)
    if preview.is_json:
        log = decode_json(input_file.text, EvalLog, location)
        return [_convert_log(log, None, requested_columns, location)]
    archive = ZipArchive(input_file)
    header_member = find_header_member(archive)
    if not header_member:
        return None
    archived_log = ArchivedLog(archive, header_member)
    return [_convert_log(archived_log.log, archived_log, requested_columns, location)]


def _convert_log(
    log: EvalLog, archived_log: ArchivedLog | None, requested_columns: Collection[str], location: str
) -> RunRecords:
    # A study that names the repeat column gets the individual epochs, whatever the log's reducer.
    reducer = _get_primary_reducer(log)
    if REPEAT_COLUMN in requested_columns or reducer == _COLLECT_REDUCER:
        reducer = MEAN_REDUCER
    reduced_samples = _collect_reduced_samples(log, reducer)
    samples = log.index_samples() or reduced_samples
    scores = read_scores(log, samples.values(), location)
    if not scores.numeric and not scores.labels:
        raise InputError(
            f"{location}: no sample has a score (the log's status is {quote_value(log.status)}); "
            "score it with `inspect score`, or finish the run with `inspect eval-retry`"
        )

    reserved_columns = {*STANDARD_COLUMNS, QUESTION_HASH_COLUMN, FALLBACK_COLUMN, *scores.numeric, *scores.labels}
    cluster_column = _find_cluster_column(log, reserved_columns)
    balance_columns = _find_balance_columns(log, scores, reserved_columns)
    metrics = scores.declared_metrics | dict.fromkeys(scores.categorical, DeclaredMetric())
    metrics = {name: replace(metric, balance=balance_columns.get(name)) for name, metric in metrics.items()}
    required_columns = {*requested_columns, *balance_columns.values()}
    required_columns |= set(map(normalize_column_name, requested_columns)) & set(USAGE_COLUMNS)
    if cluster_column:
        required_columns.add(cluster_column)
    if archived_log and log.samples:
        # Usage needs the full samples, as text does: only the transcript shows that a response was cached.
        summary_columns = reserved_columns - TEXT_COLUMNS - set(USAGE_COLUMNS)
        archived_log.load_columns(required_columns - summary_columns)
        samples = log.index_samples()

    keys = list_expected_keys(log, samples, location)
    rows = build_rows(
        keys, samples, log.early_stopped_keys if log.samples else set(), scores, required_columns, location
    )
    add_metadata_columns(rows, _collect_metadata(keys, samples), "metadata", required_columns, reserved_columns)
    question_hashes = _add_question_hashes(rows, samples, location)

    notes = list(_iter_notes(log, samples, scores, reducer, requested_columns))
    if reducer == MEAN_REDUCER:
        notes += _check_reported_means(log, scores, required_columns, location)
    elif log.samples:
        logged_reductions = read_scores(log, reduced_samples.values(), location)
        rows = reduce_epochs(rows, scores, reducer, logged_reductions, location)

    primary_metric = _find_score_column(log, log.headline.scorer or "", log.headline.score, scores)
    return RunRecords(
        system=log.eval.model,
        task=log.eval.task,
        rows=rows,
        metrics=dict(sorted(metrics.items(), key=lambda item: item[0] != primary_metric)),
        has_primary_metric=bool(primary_metric) or not scores.categorical,
        cluster=cluster_column,
        planned_repeats=log.epoch_count if REPEAT_COLUMN in rows[0] else 0,
        suspect_columns={FALLBACK_COLUMN: "that a fallback model served"} if FALLBACK_COLUMN in rows[0] else {},
        fingerprint=QUESTION_HASH_COLUMN if question_hashes else None,
        origin=LogOrigin(
            retry_group_key=log.eval.task_id,
            finished=log.status == "success",
            started=log.eval.created,
            arguments={name: to_text(value) for name, value in log.eval.task_args.items()},
            questions=question_hashes,
            reducer="the mean" if reducer == MEAN_REDUCER else f"{reducer} of {log.epoch_count} epochs",
        ),
        notes=tuple(notes),
    )


def _get_primary_reducer(log: EvalLog) -> str:
    """Return the first reducer that the headline, the config or the results name, or the mean."""
    candidates = [
        log.headline.reducer,
        *(log.eval.config.epochs_reducer or ()),
        *(aggregates.reducer for aggregates in log.aggregates),
    ]
    return next(filter(None, candidates), MEAN_REDUCER)


def _collect_reduced_samples(log: EvalLog, reducer: str) -> dict[SampleKey, Sample]:
    """Return a sample of epoch 1 for each case, with the scores that Inspect computed with `reducer`."""
    samples: dict[SampleKey, Sample] = {}
    for reduction in log.reductions or (log.results and log.results.sample_reductions) or ():
        if reduction.reducer in (reducer, None):
            for score in reduction.samples:
                sample = samples.setdefault((str(score.sample_id), 1), Sample(score.sample_id, epoch=1))
                sample.scores = {**(sample.scores or {}), reduction.scorer: score}
    return samples


def _collect_metadata(keys: list[SampleKey], samples: dict[SampleKey, Sample]) -> list[JsonObject]:
    """Return the metadata of each key. An epoch without any uses that of its case, so that it stays in its slices."""
    metadata_by_key = {key: sample.metadata for key, sample in samples.items() if sample.metadata}
    metadata_by_case = {case_id: metadata for (case_id, _), metadata in metadata_by_key.items()}
    return [metadata_by_key.get((case_id, epoch)) or metadata_by_case.get(case_id, {}) for case_id, epoch in keys]


def _add_question_hashes(
    rows: list[dict[str, CellValue]], samples: dict[SampleKey, Sample], location: str
) -> frozenset[str]:
    """Add the question hash column if any sample has an input, and return the distinct hashes."""
    # Reversed, so that each case gets the hash of its first sample.
    hash_by_case = {case_id: hash_question(sample, location) for (case_id, _), sample in reversed(samples.items())}
    hashes = frozenset(filter(None, hash_by_case.values()))
    if hashes:
        for row in rows:
            row[QUESTION_HASH_COLUMN] = hash_by_case.get(str(row[ID_COLUMN]))
    return hashes


def _find_cluster_column(log: EvalLog, reserved_columns: Collection[str]) -> str | None:
    """Return the column that a metric's `cluster` parameter names. An unfinished run has only its planned metrics."""
    computed_parameters = [metric.params for aggregates in log.aggregates for metric in aggregates.metrics.values()]
    planned_metrics = [log.eval.metrics, *(scorer.metrics for scorer in log.eval.scorers or ())]
    field = next(_iter_cluster_parameters(computed_parameters or planned_metrics), None)
    if not field:
        return field
    return add_prefix_if_reserved(field, "metadata", set(map(normalize_column_name, reserved_columns)))


def _find_balance_columns(log: EvalLog, scores: ScoreColumns, reserved_columns: Collection[str]) -> dict[str, str]:
    """Return the grouping column of each score whose leading metric is `grouped(..., all="groups")` of a mean."""
    parameters_by_score = {}
    # An unfinished run has only its planned metrics.
    for scorer in () if log.aggregates else log.eval.scorers or ():
        planned_metrics = log.eval.metrics or scorer.metrics
        if isinstance(planned_metrics, list) and planned_metrics and isinstance(planned_metrics[0], dict):
            parameters_by_score[_find_score_column(log, scorer.name, None, scores)] = planned_metrics[0].get("options")
    for aggregates in log.aggregates:
        name = _find_score_column(log, aggregates.scorer, aggregates.name, scores)
        headline_name = log.headline.metric if aggregates.name == log.headline.score else None
        leading_metric = aggregates.metrics.get(headline_name or "") or next(iter(aggregates.metrics.values()), None)
        parameters_by_score.setdefault(name, leading_metric and leading_metric.params)

    reserved_keys = set(map(normalize_column_name, reserved_columns))
    balance_columns = {}
    for name, parameters in parameters_by_score.items():
        match parameters:
            case {"all": "groups", "group_key": str(field), "metric": {"name": "accuracy" | "mean"}} if name:
                balance_columns[name] = add_prefix_if_reserved(field, "metadata", reserved_keys)
    return balance_columns


def _iter_cluster_parameters(value: Any) -> Iterator[str]:
    """Yield every string under a `cluster` key, at any depth."""
    if isinstance(value, dict):
        if isinstance(value.get("cluster"), str):
            yield value["cluster"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iter_cluster_parameters(item)


def _find_score_column(log: EvalLog, scorer: str, score_name: str | None, scores: ScoreColumns) -> str | None:
    """Return the metric column of a (scorer, score name) pair in the results, or None."""
    dict_key = None if score_name == scorer else score_name
    candidates = (get_column_name(log, scorer, dict_key), get_column_name(log, scorer))
    return next((name for name in candidates if name in scores.numeric or name in scores.categorical), None)


def _iter_notes(
    log: EvalLog,
    samples: dict[SampleKey, Sample],
    scores: ScoreColumns,
    reducer: str,
    requested_columns: Collection[str],
) -> Iterator[Message]:
    if log.status != "success":
        yield LogNote.UNFINISHED()
    if failed_count := sum(sample.failed for sample in samples.values()):
        yield LogNote.FAILED(tool="Inspect", failed=failed_count, total=len(samples))
    if not log.samples:
        yield LogNote.NO_SAMPLES()
    if reducer != MEAN_REDUCER:
        yield LogNote.REDUCED(reducer=reducer)
    if fallback_count := sum(bool(sample.model_fallbacks) for sample in samples.values()):
        yield LogNote.MODEL_FALLBACKS(count=fallback_count, total=len(samples))
    if omitted_names := [name for name in scores.labels if name not in (*scores.categorical, *requested_columns)]:
        yield LogNote.NOT_SCORES(names=omitted_names)
    for name, values in scores.numeric.items():
        if values and scores.declared_metrics[name] == LOG_PERPLEXITY_METRIC:
            perplexity = math.exp(min(_average_case_means(values), _MAX_EXPONENT))
            yield LogNote.LOG_PERPLEXITY(name=name, value=perplexity)


def _check_reported_means(
    log: EvalLog, scores: ScoreColumns, requested_columns: Collection[str], location: str
) -> Iterator[Message]:
    """Compare the scores with Inspect's means, which are the only evidence of a custom value-to-float mapping.

    A mismatch raises InputError if the study requests no metric. Otherwise it yields a note for a requested metric.
    """
    # Inspect's mean includes the scores of failed samples, so it is not comparable if there are any.
    if any(sample.failed and sample.scores for sample in log.samples or ()):
        return
    has_requested_metric = any(name in requested_columns for name in scores.numeric)
    for aggregates in log.aggregates:
        name = _find_score_column(log, aggregates.scorer, aggregates.name, scores)
        mean_aggregate = aggregates.metrics.get("accuracy") or aggregates.metrics.get("mean")
        is_plain_mean = mean_aggregate and "group_key" not in mean_aggregate.params
        reported_mean = to_number(mean_aggregate.value) if mean_aggregate and is_plain_mean else None
        reducer = aggregates.reducer or _get_primary_reducer(log)
        if not name or not scores.numeric.get(name) or reported_mean is None or reducer != MEAN_REDUCER:
            continue
        mean = _average_case_means(scores.numeric[name])
        if math.isclose(mean, reported_mean, abs_tol=1e-6):
            continue
        if not has_requested_metric:
            raise InputError(
                f"{location}: Inspect reports {reported_mean:.4g} for {name}, but the logged scores average "
                f"{mean:.4g}: the log was edited, or the task has a custom mapping from scores to numbers. "
                f"To count C as 1, P as 0.5 and I as 0 anyway, give {format_option('metrics', name)}"
            )
        if name in requested_columns:
            yield LogNote.OTHER_TOTAL(tool="Inspect", quantity=name, reported=reported_mean)


def _average_case_means(values: dict[SampleKey, float]) -> float:
    values_by_case = group_by_key((case_id, value) for (case_id, _), value in values.items())
    return sum(sum(epochs) / len(epochs) for epochs in values_by_case.values()) / len(values_by_case)
