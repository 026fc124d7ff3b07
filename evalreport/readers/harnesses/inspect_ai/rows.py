"""Builds the rows of an Inspect log: one per case and epoch, or one per case after reduction."""

import statistics
from collections.abc import Mapping
from typing import Any

from evalreport.readers.common.columns import TEXT_COLUMNS, USAGE_COLUMNS, add_text_columns
from evalreport.readers.common.size_limits import check_response_count
from evalreport.readers.harnesses.inspect_ai.model import EvalLog, Sample, SampleKey
from evalreport.readers.harnesses.inspect_ai.reducers import find_reducer
from evalreport.readers.harnesses.inspect_ai.sample_text import extract_texts
from evalreport.readers.harnesses.inspect_ai.scores import ScoreColumns
from evalreport.readers.records import EXCLUSION_KEY, ID_COLUMN, REPEAT_COLUMN, CellValue
from evalreport.schema.records import Exclusion
from evalreport.utils.errors import InputError, quote_value
from evalreport.utils.grouping import group_by_key
from evalreport.utils.names import EXCLUDED

FALLBACK_COLUMN = "model_fallbacks"


def list_expected_keys(log: EvalLog, samples: dict[SampleKey, Sample], location: str) -> list[SampleKey]:
    """Return the key of every sample that the run planned, whether or not it ran."""
    raw_id_by_text: dict[str, str | int] = {}
    for raw_id in [*(log.eval.dataset.sample_ids or ()), *(sample.id for sample in log.samples or ())]:
        if raw_id_by_text.setdefault(str(raw_id), raw_id) != raw_id:
            raise InputError(f"{location}: the id {quote_value(raw_id)} is both a number and text; rename one sample")
    case_ids = list(dict.fromkeys([*raw_id_by_text, *(case_id for case_id, _ in samples)]))

    epoch_count = max([log.epoch_count if log.samples else 1, *(epoch for _, epoch in samples)])
    case_count = len(case_ids)
    # The oldest logs have a sample count but no list of sample ids.
    if log.eval.dataset.sample_ids is None and log.results:
        case_count = max(case_count, log.results.total_samples // log.epoch_count)
    check_response_count(case_count * epoch_count, location)
    case_ids += [f"(not logged {number})" for number in range(1, case_count - len(case_ids) + 1)]
    return [(case_id, epoch) for case_id in case_ids for epoch in range(1, epoch_count + 1)]


def build_rows(
    keys: list[SampleKey],
    samples: dict[SampleKey, Sample],
    early_stopped_keys: set[SampleKey],
    scores: ScoreColumns,
    requested_columns: set[str],
    location: str,
) -> list[dict[str, CellValue]]:
    """Return a row for each key, with its scores, usage and requested text."""
    columns: dict[str, Mapping[SampleKey, CellValue]] = dict(scores.numeric)
    columns |= {
        name: values
        for name, values in scores.labels.items()
        if name in requested_columns or name in scores.categorical
    }
    usage_by_key = {key: _compute_usage(sample) for key, sample in samples.items()}
    for name in USAGE_COLUMNS:
        values = {key: usage[name] for key, usage in usage_by_key.items() if usage.get(name) is not None}
        if values or name in requested_columns:
            columns[name] = values
    if fallback_models := {
        key: sample.model_fallbacks[0].fallback_model for key, sample in samples.items() if sample.model_fallbacks
    }:
        columns[FALLBACK_COLUMN] = fallback_models

    has_repeats = any(epoch > 1 for _, epoch in keys)
    is_text_requested = bool(requested_columns & TEXT_COLUMNS)
    rows = []
    for key in keys:
        case_id, epoch = key
        row: dict[str, CellValue] = {ID_COLUMN: case_id}
        if has_repeats:
            row[REPEAT_COLUMN] = epoch
        row |= {name: values.get(key) for name, values in columns.items()}
        excluded_names = {name for name, excluded_keys in scores.excluded_keys.items() if key in excluded_keys}
        if key in early_stopped_keys and key not in samples:
            row[EXCLUSION_KEY] = Exclusion.EARLY_STOPPING
        elif excluded_names and excluded_names >= {*scores.numeric, *scores.categorical}:
            row[EXCLUSION_KEY] = Exclusion.BY_TOOL
        else:
            row |= dict.fromkeys(excluded_names & row.keys(), EXCLUDED)
        if is_text_requested and key in samples:
            texts = extract_texts(samples[key], f"{location}: sample {quote_value(case_id)}")
            add_text_columns(row, requested_columns, **texts)
        rows.append(row)
    return rows


def reduce_epochs(
    rows: list[dict[str, CellValue]],
    scores: ScoreColumns,
    reducer_name: str,
    logged_reductions: ScoreColumns,
    location: str,
) -> list[dict[str, CellValue]]:
    """Return one row per case. Scores are reduced, usage is averaged, and a missing epoch makes either missing.

    An excluded epoch is omitted, as in Inspect.
    Inspect's `logged_reductions` take precedence, because a reducer's name does not include its threshold.
    """
    reducer = find_reducer(reducer_name)
    reduced_rows = []
    for case_id, case_rows in group_by_key((str(row[ID_COLUMN]), row) for row in rows).items():
        epoch_rows = [row for row in case_rows if EXCLUSION_KEY not in row] or case_rows
        row = {name: value for name, value in epoch_rows[0].items() if name != REPEAT_COLUMN}
        if FALLBACK_COLUMN in row:
            row[FALLBACK_COLUMN] = next(filter(None, (epoch_row[FALLBACK_COLUMN] for epoch_row in epoch_rows)), None)
        for name in row.keys() & {*scores.numeric, *scores.labels, *USAGE_COLUMNS}:
            values: list[Any] = [epoch_row[name] for epoch_row in epoch_rows if epoch_row[name] != EXCLUDED]
            if not values:
                row[name] = EXCLUDED
            elif None in values:
                row[name] = None
            elif name in scores.labels:
                reductions = logged_reductions.labels.get(name) or logged_reductions.numeric.get(name) or {}
                row[name] = values[0] if len(set(values)) == 1 else reductions.get((case_id, 1))
            elif name in USAGE_COLUMNS:
                row[name] = statistics.fmean(values)
            elif name in logged_reductions.numeric:
                row[name] = logged_reductions.numeric[name].get((case_id, 1))
            elif reducer:
                row[name] = reducer(values)
            else:
                raise InputError(
                    f"{location}: the task reduces its epochs with {quote_value(reducer_name)}, and the log holds no "
                    f"reduced scores of {name}; finish the run with `inspect eval-retry`, or score it with "
                    "`inspect score`"
                )
        reduced_rows.append(row)
    return reduced_rows


def _compute_usage(sample: Sample) -> dict[str, CellValue]:
    """Return the sample's latency, and its tokens and cost summed over all models."""
    # A cached response has no meaningful latency, and Inspect records no usage for it.
    if sample.failed or any(event.cache == "read" for event in sample.events):
        return {}
    cells: dict[str, CellValue] = {"latency_s": sample.total_time}
    if usages := sample.model_usage.values():
        cells["tokens_in"] = sum(
            usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
            for usage in usages
        )
        cells["tokens_out"] = sum(usage.output_tokens for usage in usages)
        costs = [usage.total_cost for usage in usages if usage.total_cost is not None]
        cells["cost_usd"] = sum(costs) if len(costs) == len(usages) else None
    return cells
