"""Selects a study's metrics, declared or detected, and the primary metric, which `limit` applies to."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from msgspec.structs import replace

from evalreport.metrics.missing_values import is_pass_fail, read_scores_without_markers
from evalreport.metrics.private_columns import find_rare_columns, find_unscaled_columns
from evalreport.metrics.score_map import ask_for_score_map, get_option_score_map, list_unmapped_words, mask_mapped_rows
from evalreport.metrics.units import compute_value_range
from evalreport.preprocessing.alignment import AlignedDataset
from evalreport.preprocessing.diagnostics import Diagnostic, NeededBy, SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.redaction import MAX_PUBLISHED_CLASSES
from evalreport.readers.concatenated_table import ConcatenatedColumn
from evalreport.readers.tables.score_parsing import ScoreFormat
from evalreport.schema.findings import Basis, ResolvedSetting
from evalreport.schema.messages import Note
from evalreport.stats.types import Bools
from evalreport.study.model import REPEAT_COLUMNS, SYSTEM_COLUMNS, MetricSpec, Study
from evalreport.utils import column_names
from evalreport.utils.errors import InputError, format_list, format_option, quote_value, suggest_name
from evalreport.utils.names import normalize_column_name
lazy from evalreport.study.file import serialize_study

type _ColumnKind = Literal[
    "metric",
    "prose",  # Text that nobody would expect to be a metric. It is excluded without a note.
    "answer",  # Numeric, but named like an input or an output.
    "bookkeeping",  # Numeric, but named like metadata.
    "text",  # Expected to hold scores, but mostly text.
    "empty",  # Expected to hold scores, but empty.
    "graded",  # Not pass/fail, which pass@k requires.
    "partial",  # In only one of two runs.
    "constant",  # The same number in every row, as a setting is.
    "rare",  # Named by the cells of fewer than half the cases. The name is never published.
    "unscaled",  # Numbers with an unknown name and no scale, beside a certain metric.
]

_UNUSABLE_DESCRIPTIONS = {
    "text": "mostly text",
    "empty": "empty",
    "rare": "in fewer than half the cases",
    "partial": "in only one of the runs",
    "constant": "the same in every row",
}
_MAX_SUGGESTIONS = 12


def select_metrics(study: Study, dataset: AlignedDataset) -> tuple[dict[str, MetricSpec], list[Diagnostic]]:
    """Return the metrics' specs by name, with the options applied and the primary metric first, and diagnostics."""
    error_columns = set(map(normalize_column_name, study.errors or ()))
    measures_errors = not error_columns.isdisjoint(map(normalize_column_name, study.metric_columns))
    if dataset.is_failed_row.any() and not measures_errors:
        _require_successful_rows(dataset)

    diagnostics: list[Diagnostic]
    if study.metrics:
        specs = dict(study.metrics)
        selected_names = list(study.selected_metrics or study.metrics)
        diagnostics = [ResolvedSetting("metric", name, "declared") for name in specs]
        if study.limit is not None and len(selected_names) > 1:
            specs, limit_diagnostics = _select_declared_primary(study, specs, selected_names)
            diagnostics += limit_diagnostics
    else:
        if study.metric_defaults.get("truth"):
            raise InputError(
                f"the truth needs a column of answers to hold against it; name that with {format_option('metric')}"
            )
        detected_names, diagnostics = _detect_metrics(study, dataset)
        specs = dict.fromkeys(detected_names, MetricSpec())
        selected_names = detected_names if study.limit is None else detected_names[:1]
        if study.metric_limits and study.limit is None:
            # The limits name their metrics, so detection leaves no question open.
            diagnostics = [entry for entry in diagnostics if not isinstance(entry, UnresolvedSetting)]
            detected_by_key = {normalize_column_name(name): name for name in detected_names}
            selected_names = [detected_by_key.get(normalize_column_name(name), name) for name in study.metric_limits]
            specs = dict.fromkeys([*selected_names, *detected_names], MetricSpec())

    metric_keys = set(map(normalize_column_name, specs))
    for name in study.rule_metrics:
        if normalize_column_name(name) not in metric_keys:
            specs[name] = MetricSpec()
    _apply_defaults(study, specs, selected_names)
    _apply_overrides(study, specs)
    return specs, diagnostics


