"""Finds rows that may hold a placeholder score, and without which a rule's estimate would miss its limit.

A value of an unused column is suspect if all its rows have one score, other rows have that score too, and it is much
more frequent in one run than in the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalreport.gate.assumptions.provisional_verdict import ProvisionalVerdict, replace_metric
from evalreport.gate.assumptions.unused_columns import (
    Levels,
    UnusedColumn,
    UnusedColumns,
    find_common_score,
    has_different_proportions,
    is_uneven,
)
from evalreport.gate.rule_evaluation import RuleEvaluation, compare_with_limit
from evalreport.metrics.statistic import SystemScores
from evalreport.numerals import format_count
from evalreport.preprocessing.diagnostics import SuggestedOption, UnresolvedSetting
from evalreport.preprocessing.failed_rows import WILDCARD
from evalreport.preprocessing.lazy_sequence import LazySequence
from evalreport.readers.field_names import is_system_field
from evalreport.stats.types import Bools, Floats
from evalreport.utils.column_names import has_id_like_name, infer_direction, is_metadata_column
from evalreport.utils.errors import format_list, quote_value
from evalreport.utils.names import normalize_column_name

_MAX_SUGGESTED_VALUE_LENGTH = 60


class _SuspectValue(NamedTuple):
    text: str
    masks: list[Bools]
    """The scored responses that have the value: one grid for the baseline, and one for the candidate."""


def check_suspect_rows(columns: UnusedColumns, verdict: ProvisionalVerdict) -> Iterator[UnresolvedSetting]:
    """Yield a question for each column with suspect values on which a verdict of "ship" depends."""
    study, dataset = columns.study, columns.dataset
    if study.errors == () or not all(dataset.roles):
        return
    systems = [dataset.systems.index(role or "") for role in dataset.roles]
    # In a rule on every case, all the candidate's rows have one score, so no value stands out.
    evaluations = [evaluation for evaluation in verdict.evaluations if not evaluation.rule.is_per_case]
    score_keys = {normalize_column_name(evaluation.estimand.metric.info.column) for evaluation in verdict.evaluations}
    score_keys |= {
        normalize_column_name(name) for table in dataset.table.tables if table.log for name in table.log.metrics
    }

    for column in columns:
        if normalize_column_name(column.header) in score_keys or infer_direction(column.header):
            continue
        if dataset.is_in_cases_file(column.source):
            continue
        levels = columns.read_levels(column) or _read_empty_and_filled(columns, column)
        for evaluation in evaluations:
            suspects = _find_suspect_values(columns, column, levels, evaluation, systems)
            suspects = _select_decisive_values(evaluation, systems, suspects)
            if suspects and verdict.value == "ship":
                yield _build_question(columns, column, evaluation.rule.metric, suspects)
                break


def _read_empty_and_filled(columns: UnusedColumns, column: UnusedColumn) -> Levels:
    table = columns.dataset.table
    codes = np.full(table.row_count + 1, -1)
    for table_index, part in enumerate(column.source):
        if part:
            codes[table.get_row_slice(table_index)] = ~part.empty_mask
    return Levels(["", WILDCARD], codes)


def _find_suspect_values(
    columns: UnusedColumns, column: UnusedColumn, levels: Levels, evaluation: RuleEvaluation, systems: Sequence[int]
) -> list[_SuspectValue]:
    """Return the suspect values among the scored responses of the rule's items."""
    is_rule_item = np.zeros(columns.dataset.item_count, bool)
    is_rule_item[evaluation.estimand.items] = True
    responses = [evaluation.estimand.metric.recorded_scores[system].responses for system in systems]
    scored_masks = [~np.isnan(grid) & is_rule_item[:, None] for grid in responses]
    if find_common_score(responses, scored_masks) is not None:
        return []
    code_grids = [columns.gather(column, levels.codes, system) for system in systems]

    suspects = []
    for code, text in enumerate(levels.texts):
        masks = [(codes == code) & is_scored for codes, is_scored in zip(code_grids, scored_masks, strict=True)]
        score = find_common_score(responses, masks)
        if score is None:
            continue
        if not (is_uneven(*masks) if columns.study.paired else has_different_proportions(masks, scored_masks)):
            continue
        has_unmarked_rows = any(
            ((grid == score) & is_scored & ~mask).any()
            for grid, is_scored, mask in zip(responses, scored_masks, masks, strict=True)
        )
        is_whole_run = any(map(np.array_equal, masks, scored_masks, strict=True))
        if not has_unmarked_rows or (is_whole_run and _is_run_label(column.header)):
            continue
        if _could_favor_candidate(evaluation, masks, responses, score):
            suspects.append(_SuspectValue(text, masks))
    return suspects


