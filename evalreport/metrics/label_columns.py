"""Parses a column of predicted labels and the column of true labels that it is compared with.

Labels become integer codes. The codes are stored as floats, so that NaN can mark a missing label.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evalreport.metrics.metric_column import EncodedLabels, MetricColumn, MetricData
from evalreport.metrics.missing_values import get_declared_markers
from evalreport.preprocessing.diagnostics import Diagnostic
from evalreport.preprocessing.labels import are_pass_fail_labels, normalize_labels
from evalreport.preprocessing.redaction import OTHER_LABEL, redact_values, select_public_classes
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.schema.findings import ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools, Floats, Ints
from evalreport.study.model import NO_COLUMN
from evalreport.utils.errors import InputError, format_list, format_option, quote_value, suggest_name
from evalreport.utils.names import normalize_column_name

# With more true labels than this the column may be free text, where no prediction needs to match.
_MAX_LABELS_FOR_OVERLAP_CHECK = 10
_MAX_SUGGESTION_CANDIDATES = 5000


def read_labels(column: MetricColumn, binary: bool = False) -> MetricData:
    """Return predictions and truth as label codes or, if `binary`, as 1 for the positive label and 0 for the rest."""
    if column.spec.per != 1 or column.spec.better == "lower":
        raise InputError(
            f"{column.metric_name}: {column.statistic_name} is a share where higher is better; drop per and better"
        )
    if column.spec.score_map:
        raise InputError(f"{column.metric_name}: {column.statistic_name} compares labels, not scores; drop score_map")
    dataset = column.dataset
    labels, has_no_truth_row = _encode_labels(column)
    item_truth = dataset.reduce_across_systems(labels.truth, np.fmax, np.nan)
    min_item_truth = dataset.reduce_across_systems(labels.truth, np.fmin, np.nan)
    disputed_count = int(np.count_nonzero(item_truth > min_item_truth))
    diagnostics: list[Diagnostic] = [ResolvedSetting("direction", column.metric_name, "certain", "higher")]
    if disputed_count:
        diagnostics.append(Note.DISPUTED_KEYS(column=column.spec.truth, cases=disputed_count))

    # An item without a truth row gets a placeholder label, so that it counts as missing and not as inapplicable.
    positive_code = _find_positive_code(column, labels) if binary else None
    placeholder_code = item_truth[~np.isnan(item_truth)][0] if positive_code is None else positive_code
    truth = _fill_missing_truth(column, labels.truth, np.where(has_no_truth_row, placeholder_code, item_truth))
    expected_masks = [~np.isnan(grid) for grid in truth]
    truth_without_placeholders = [
        np.where(dataset.restrict_to_system(system, has_no_truth_row)[:, None], np.nan, grid)
        for system, grid in enumerate(truth)
    ]

    responses = list(labels.predictions)
    if positive_code is not None:
        responses = [match_labels(grid, positive_code) for grid in responses]
        truth = [match_labels(grid, positive_code) for grid in truth]
    labels = labels._replace(
        names=_redact_label_names(column, labels, item_truth),
        predictions=dataset.expand_each_system(labels.predictions, np.nan),
        truth=dataset.expand_each_system(truth_without_placeholders, np.nan),
        disputed_count=disputed_count,
    )
    return MetricData(responses, truth, expected_masks, labels=labels, diagnostics=diagnostics)


def read_listed_labels(column: MetricColumn) -> tuple[Floats, Bools]:
    """Return every item's true label, whether or not it has been run, and a mask of the items that no input labels.

    The codes are unrelated to those of `read_labels`.
    """
    all_responses = [np.ones(mask.shape, bool) for mask in column.expected_masks]
    labels, has_no_truth_row = _encode_labels(replace(column, expected_masks=all_responses))
    return column.dataset.reduce_across_systems(labels.truth, np.fmax, np.nan), has_no_truth_row


def match_labels(codes: Floats, target: Floats | int | None) -> Floats:
    """Return 1 where `codes` equals `target`, 0 where it differs, and NaN where `codes` is NaN."""
    return np.where(np.isnan(codes), np.nan, codes == target)


def _encode_labels(column: MetricColumn) -> tuple[EncodedLabels, Bools]:
    """Return the labels with unredacted names, and a mask of the items whose truth rows are all absent or failed."""
    dataset, spec = column.dataset, column.spec
    truth_source, truth_row_grids = column.locate_truth()
    truth_indices, truth_texts = _factorize_expected_rows(column, truth_source, truth_row_grids)
    prediction_indices, prediction_texts = _factorize_expected_rows(column, column.source, dataset.system_grids)

    # `texts`, `keys` and `codes` are parallel: the true labels, then the predicted labels, then `empty_as`.
    truth_count = len(truth_texts)
    texts = [*_clear_missing_markers(column, [*truth_texts, *prediction_texts]), spec.empty_as or ""]
    is_pass_fail = are_pass_fail_labels(texts[:truth_count])
    keys = normalize_labels(texts, is_pass_fail)
    _check_label_overlap(column, set(keys[:truth_count]) - {""}, set(keys[truth_count:]) - {""})
    unique_keys = sorted(set(keys) - {""})
    code_by_key = {key: float(code) for code, key in enumerate(unique_keys)}
    codes = np.array([code_by_key.get(key, np.nan) for key in keys])

    # The appended NaN is the code of index -1.
    row_truth = np.append(codes[:truth_count], np.nan)[truth_indices]
    row_predictions = np.append(codes[truth_count:-1], np.nan)[prediction_indices]
    truth = column.gather_values(row_truth, truth_row_grids)
    if all(np.isnan(grid).all() for grid in truth):
        raise InputError(
            f"{column.metric_name}: {spec.truth} is empty for every chosen case; check {format_option('truth')}"
        )
    predictions = column.gather_responses(row_predictions, None if spec.empty_as is None else codes[-1])
    predictions = [
        np.where(np.isnan(truth_grid), np.nan, prediction_grid)
        for truth_grid, prediction_grid in zip(truth, predictions, strict=True)
    ]

    no_truth_row_masks = (
        (rows < 0) | (dataset.is_failed_row[rows] & np.isnan(truth_grid))
        for rows, truth_grid in zip(truth_row_grids, truth, strict=True)
    )
    has_no_truth_row = dataset.reduce_across_systems(no_truth_row_masks, np.logical_and, True)
    first_text_by_key = dict(zip(reversed(keys), reversed(texts), strict=True))
    names = [first_text_by_key[key] for key in unique_keys]
    return EncodedLabels(names, unique_keys, predictions, truth, is_pass_fail), has_no_truth_row


def _factorize_expected_rows(
    column: MetricColumn, source: ConcatenatedColumn, row_grids: Sequence[Ints]
) -> tuple[Ints, list[str]]:
    """Return each row's index into the distinct texts of the expected responses (-1 if not there), and those texts."""
    table = column.dataset.table
    codes, example_rows = table.factorize(source)
    # The extra last element belongs to code -1.
    is_used = np.zeros(len(example_rows) + 1, bool)
    for rows, is_expected in zip(row_grids, column.expected_masks, strict=True):
        is_used[codes[rows[(rows >= 0) & is_expected]]] = True
    is_used[-1] = False
    index_by_code = np.where(is_used, np.cumsum(is_used) - 1, -1)
    return index_by_code[codes], table.get_texts(source, example_rows[is_used[:-1]])