def _select_declared_primary(
    study: Study, specs: dict[str, MetricSpec], names: list[str]
) -> tuple[dict[str, MetricSpec], list[Diagnostic]]:
    """Return `specs` with the metric of an unnamed `limit` first, or a question if no named limit repeats its value."""
    question = "A limit is a rule on one metric. Which?"
    if not study.selected_metrics:
        return specs, [_ask_for_metric(question, names)]
    limits = {normalize_column_name(name): limit for name, limit in study.metric_limits.items()}
    for name in names:
        if limits.get(normalize_column_name(name)) == study.limit:
            return {name: specs[name]} | specs, [Note.LIMIT_ON(metric=name)]
    # Another `metric` option would not narrow the selection.
    value = serialize_study(Study(limit=study.limit))["limit"]
    suggestions = [SuggestedOption("limit", value, name) for name in names if normalize_column_name(name) not in limits]
    return specs, [UnresolvedSetting("metric", "", question, suggestions[:_MAX_SUGGESTIONS], "verdict")]


def get_run_field(dataset: AlignedDataset, column_name: str) -> ConcatenatedColumn:
    """Return the column in each run's table, ignoring the cases file."""
    return dataset.table.get_column(column_name)[: dataset.cases_table_index]


def _apply_defaults(study: Study, specs: dict[str, MetricSpec], selected_names: Sequence[str]) -> None:
    """Apply the options that name no metric, such as `--better lower`, to the selected `specs` in place."""
    defaults = study.metric_defaults
    if len(selected_names) > 1 and "better" in defaults:
        directions = {specs[name].better or column_names.infer_direction(name) for name in selected_names}
        if directions - {None, defaults["better"]}:
            example = format_option("better", f"{selected_names[-1]}={defaults['better']}")
            raise InputError(
                f"{format_list(selected_names)} do not all improve that way; name the metric, as in {example}"
            )
    for name in selected_names:
        specs[name] = replace(specs[name], **defaults)


def _apply_overrides(study: Study, specs: dict[str, MetricSpec]) -> None:
    """Apply the options that name a metric, such as `--better cost=lower`, to `specs` in place."""
    name_by_key = {normalize_column_name(name): name for name in specs}
    for requested_name, overrides in study.metric_overrides.items():
        name = name_by_key.get(normalize_column_name(requested_name))
        if name is None and normalize_column_name(requested_name) in map(normalize_column_name, study.ignore):
            # One round of answers may both give a column's scale and ignore the column.
            continue
        if name is None:
            option = format_option(next(iter(overrides)))
            raise InputError(
                f"{option}: no metric {quote_value(requested_name)}; {suggest_name(requested_name, specs)}"
            )
        specs[name] = replace(specs[name], **overrides)


def _ask_for_metric(question: str, names: list[str], needed_by: NeededBy = "verdict") -> UnresolvedSetting:
    suggestions = [SuggestedOption("metric", name) for name in names[:_MAX_SUGGESTIONS]]
    return UnresolvedSetting("metric", "", question, suggestions, needed_by)


def _require_successful_rows(dataset: AlignedDataset) -> Bools:
    """Return a mask of the selected rows that did not fail, or raise InputError if there is none."""
    # The extra last element absorbs the writes to row -1, an absent response.
    is_selected = np.zeros(dataset.table.row_count + 1, bool)
    for rows in dataset.system_grids:
        is_selected[rows] = True
    row_mask = is_selected[:-1] & ~dataset.is_failed_row
    if not row_mask.any():
        location = dataset.table.tables[0].location
        raise InputError(f"{location}: every chosen row failed, so none has a score; rerun them")
    return row_mask


