"""The package's entry point: builds a `Statistic`, with every system's scores, for each metric of a study."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from evalreport.metrics.direction import ask_for_direction
from evalreport.metrics.metric_column import MetricColumn
from evalreport.metrics.registry import resolve_statistic
from evalreport.metrics.selection import get_run_field, select_metrics
from evalreport.metrics.statistic import InferenceOptions, Statistic, SystemScores
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.attributes import CaseAttributes
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools
from evalreport.study.model import NO_COLUMN, MetricSpec, Study
from evalreport.utils import progress
from evalreport.utils.errors import InputError, format_option, quote_value


def read_metrics(
    study: Study, dataset: AlignedDataset, attributes: CaseAttributes
) -> tuple[dict[str, Statistic], list[Diagnostic]]:
    """Return the statistics by metric name, with the primary metric first, and the diagnostics from reading them."""
    base_options = _build_inference_options(study, dataset, attributes)
    if study.fixed_cases:
        _require_repeats(dataset)
    specs, diagnostics = select_metrics(study, dataset)
    expected_items = _mask_expected_items(study, dataset, attributes.sampling_order)

    metrics = {}
    for name, spec in specs.items():
        progress.set_status(f"Reading {name}")
        source = _require_metric_source(dataset, spec.column or name, spec)
        is_applicable = attributes.select_items(spec.where, f"the metric {name}")
        expected_masks = []
        for system, rows in enumerate(dataset.system_grids):
            is_expected = dataset.restrict_to_system(system, is_applicable) & expected_items[system]
            mask = np.broadcast_to(is_expected[:, None], rows.shape)
            expected_masks.append(mask & dataset.expected_repeats[system] if dataset.expected_repeats else mask)
        statistic_class, statistic_name = resolve_statistic(spec)
        column = _resolve_balance(MetricColumn(study, dataset, name, spec, statistic_name, source, expected_masks))
        balance_groups = attributes.get_balance_groups(column.spec.balance) if column.spec.balance else None
        metric = statistic_class(column, base_options._replace(balance_groups=balance_groups), attributes.weights)
        metrics[name] = metric

        diagnostics += metric.diagnostics
        if study.fixed_cases and (systems := find_undeclared_identical_repeats(study, dataset, metric)):
            diagnostics.append(Note.SAME_REPEATS(metric=name, systems=systems))
        if study.missing == "fail":
            diagnostics += _impute_missing_as_failures(metric)
    return metrics, diagnostics


def _build_inference_options(study: Study, dataset: AlignedDataset, attributes: CaseAttributes) -> InferenceOptions:
    clusters = attributes.clusters
    if clusters is None and dataset.models:
        # The items of one case, one per model, are dependent.
        clusters = np.arange(dataset.item_count) // dataset.items_per_case
    sampling_order = attributes.sampling_order
    return InferenceOptions(
        level=study.level,
        seed=study.seed,
        resamples=study.resample_count,
        clusters=clusters,
        information_fraction=sampling_order.analyzed_count / sampling_order.max_cases if sampling_order else None,
        fixed_cases=study.fixed_cases,
    )


def _require_repeats(dataset: AlignedDataset) -> None:
    for system, repeat_names in zip(dataset.systems, dataset.repeat_names, strict=True):
        if len(repeat_names) < 2:
            raise InputError(
                f"{format_option('fixed_cases', True)} measures the noise between repeats, "
                f"and {system} has one answer to each case; run it at least twice, "
                f"and name the column that numbers them with {format_option('repeat')}"
            )


def _require_metric_source(dataset: AlignedDataset, column_name: str, spec: MetricSpec) -> ConcatenatedColumn:
    """Return the metric's column in each run's table, or raise InputError if it cannot be used."""
    dataset.table.require_column(column_name, "a metric")
    source = get_run_field(dataset, column_name)
    if not any(source):
        raise InputError(f"{quote_value(column_name)} is only in the cases file; a metric is a column of the runs")
    if spec.empty_as is not None and not all(source):
        location = dataset.table.tables[source.index(None)].location
        raise InputError(
            f"{location}: no column {quote_value(column_name)}, so empty_as would fill every case; add the column"
        )
    return source


def _resolve_balance(column: MetricColumn) -> MetricColumn:
    """Return `column` with `spec.balance` taken from the metric, else the study, else the tool's log."""
    balance = column.spec.balance or column.study.balance or column.log_declaration.balance
    return replace(column, spec=structs.replace(column.spec, balance=None if balance == NO_COLUMN else balance))


def _mask_expected_items(study: Study, dataset: AlignedDataset, sampling_order: SamplingOrder | None) -> list[Bools]:
    """Return for each system a mask of the items for which a response is expected.

    In a trend these are the items of the models that the run includes. Under a budget they are the cases run so far.
    """
    if study.trend or not study.paired:
        masks = []
        for rows in dataset.system_grids:
            has_row = (rows >= 0).any(axis=1).reshape(-1, dataset.items_per_case)  # Cases by models.
            masks.append(np.tile(has_row.any(axis=0), len(has_row)))
        return masks
    case_mask = sampling_order.is_complete if sampling_order else np.ones(dataset.case_count, bool)
    return [np.repeat(case_mask, dataset.items_per_case)] * len(dataset.systems)


def find_undeclared_identical_repeats(study: Study, dataset: AlignedDataset, metric: Statistic) -> list[str]:
    """Return the systems whose repeats never vary on `metric`, except those declared `deterministic`."""
    return [
        name
        for name, scores in zip(dataset.systems, metric.recorded_scores, strict=True)
        if name not in study.deterministic and not _has_varying_repeats(scores)
    ]


def _has_varying_repeats(scores: SystemScores) -> bool:
    return bool((np.fmax.reduce(scores.responses, axis=1) > np.fmin.reduce(scores.responses, axis=1)).any())


def _impute_missing_as_failures(metric: Statistic) -> list[Diagnostic]:
    """Set each missing response of `metric` to the worst value, in place. Return a diagnostic if there is none."""
    info = metric.info
    if not any((scores.scored_counts < scores.expected_counts).any() for scores in metric.recorded_scores):
        return []
    if info.better and (imputed_metric := metric.impute_worst_case(info.better)):
        metric.system_scores = imputed_metric.system_scores
        return []
    if info.scale and not info.better and not metric.spec.better:
        return [ask_for_direction(info.name, "to count missing answers as failures", "numbers")]
    return [Note.NO_WORST_VALUE(metric=info.name)]