def _clear_missing_markers(column: MetricColumn, texts: list[str]) -> list[str]:
    """Return `texts` with an empty string for each of the study's `missing_values`."""
    markers = [
        *get_declared_markers(column.study, column.name),
        *get_declared_markers(column.study, column.spec.truth or ""),
    ]
    marker_keys = set(normalize_labels(markers)) - {NO_COLUMN}
    if not marker_keys:
        return texts
    return ["" if key in marker_keys else text for text, key in zip(texts, normalize_labels(texts), strict=True)]


def _check_label_overlap(column: MetricColumn, true_keys: set[str], predicted_keys: set[str]) -> None:
    """Raise InputError if the two columns use different vocabularies, such as 0/1 and ham/spam."""
    if 1 < len(true_keys) <= _MAX_LABELS_FOR_OVERLAP_CHECK and predicted_keys and not true_keys & predicted_keys:
        raise InputError(
            f"{column.name} ({format_list(sorted(predicted_keys), 4)}) and "
            f"{column.spec.truth} ({format_list(sorted(true_keys), 4)}) share no label; write both in the same terms"
        )


def _fill_missing_truth(column: MetricColumn, truth: Sequence[Floats], item_truth: Floats) -> list[Floats]:
    """Return `truth` filled from `item_truth` for absent rows, failed rows, and items that a run never labels."""
    dataset = column.dataset
    filled_grids = []
    for system, grid in enumerate(truth):
        rows = dataset.system_grids[system]
        is_unlabelled = np.isnan(grid)
        # A run may label only some of an item's repeats. The other repeats then stay unlabelled.
        is_fillable = is_unlabelled.all(axis=1, keepdims=True) | (rows < 0) | dataset.is_failed_row[rows]
        fill_values = dataset.restrict_to_system(system, item_truth)[:, None]
        filled_grids.append(np.where(is_unlabelled & is_fillable & column.expected_masks[system], fill_values, grid))
    return filled_grids


def _find_positive_code(column: MetricColumn, labels: EncodedLabels) -> int:
    """Return the code of the positive label, or -1 if the labels are pass/fail and none is a pass."""
    positive = column.spec.positive
    if positive is None:
        if not labels.is_pass_fail:
            raise InputError(
                f"{column.metric_name}: {column.statistic_name} needs to know the positive label; name one of "
                f"{format_list(labels.names)} with {format_option('positive')}, or use macro_f1"
            )
        return labels.keys.index("1") if "1" in labels.keys else -1
    *keys, positive_key = normalize_labels([*labels.names, positive], labels.is_pass_fail)
    if positive_key not in keys:
        suggestion = suggest_name(positive, labels.names[:_MAX_SUGGESTION_CANDIDATES])
        raise InputError(f"{column.metric_name}: no label is {quote_value(positive)}; {suggestion}")
    return keys.index(positive_key)


def _redact_label_names(column: MetricColumn, labels: EncodedLabels, item_truth: Floats) -> list[str]:
    """Return `labels.names` with `OTHER_LABEL` for each label that may not be published."""
    shown_columns = set(map(normalize_column_name, column.study.show))
    case_truth = np.fmax.reduce(item_truth.reshape(column.dataset.case_count, -1), axis=1)
    case_counts = np.bincount(case_truth[~np.isnan(case_truth)].astype(np.intp), minlength=len(labels.names))
    is_truth_public = labels.is_pass_fail or normalize_column_name(column.spec.truth or "") in shown_columns
    public_mask = select_public_classes(labels.names, case_counts, is_truth_public)
    if normalize_column_name(column.name) in shown_columns:
        predictions = np.concatenate(list(labels.predictions), axis=None)
        public_mask[predictions[~np.isnan(predictions)].astype(np.intp)] = True
    if labels.is_pass_fail:
        public_mask |= np.isin(labels.keys, ("0", "1"))
    public_names = [name for name, is_public in zip(labels.names, public_mask, strict=True) if is_public]
    redacted_names = iter(redact_values(public_names))
    return [next(redacted_names) if is_public else OTHER_LABEL for is_public in public_mask]