def _detect_metrics(study: Study, dataset: AlignedDataset) -> tuple[list[str], list[Diagnostic]]:
    """Return the names of the columns that hold scores, with the primary metric first, and diagnostics."""
    row_mask = _require_successful_rows(dataset)
    candidates = _list_candidate_columns(study, dataset)
    kinds = {name: _classify_column(study, dataset, name, basis, row_mask) for name, basis in candidates.items()}
    kinds = _exclude_private_columns(study, dataset, kinds, candidates, row_mask)
    metric_names = [name for name, kind in kinds.items() if kind == "metric"]
    # Quality metrics come before costs, times and counts, and those that are certain come first.
    metric_names.sort(
        key=lambda name: (
            column_names.is_unbounded_quantity_column(name),
            candidates[name] != "stated" and column_names.infer_direction(name) != "higher",
        )
    )

    excluded = {name: kind for name, kind in kinds.items() if kind not in ("metric", "prose")}
    diagnostics: list[Diagnostic] = [
        Note.COLUMNS_LEFT_OUT(columns=[name for name in excluded if excluded[name] == kind], kind=kind)
        for kind in dict.fromkeys(excluded.values())
        if kind != "rare"
    ]
    if rare_count := list(excluded.values()).count("rare"):
        diagnostics.append(Note.RARE_NAMES_LEFT_OUT(count=rare_count))
    explanation = "".join(
        f" {name} is {_UNUSABLE_DESCRIPTIONS[kind]}."
        for name, kind in list(excluded.items())[:_MAX_SUGGESTIONS]
        if kind in _UNUSABLE_DESCRIPTIONS
    )

    if not metric_names:
        location = dataset.table.tables[0].location
        if set(excluded.values()) == {"empty"}:
            raise InputError(f"{location}: no chosen row has a score, as {format_list(excluded)} is empty; rerun them")
        truth_suggestions = _suggest_truth_columns(list(kinds))
        if not truth_suggestions and (score_map_question := _ask_for_only_word_column(study, dataset, kinds, row_mask)):
            return [], [*diagnostics, score_map_question]
        question = (
            f"{location}: no column is surely a score.{explanation} "
            "Which holds the numbers or pass/fail values to go by?"
        )
        suggested_names = [*excluded, *(name for name in kinds if name not in excluded), *dataset.structural_columns]
        suggested_names.sort(key=lambda name: kinds.get(name) == "constant")
        suggested_names = [name for name in suggested_names if _can_be_scored(study, dataset, name, row_mask)]
        label_names = {name for suggestion in truth_suggestions for name in (suggestion.metric, suggestion.value)}
        suggested_names = [name for name in suggested_names if name not in label_names]
        setting = _ask_for_metric(question, suggested_names, needed_by="numbers")
        return [], [*diagnostics, setting._replace(suggestions=[*truth_suggestions, *setting.suggestions])]

    if study.limit is not None:
        primary_candidates = _find_primary_candidates(dataset, metric_names, kinds)
        limited_keys = set(map(normalize_column_name, study.metric_limits))
        unlimited_names = [name for name in primary_candidates if normalize_column_name(name) not in limited_keys]
        primary_candidates = unlimited_names or primary_candidates
        if len(primary_candidates) > 1:
            question = f"Which of {format_list(primary_candidates)} is the limit about?{explanation}"
            question += " For several, write each limit as METRIC=VALUE."
            scorable_names = [name for name in primary_candidates if _can_be_scored(study, dataset, name, row_mask)]
            diagnostics.append(_ask_for_metric(question, scorable_names))
        elif candidates[name := primary_candidates[0]] != "stated" and _is_run_setting(study, dataset, name):
            question = f"{name} has one value in each run, as a setting does. Which column is the limit about?"
            other_names = [other for other, kind in kinds.items() if other != name and kind != "constant"]
            other_names = [other for other in other_names if _can_be_scored(study, dataset, other, row_mask)]
            diagnostics.append(_ask_for_metric(question, [*other_names[: _MAX_SUGGESTIONS - 1], name]))
        elif len(metric_names) > 1:
            metric_names.sort(key=lambda name: name != primary_candidates[0])
            diagnostics.append(Note.LIMIT_ON(metric=metric_names[0]))
    diagnostics += [ResolvedSetting("metric", name, candidates[name]) for name in metric_names]
    return metric_names, diagnostics


def _suggest_truth_columns(names: list[str]) -> list[SuggestedOption]:
    """Return a `truth` option for each pair of a predicted label and an answer key among the columns `names`."""
    truth_names = [name for name in names if normalize_column_name(name) in (*column_names.ANSWER_KEY_COLUMNS, "label")]
    predictions = filter(column_names.is_prediction_column, names)
    return [SuggestedOption("truth", truth, prediction) for prediction in predictions for truth in truth_names]


def _can_be_scored(study: Study, dataset: AlignedDataset, name: str, row_mask: Bools) -> bool:
    """Return whether the column's cells are mostly scores, or are a few words for which a `score_map` is offered."""
    source = get_run_field(dataset, name)
    with suppress(InputError):
        scores = read_scores_without_markers(study, dataset.table, name, source, get_option_score_map(study, name))
        values = scores.values[row_mask]
        if np.isfinite(values).sum() > np.isinf(values).sum():
            return True
        return bool(list_unmapped_words(dataset.table, source, scores, row_mask))
    return False


def _exclude_private_columns(
    study: Study, dataset: AlignedDataset, kinds: dict[str, _ColumnKind], bases: dict[str, Basis], row_mask: Bools
) -> dict[str, _ColumnKind]:
    """Return `kinds` with the columns whose names or values may be private marked "rare" or "unscaled"."""
    kinds = dict(kinds)
    noted_names = [name for name, kind in kinds.items() if kind != "prose"]
    metric_names = [name for name, kind in kinds.items() if kind == "metric"]
    for name in find_rare_columns(study, dataset, noted_names, metric_names):
        kinds[name] = "rare"
    metric_bases = {name: bases[name] for name in metric_names if kinds[name] == "metric"}
    for name in find_unscaled_columns(study, dataset, metric_bases, row_mask):
        kinds[name] = "unscaled"
    return kinds


