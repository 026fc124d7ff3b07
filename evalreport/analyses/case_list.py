"""Per-case scores and texts for the case browser of an HTML report."""

from itertools import chain, islice
from typing import Any

import numpy as np

from evalreport.analyses.pipeline import AnalyzedStudy
from evalreport.metrics.statistic import Statistic
from evalreport.numerals import format_filter
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.schema.details import CaseList, CaseScores, CaseTable, ShownText
from evalreport.stats.types import Bools, Floats, Ints

MAX_CASES = 50_000
MAX_CELLS = 1_500_000
MAX_CHARACTERS = 40_000_000
_INITIAL_BATCH_CELLS = 10_000


def build_case_list(analysis: AnalyzedStudy) -> CaseList:
    """Return the cases that fit within the size limits.

    Critical cases, which an `every_case` rule selects, have priority. Worse, missing and better cases follow.
    """
    dataset, attributes, slice_columns = analysis.dataset, analysis.attributes, analysis.findings.by
    items_per_case = dataset.items_per_case
    is_critical = np.zeros(dataset.item_count, bool)
    for rule in analysis.rules:
        if rule.every_case and rule.where:
            is_critical |= attributes.select_items(rule.where, "a rule")
    has_run = np.ones(dataset.item_count, bool)
    if attributes.sampling_order:
        has_run = np.repeat(attributes.sampling_order.is_complete, items_per_case)

    cells_per_item = len(analysis.metrics) * sum(map(len, dataset.repeat_names)) + len(slice_columns)
    max_cases = max(1, min(MAX_CASES, MAX_CELLS // (items_per_case * cells_per_item)))
    top_items = _select_items_by_priority(analysis, has_run, is_critical & has_run, max_cases * items_per_case)
    item_cases = top_items // items_per_case
    _, first_indices = np.unique(item_cases, return_index=True)
    cases = item_cases[np.sort(first_indices)][:max_cases]
    items_by_priority = (cases[:, None] * items_per_case + np.arange(items_per_case)).ravel()
    items = np.sort(items_by_priority)

    # Under a budget, a case that ran ahead of the sampling order is listed but not counted.
    is_counted = np.isin(items, analysis.counted_items, kind="table")
    text_columns = list(analysis.study.show)
    texts_by_item = _read_texts_within_limit(dataset, text_columns, items_by_priority)
    discovered_filters = [row.where for row in analysis.findings.discovered_slices]
    discovered_filters += [row.where for row in analysis.findings.output_changes]
    return CaseList(
        total=int(has_run.sum()) // items_per_case,
        ids=dataset.get_redacted_ids(items[::items_per_case]),
        models=dataset.models,
        repeats=dataset.repeat_names,
        critical=np.flatnonzero(is_critical[items]).tolist(),
        slices={column: attributes.list_item_slices(column, items) for column in slice_columns},
        groups={
            format_filter(where): np.flatnonzero(attributes.match_redacted_filter(where, items)).tolist()
            for where in discovered_filters
        },
        scores={
            name: [_build_case_scores(metric, system, items, is_counted) for system in range(len(dataset.systems))]
            for name, metric in analysis.metrics.items()
        },
        columns=text_columns,
        shown=[texts_by_item.get(item) for item in items.tolist()] if text_columns else [],
        featured=analysis.featured_systems,
        featured_metric=analysis.run_analysis.select_featured_metric(analysis.findings),
        absent=[
            np.flatnonzero(~np.isin(items[::items_per_case], dataset.get_expected_items(system))).tolist()
            for system in range(len(dataset.systems))
        ],
    )


def build_case_table(analysis: AnalyzedStudy) -> CaseTable:
    """Return the scores of all counted items, with the study's slice columns."""
    dataset, findings, items = analysis.dataset, analysis.findings, analysis.counted_items
    attributes = {column: analysis.attributes.get_redacted_values(column, items) for column in findings.by}
    if analysis.study.model:
        attributes[analysis.study.model] = [dataset.models[index] for index in items % dataset.items_per_case]
    values_by_metric = {
        name: [
            np.where(scores.expected_counts[items] > 0, scores.values[items], np.nan) for scores in metric.system_scores
        ]
        for name, metric in analysis.metrics.items()
    }
    differences = {}
    if findings.baseline and findings.candidate and analysis.study.paired:
        baseline, candidate = map(dataset.systems.index, (findings.baseline, findings.candidate))
        differences = {
            name: _convert_to_lists(values[candidate] - values[baseline]) for name, values in values_by_metric.items()
        }
    return CaseTable(
        ids=dataset.get_redacted_ids(items),
        attributes=attributes,
        scores={name: list(map(_convert_to_lists, values)) for name, values in values_by_metric.items()},
        differences=differences,
    )


def _select_items_by_priority(analysis: AnalyzedStudy, has_run: Bools, is_critical: Bools, max_items: int) -> Ints:
    """Return up to `max_items` items, highest priority first.

    Each metric's worse, missing and better items are interleaved, so that no group displaces the others.
    """
    # A lower rank is a higher priority.
    ranks = np.full(len(has_run), np.inf)
    groups_by_metric = [_classify_items(metric, analysis.featured_systems) for metric in analysis.metrics.values()]
    for is_worse, is_missing, is_better in groups_by_metric:
        # Two worse items are selected for each missing or better one.
        for is_member, rank_step in ((is_worse, 1), (is_missing, 2), (is_better, 2)):
            members = np.flatnonzero(has_run & is_member)[:max_items]
            ranks[members] = np.minimum(ranks[members], np.arange(len(members)) * rank_step)
    is_worse_on_first_metric = groups_by_metric[0][0]
    ranks[is_critical & is_worse_on_first_metric] = -2
    ranks[np.flatnonzero(is_critical & ~is_worse_on_first_metric)[: max_items // 4]] = -1

    # The other items of the featured systems precede those that only other runs of a trend have.
    for system in analysis.featured_systems:
        if len(items := analysis.dataset.get_expected_items(system)) < len(ranks):
            ranks[items] = np.minimum(ranks[items], 2 * max_items)

    ranked_items = np.flatnonzero(np.isfinite(ranks))
    ranked_items = ranked_items[np.argsort(ranks[ranked_items], kind="stable")]
    unranked_items = np.flatnonzero(has_run & np.isinf(ranks))[:max_items]
    return np.concatenate([ranked_items, unranked_items])[:max_items]


def _classify_items(metric: Statistic, systems: tuple[int, ...]) -> tuple[Bools, Bools, Bools]:
    """Return masks of the worse, missing and better items. A single system is compared with its best value."""
    system_scores = [metric.recorded_scores[system] for system in systems]
    sign = -1 if metric.info.better == "lower" else 1
    reference: Floats | float
    if len(systems) > 1:
        reference = system_scores[0].values
    else:
        reference = sign * np.nanmax(sign * system_scores[0].values, initial=-np.inf)
    improvements = sign * (system_scores[-1].values - reference)
    is_missing = np.logical_or.reduce([scores.scored_counts < scores.expected_counts for scores in system_scores])
    return improvements < 0, is_missing, improvements > 0


def _build_case_scores(metric: Statistic, system: int, items: Ints, is_counted: Bools) -> CaseScores:
    scores, labels = metric.system_scores[system], metric.labels
    is_expected = is_counted & (scores.expected_counts[items] > 0)
    if scores.weights is not None:
        is_expected &= scores.weights[items] > 0
    responses = metric.recorded_scores[system].responses[items]
    predicted_labels = true_labels = None
    if labels:
        predicted_codes, true_codes = labels.predictions[system][items], labels.truth[system][items]
        predicted_labels = _decode_labels(labels.names, predicted_codes)
        true_labels = _decode_labels(labels.names, np.fmax.reduce(true_codes, axis=1))
        responses = np.where(np.isnan(predicted_codes), np.nan, predicted_codes == true_codes)
    return CaseScores(
        values=_convert_to_lists(scores.values[items]),
        not_due=np.flatnonzero(~is_expected).tolist(),
        unanswered=np.flatnonzero(is_expected & (scores.scored_counts[items] == 0)).tolist(),
        attempts=_convert_to_lists(responses) if labels or responses.shape[1] > 1 else None,
        labels=predicted_labels,
        truth=true_labels,
    )


def _decode_labels(names: list[str], codes: Floats) -> Any:
    """Return the label names for `codes` as nested lists, with an empty string for NaN."""
    return np.array([*names, ""], dtype=object)[np.nan_to_num(codes, nan=-1).astype(np.intp)].tolist()


def _convert_to_lists(values: Floats) -> Any:
    """Return `values` as nested lists, with None for NaN."""
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()


def _read_texts_within_limit(dataset: AlignedDataset, columns: list[str], items: Ints) -> dict[int, list[ShownText]]:
    """Return the texts of the leading `items`, up to `MAX_CHARACTERS` in total.

    The batch size doubles on each read, because the texts of all items might not fit in memory.
    """
    texts_by_item: dict[int, list[ShownText]] = {}
    character_count = 0
    batch_size = max(1, _INITIAL_BATCH_CELLS // sum(map(len, dataset.repeat_names)))
    while columns and len(texts_by_item) < len(items):
        batch = items[len(texts_by_item) :][:batch_size]
        texts_by_column = [_read_column_texts(dataset, column, batch) for column in columns]
        for item, *texts in zip(batch.tolist(), *texts_by_column, strict=True):
            character_count += sum(map(_count_characters, texts))
            if character_count > MAX_CHARACTERS:
                return texts_by_item
            texts_by_item[item] = texts
        batch_size *= 2
    return texts_by_item


def _count_characters(text: ShownText) -> int:
    return len(text) if isinstance(text, str) else sum(map(len, chain(*text)))


def _read_column_texts(dataset: AlignedDataset, column_name: str, items: Ints) -> list[ShownText]:
    """Return for each item one text if all its rows agree, else the texts by system and repeat."""
    column = dataset.table.get_column(column_name)
    row_grids = [grid[items] for grid in dataset.get_source_rows(column)]
    cells = iter(dataset.table.get_texts(column, np.hstack(row_grids).ravel()))
    item_texts: list[ShownText] = []
    for _ in items:
        texts = [list(islice(cells, grid.shape[1])) for grid in row_grids]
        item_texts.append(texts[0][0] if len(set(chain(*texts))) == 1 else texts)
    return item_texts