def _is_run_label(header: str) -> bool:
    return is_system_field(header) or has_id_like_name(header) or is_metadata_column(header)


def _could_favor_candidate(
    evaluation: RuleEvaluation, masks: Sequence[Bools], responses: Sequence[Floats], score: float
) -> bool:
    """Return whether a placeholder `score` in the marked responses could be more favorable than the true scores."""
    in_baseline, in_candidate = (bool(mask.any()) for mask in masks)
    in_baseline = in_baseline and evaluation.rule.paired
    if evaluation.estimand.metric.labels:
        return in_baseline or in_candidate
    worst, best = min(map(np.nanmin, responses)), max(map(np.nanmax, responses))
    if not evaluation.rule.is_lower_bound:
        worst, best = best, worst
    return (in_baseline and score != best) or (in_candidate and score != worst)


def _select_decisive_values(
    evaluation: RuleEvaluation, systems: Sequence[int], suspects: list[_SuspectValue]
) -> list[_SuspectValue]:
    """Return all `suspects` if the pass depends on them together, else one on which it depends, else none."""
    groups = [suspects] if suspects else []
    if len(suspects) > 1:
        groups += [[suspect] for suspect in suspects]
    return next((group for group in groups if _misses_limit_without(evaluation, systems, group)), [])


def _misses_limit_without(evaluation: RuleEvaluation, systems: Sequence[int], suspects: list[_SuspectValue]) -> bool:
    """Return whether, without the suspect responses, no case is left or the estimate is past the rule's limit."""
    metric = evaluation.estimand.metric

    def remove_suspect_responses(system: int) -> SystemScores:
        scores = metric.system_scores[system]
        mask = np.any([suspect.masks[systems.index(system)] for suspect in suspects], axis=0)
        responses = np.where(mask, np.nan, scores.responses)
        return replace(scores, responses=responses, values=metric.item_values(responses, scores.truth))

    remaining_scores = LazySequence(len(metric.system_scores), remove_suspect_responses)
    estimand = replace_metric(evaluation, metric.with_scores(remaining_scores)).estimand
    samples = estimand.split_by_system() if estimand.is_unpaired else [estimand]
    if not all(len(sample.get_scored_items()) for sample in samples):
        return True
    estimate = estimand.compute_interval(as_ratio=evaluation.rule.relative).estimate
    return compare_with_limit(evaluation.rule, estimate, estimate) != "pass"


def _build_question(
    columns: UnusedColumns, column: UnusedColumn, metric_name: str, suspects: Sequence[_SuspectValue]
) -> UnresolvedSetting:
    values = format_list({"": "empty", WILDCARD: "filled"}.get(text) or quote_value(text) for text, _ in suspects)
    baseline_count, candidate_count = (sum(int(masks[index].sum()) for _, masks in suspects) for index in (0, 1))
    baseline, candidate = columns.dataset.roles
    question = (
        f"Did the rows fail in which {column.header} is {values}? There are {format_count(baseline_count, 'row')} in "
        f"{baseline} and {candidate_count:,} in {candidate}, their {metric_name} looks like a placeholder, and the "
        "rule does not pass without them. Mark them as failed, or say that their scores are real:"
    )
    entries = [f"{column.header}={_shorten_value(text)}" for text, _ in suspects]
    mark_as_failed = SuggestedOption("errors", [*(columns.study.errors or ()), *entries])
    return UnresolvedSetting(
        "errors", column.header, question, [mark_as_failed, columns.suggest_ignoring(column)], "verdict"
    )


def _shorten_value(text: str) -> str:
    """Return `text` if it can be pasted on one line, else a prefix of it followed by the wildcard."""
    length = next((index for index, character in enumerate(text) if not character.isprintable()), len(text))
    length = min(length, _MAX_SUGGESTED_VALUE_LENGTH)
    return text if length == len(text) else text[:length] + WILDCARD