def _ask_for_only_word_column(
    study: Study, dataset: AlignedDataset, kinds: dict[str, _ColumnKind], row_mask: Bools
) -> UnresolvedSetting | None:
    """Return a question for a `score_map` if exactly one column could be a metric, and it has a few distinct words."""
    if not set(kinds.values()) <= {"text", "prose", "bookkeeping", "constant"}:
        return None
    questions = []
    for name in [name for name, kind in kinds.items() if kind in ("text", "prose")]:
        source, score_map = get_run_field(dataset, name), get_option_score_map(study, name)
        with suppress(InputError):
            scores = read_scores_without_markers(study, dataset.table, name, source, score_map)
            words = list_unmapped_words(dataset.table, source, scores, row_mask)
            has_scores = bool(np.isfinite(scores.values[row_mask]).any())
            has_repeated_words = (len(words) > 1 or has_scores) and 2 * len(words) <= row_mask.sum()
            if words and (kinds[name] == "text" or has_repeated_words):
                questions.append(
                    ask_for_score_map(dataset.table.tables[0].location, name, words, score_map, has_scores)
                )
    return questions[0] if len(questions) == 1 else None


def _find_primary_candidates(
    dataset: AlignedDataset, metric_names: list[str], kinds: dict[str, _ColumnKind]
) -> list[str]:
    """Return the columns that `limit` could apply to. More than one is an ambiguity for the user to resolve."""
    logs = [table.log for table in dataset.table.tables[: dataset.cases_table_index]]
    log_primary_names = {next(iter(log.metrics), "") if log and log.has_primary_metric else "" for log in logs}
    if len(log_primary_names) == 1 and log_primary_names <= set(metric_names):
        candidates = list(log_primary_names)
    else:
        excluded_names = [
            name for name, kind in kinds.items() if kind not in ("metric", "prose", "bookkeeping", "constant")
        ]
        all_names = [*metric_names, *excluded_names]
        quality_names = [name for name in all_names if not column_names.is_cost_column(name)]
        higher_is_better_names = [name for name in quality_names if column_names.infer_direction(name) == "higher"]
        candidates = higher_is_better_names or quality_names or all_names
        if higher_is_better_names and all(map(column_names.is_aspect_column, higher_is_better_names)):
            # One aspect of quality does not outrank another just because its name is listed.
            peer_names = [name for name in metric_names if not column_names.is_unbounded_quantity_column(name)]
            candidates = list(dict.fromkeys([*candidates, *peer_names]))
        if not set(candidates) <= set(metric_names):
            candidates = list(dict.fromkeys([*candidates, *metric_names]))
    if all(map(column_names.is_cost_column, candidates)):
        # The quality score may be a column of words that were not recognized as pass/fail.
        candidates += [name for name, kind in kinds.items() if kind == "prose" and _is_possible_verdict(dataset, name)]
    return candidates


def _is_run_setting(study: Study, dataset: AlignedDataset, name: str) -> bool:
    """Return whether the column has a name of unknown meaning, and one value for a whole run.

    A change from all failures to all passes, or the reverse, is taken for a result.
    """
    if column_names.infer_direction(name) or dataset.case_count < 2:
        return False
    with suppress(InputError):
        source = get_run_field(dataset, name)
        scores = read_scores_without_markers(study, dataset.table, name, source, get_option_score_map(study, name))
        values = np.append(np.where(dataset.is_failed_row | np.isinf(scores.values), np.nan, scores.values), np.nan)
        ranges = {compute_value_range([values[rows]]) for rows in dataset.system_grids}
        is_result = ranges == {(0, 0), (1, 1)} or (scores.formats == ScoreFormat.VERDICT).any()
        return all(lowest == highest for lowest, highest in ranges) and not is_result
    return False


def _is_possible_verdict(dataset: AlignedDataset, name: str) -> bool:
    """Return whether the column has few distinct values, such as good and bad, whose counts differ between runs."""
    run_hashes = [column.fingerprints for column in get_run_field(dataset, name) if column]
    distinct_count = len(np.unique(np.concatenate(run_hashes)))
    if distinct_count > min(MAX_PUBLISHED_CLASSES, dataset.case_count / 2):
        return False
    distinct_histograms = {tuple(map(bytes, np.unique(hashes, return_counts=True))) for hashes in run_hashes}
    return len(distinct_histograms) > 1 or len(run_hashes) == 1


