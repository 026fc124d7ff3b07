"""Breakdowns of an estimate: the cases that changed, the variance between repeats, and the confusion matrix."""

from collections.abc import Sequence
from itertools import islice
from math import sqrt

import numpy as np

from evalreport.estimation.estimand import Estimand, filter_answered_items, filter_scored_items
from evalreport.metrics.statistic import take_items, take_optional
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.redaction import MAX_PUBLISHED_CLASSES, OTHER_LABEL
from evalreport.schema.findings import Changes, Confusion, Repeats
from evalreport.stats.repeats import estimate_variance_components
from evalreport.stats.types import Floats, Ints

MAX_LISTED_IDS = 100


def compute_improvements(dataset: AlignedDataset, estimand: Estimand, items: Ints) -> tuple[Ints, Floats]:
    """Return the first of `items` in each case, and the candidate's improvement over the baseline on that case."""
    info, system_scores = estimand.metric.info, estimand.system_scores
    baseline, candidate = (take_items(scores.values, items) for scores in system_scores)
    if dataset.models and len(items):
        case_starts = np.flatnonzero(np.diff(items // dataset.items_per_case, prepend=-1))
        items = items[case_starts]
        baseline = np.add.reduceat(baseline, case_starts)
        candidate = np.add.reduceat(candidate, case_starts)
    improvements = baseline - candidate if info.better == "lower" else candidate - baseline
    if not (info.pass_fail and all(scores.responses.shape[1] == 1 for scores in system_scores)):
        # Means of the same responses in another order differ by rounding error.
        improvements[np.abs(improvements) <= 1e-12 * np.abs(baseline)] = 0
    return items, improvements


def select_largest(items: Ints, amounts: Floats) -> Ints:
    """Return up to `MAX_LISTED_IDS` items with positive `amounts`, largest first. Ties keep the order of `items`."""
    threshold = np.partition(amounts, -MAX_LISTED_IDS)[-MAX_LISTED_IDS] if len(amounts) > MAX_LISTED_IDS else 0
    indices = np.flatnonzero((amounts > 0) & (amounts >= threshold))
    order = np.argsort(-amounts[indices], kind="stable")
    return items[indices[order[:MAX_LISTED_IDS]]]


def find_changed_cases(dataset: AlignedDataset, estimands: Sequence[Estimand]) -> list[Changes]:
    """Return the ids of the better, worse and missing cases for each estimand, which must be a difference."""
    estimands = [estimand for estimand in estimands if not estimand.is_unpaired]
    if not estimands:
        return []
    item_groups = [_select_changed_items(dataset, estimand) for estimand in estimands]
    # Each lookup scans the id column, so all groups share one.
    ids = iter(dataset.get_redacted_ids(np.concatenate([items for group in item_groups for items in group])))
    return [
        Changes(
            baseline=dataset.systems[estimand.systems[0]],
            candidate=dataset.systems[estimand.systems[1]],
            metric=estimand.metric.info.name,
            better=list(islice(ids, len(better))),
            worse=list(islice(ids, len(worse))),
            missing=list(islice(ids, len(missing))),
        )
        for estimand, (better, worse, missing) in zip(estimands, item_groups, strict=True)
    ]


def _select_changed_items(dataset: AlignedDataset, estimand: Estimand) -> tuple[Ints, Ints, Ints]:
    """Return one item for each of the listed better, worse and missing cases."""
    expected_items = estimand.get_expected_items()
    scored_items = filter_scored_items(estimand.system_scores, expected_items)
    items, improvements = compute_improvements(dataset, estimand, scored_items)
    is_missing = np.zeros(dataset.case_count, bool)
    is_missing[expected_items // dataset.items_per_case] = True
    is_missing[filter_answered_items(estimand.system_scores, expected_items) // dataset.items_per_case] = False
    missing_items = np.flatnonzero(is_missing)[:MAX_LISTED_IDS] * dataset.items_per_case
    return select_largest(items, improvements), select_largest(items, -improvements), missing_items


def summarize_repeats(dataset: AlignedDataset, estimand: Estimand) -> Repeats | None:
    """Return one system's variance components and mean per repeat, or None if its score averages no repeats."""
    metric, [system] = estimand.metric, estimand.systems
    scores = metric.recorded_scores[system]
    if scores.responses.shape[1] < 2 or not metric.averages_repeats:
        return None
    items = filter_answered_items([scores], estimand.get_expected_items())
    responses = scores.responses[items]
    weights = metric.get_weights(scores, items)
    standard_error = metric.compute_interval([scores], items).standard_error
    components = estimate_variance_components(responses, weights, standard_error)
    if components is None:
        return None

    repeat_means: list[tuple[str, float | None, int]] = []
    for repeat_name, values in zip(dataset.repeat_names[system], responses.T, strict=True):
        scored = np.flatnonzero(~np.isnan(values))
        mean = float(np.average(values[scored], weights=take_optional(weights, scored))) if len(scored) else None
        repeat_means.append((repeat_name, mean, dataset.count_cases(items[scored])))
    response_ranges = np.nanmax(responses, axis=1) - np.nanmin(responses, axis=1)
    return Repeats(
        system=dataset.systems[system],
        metric=metric.info.name,
        case_noise=components.between_cases,
        repeat_noise=components.between_repeats,
        totals=repeat_means,
        unstable=dataset.count_cases(items[response_ranges > 0]),
        unstable_cases=list(dict.fromkeys(dataset.get_redacted_ids(select_largest(items, response_ranges)))),
        # The relative reduction in interval width from doubling the cases, or the repeats.
        narrowing_by_cases=1 - sqrt(0.5),
        narrowing_by_repeats=1 - sqrt(1 - components.repeat_share / 2),
    )


def build_confusion_matrix(dataset: AlignedDataset, estimand: Estimand) -> Confusion | None:
    """Return one system's response counts by true and predicted label, or None if the labels cannot be published."""
    labels, [system] = estimand.metric.labels, estimand.systems
    if labels is None:
        return None
    class_names = [name for name in labels.names if name != OTHER_LABEL]
    if not 0 < len(class_names) <= MAX_PUBLISHED_CLASSES:
        return None
    if len(class_names) < len(labels.names):
        class_names.append(OTHER_LABEL)
    class_count = len(class_names)
    index_by_name = {name: index for index, name in enumerate(class_names)}
    # The last entry maps code -1, a missing prediction, to an extra column.
    index_by_code = np.array([*(index_by_name[name] for name in labels.names), class_count])

    is_expected = ~np.isnan(labels.truth[system])
    is_expected[np.bincount(estimand.items, minlength=len(is_expected)) == 0] = False
    true_codes = labels.truth[system][is_expected].astype(np.intp)
    predicted_codes = np.nan_to_num(labels.predictions[system][is_expected], nan=-1).astype(np.intp)
    cells = index_by_code[true_codes] * (class_count + 1) + index_by_code[predicted_codes]
    counts = np.bincount(cells, minlength=class_count * (class_count + 1)).reshape(class_count, class_count + 1)
    return Confusion(
        system=dataset.systems[system],
        metric=estimand.metric.info.name,
        labels=class_names,
        counts=counts[:, :class_count].tolist(),
        unanswered=counts[:, class_count].tolist(),
    )