def _list_candidate_columns(study: Study, dataset: AlignedDataset) -> dict[str, Basis]:
    """Return the runs' columns that have no other role in the study, each with the basis for taking it as a metric."""
    tables = dataset.table.tables
    reserved_names = [
        *study.attribute_columns,
        *study.ignore,
        *dataset.structural_columns,
        *SYSTEM_COLUMNS,
        *REPEAT_COLUMNS,
        *(column.header for column in dataset.id_field if column),
    ]
    used_keys = set(map(normalize_column_name, reserved_names))
    if dataset.cases_table_index is not None:
        used_keys |= set(tables[dataset.cases_table_index].columns)

    candidates: dict[str, Basis] = {}
    for table in tables[: dataset.cases_table_index]:
        if table.log:
            names = list(table.log.metrics)
        else:
            names = [
                _derive_metric_name(key, column.header)
                for key, column in table.columns.items()
                if not column_names.has_id_like_name(column.header)
            ]
        for name in names:
            if normalize_column_name(name) not in used_keys:
                used_keys.add(normalize_column_name(name))
                candidates[name] = "stated" if table.log else "certain"
    return candidates


def _derive_metric_name(key: str, header: str) -> str:
    """Return `header` in lower case, keeping its hyphens, or `key` for a renamed column of a wide table."""
    return header.lower().replace(" ", "_") if normalize_column_name(header) == key else key


def _classify_column(study: Study, dataset: AlignedDataset, name: str, basis: Basis, row_mask: Bools) -> _ColumnKind:
    """Return "metric", or the reason to exclude the column, from its header and the rows in `row_mask`."""
    source = get_run_field(dataset, name)
    header = name if study.wide else next(column.header for column in source if column)
    is_log_metric = basis == "stated"
    is_input_or_output = column_names.is_input_or_output_column(header)
    score_map = get_option_score_map(study, name)
    has_mapped_words = mask_mapped_rows(dataset.table, source, score_map).any()
    if not (is_log_metric or has_mapped_words) and (is_input_or_output or column_names.is_metadata_column(header)):
        # An ambiguous number format is not an error in an excluded column.
        with suppress(InputError):
            if np.isfinite(dataset.table.parse_scores(source).values[row_mask]).mean() <= 0.5:
                return "prose"
        return "answer" if is_input_or_output else "bookkeeping"

    # Text that is not a score is parsed as infinity.
    scores = read_scores_without_markers(study, dataset.table, name, source, score_map)
    values = scores.values[row_mask]
    number_count = np.count_nonzero(np.isfinite(values))
    text_count = np.count_nonzero(np.isinf(values))
    if text_count > number_count or not number_count:
        is_named_as_score = is_log_metric or column_names.infer_direction(header) or "score" in header.lower()
        is_shown = normalize_column_name(name) in map(normalize_column_name, study.show)
        if is_named_as_score or (number_count and not is_shown):
            return "text" if text_count else "empty"
        return "prose"

    is_pass_at_k = str(study.metric_defaults.get("statistic")).lower().startswith("pass")
    if is_pass_at_k and not is_pass_fail(values):
        return "graded"
    is_pair = len(dataset.systems) == 2 and not study.trend
    if is_pair and not all(_has_column(dataset, source, system) for system in (0, 1)):
        return "partial"
    is_named_score = any(normalize_column_name(name) in table.named_score_columns for table in dataset.table.tables)
    is_known_score = is_log_metric or is_named_score or column_names.infer_direction(header)
    # A column with empty cells is not constant: it may be written only when a case passes.
    if not is_known_score and len(values) > 1 and (values == values[0]).all():
        if (np.isfinite(scores.values) & (scores.values != values[0]) & dataset.is_failed_row).any():
            return "metric"
        has_words = np.isin(scores.formats[row_mask], [ScoreFormat.WORD, ScoreFormat.VERDICT]).any()
        return "metric" if has_words and not column_names.is_direction_column(header) else "constant"
    return "metric"


def _has_column(dataset: AlignedDataset, source: ConcatenatedColumn, system: int) -> bool:
    """Return whether any row of `system` comes from a table that has the column."""
    if all(source):
        return True
    rows = dataset.system_grids[system]
    # A run in which every call failed may never have written the column.
    if dataset.is_failed_row[rows[rows >= 0]].all():
        return True
    offsets = dataset.table.row_offsets
    return any(
        ((rows >= offsets[table_index]) & (rows < offsets[table_index + 1])).any()
        for table_index, column in enumerate(source)
        if column
    )
