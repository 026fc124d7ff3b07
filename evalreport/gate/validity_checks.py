"""Checks on the assumptions behind a pass or a fail. A failed check makes the rule inconclusive."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.estimation.grading import grade_score
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.metrics.classifiers import MacroF1
from evalreport.metrics.corrected import CorrectedMean
from evalreport.metrics.statistic import MIN_CASES_PER_LABEL
from evalreport.preprocessing.lazy_sequence import LazySequence
from evalreport.schema.findings import Outcome
from evalreport.schema.messages import Advice, Cause, Message
from evalreport.stats.grades import GRADE_ORDER
from evalreport.stats.types import Ints


class FailedValidityCheck(NamedTuple):
    cause: Message
    advice: Message | str


type ValidityCheck = Callable[[RuleEvaluation], FailedValidityCheck | None]


def get_validity_checks(outcome: Outcome) -> Sequence[ValidityCheck]:
    """Return the checks for a pass or a fail, in order of precedence."""
    if outcome == "pass":
        return (
            check_same_cases,
            check_consistent_truth,
            check_pass_with_missing_responses,
            check_unlabelled_strata,
            check_minimum_grade,
            check_unsampled_labels,
            check_rare_labels,
            check_unsampled_weight,
        )
    return check_fail_with_missing_responses, check_unsampled_weight


def find_failed_check(evaluation: RuleEvaluation, checks: Sequence[ValidityCheck]) -> FailedValidityCheck | None:
    """Return the first failed validity check, or None."""
    for check in checks:
        if failed_check := check(evaluation):
            return failed_check
    return None


def check_same_cases(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if the baseline and the candidate ran different cases."""
    if evaluation.pairing.has_different_cases(evaluation.dataset, evaluation.estimand):
        return FailedValidityCheck(Cause.OTHER_CASES(), Advice.SAME_CASES())
    return None


def check_consistent_truth(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if the compared runs disagree on the true label of a case."""
    labels = evaluation.estimand.metric.labels
    if evaluation.rule.paired and labels and labels.disputed_count:
        return FailedValidityCheck(Cause.DISPUTED_TRUTH(cases=labels.disputed_count), Advice.ONE_TRUTH())
    return None


def check_unlabelled_strata(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if a corrected score has a stratum without a human label."""
    estimand = evaluation.estimand
    if not isinstance(estimand.metric, CorrectedMean):
        return None
    fit = estimand.metric.fit_systems(estimand.system_scores, estimand.get_scored_items())
    if fit and not fit.unlabelled_weight:
        return None
    has_shared_labels = estimand.metric.has_shared_labels and evaluation.rule.paired
    advice = Advice.LABEL_EACH_RUN() if has_shared_labels else Advice.LABEL_EVERY_STRATUM()
    return FailedValidityCheck(Cause.UNLABELLED_STRATA(), advice)


def check_minimum_grade(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if a system's evidence grade is below `min_grade`. The candidate is checked first."""
    min_grade = evaluation.rule.min_grade or evaluation.study.min_grade
    for estimand in reversed(evaluation.estimand.split_by_system()):
        system_name = evaluation.dataset.systems[estimand.systems[0]]
        row = grade_score(evaluation.estimator, estimand, system_name, min_grade)
        if GRADE_ORDER.index(row.grade) < GRADE_ORDER.index(min_grade):
            cause = Cause.LOW_GRADE(system=row.system, grade=row.grade, reasons=row.reasons)
            return FailedValidityCheck(cause, row.advice)
    return None


def check_unsampled_labels(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Under a budget, fail if macro F1 lacks a label that the rule's listed cases have, or may have."""
    order, estimand = evaluation.attributes.sampling_order, evaluation.estimand
    metric = estimand.metric
    if order is None or not isinstance(metric, MacroF1):
        return None
    items = _select_listed_items(evaluation)
    sampled_label_count = len(metric.count_cases_per_label(estimand.get_expected_items()))
    if unsampled_count := len(metric.count_cases_per_label(items)) - sampled_label_count:
        advice = Advice.RUN_EVERY_LABEL(spent=order.analyzed_count >= order.planned_count)
        return FailedValidityCheck(Cause.UNSAMPLED_LABELS(count=unsampled_count), advice)
    is_pending = order.select_first_cases(order.planned_count) & ~order.is_complete.repeat(
        evaluation.dataset.items_per_case
    )
    if unknown_count := evaluation.dataset.count_cases(items[(is_pending & metric.has_unknown_label)[items]]):
        return FailedValidityCheck(
            Cause.UNKNOWN_LABELS(count=unknown_count), Advice.LIST_LABELS(column=metric.spec.truth)
        )
    return None


def check_rare_labels(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail if macro F1 depends on labels with fewer than `MIN_CASES_PER_LABEL` of the rule's cases."""
    metric = evaluation.estimand.metric
    if not isinstance(metric, MacroF1):
        return None
    case_counts = metric.count_cases_per_label(evaluation.estimand.get_scored_items())
    rare_label_count = int(np.count_nonzero(case_counts < MIN_CASES_PER_LABEL))
    if not rare_label_count:
        return None
    return FailedValidityCheck(
        Cause.RARE_LABELS(count=rare_label_count, fewest=MIN_CASES_PER_LABEL),
        Advice.MORE_OF_EACH_LABEL(fewest=MIN_CASES_PER_LABEL),
    )


def check_unsampled_weight(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Under a budget, fail if pending cases with more weight than any sampled one could reverse the outcome."""
    order, rule, estimand = evaluation.attributes.sampling_order, evaluation.rule, evaluation.estimand
    if order is None:
        return None
    unsampled_proportion = _compute_unsampled_weight_proportion(evaluation)
    if not unsampled_proportion:
        return None

    metric, items = estimand.metric, estimand.get_scored_items()
    value_range = float(np.ptp(metric.info.scale or [scores.values[items] for scores in estimand.system_scores]))
    if rule.relative:
        value_range /= abs(metric.compute_estimate(estimand.system_scores[0], items))
    low, high = evaluation.decision_limits
    nearest_bound = low if (evaluation.outcome == "pass") == rule.is_lower_bound else high
    if nearest_bound is not None and unsampled_proportion * value_range <= abs(nearest_bound - rule.limit):
        return None
    return FailedValidityCheck(
        Cause.UNSAMPLED_WEIGHT(share=unsampled_proportion),
        Advice.RUN_THE_HEAVY(spent=order.analyzed_count >= order.planned_count),
    )


def _select_listed_items(evaluation: RuleEvaluation) -> Ints:
    """Return the items that the rule and its metric select, whether or not they have been run."""
    attributes = evaluation.attributes
    matches_rule = attributes.select_items(evaluation.rule.where, "a rule")
    return np.flatnonzero(matches_rule & attributes.select_items(evaluation.estimand.metric.spec.where, "a metric"))


def _compute_unsampled_weight_proportion(evaluation: RuleEvaluation) -> float:
    """Return the proportion of the rule's total weight in excess of the largest sampled case or cluster weight."""
    estimand, items = evaluation.estimand, _select_listed_items(evaluation)
    metric = estimand.metric
    clusters = metric.inference_options.clusters
    units = items if clusters is None else clusters[items]
    unit_weights = np.bincount(units, metric.get_weights(estimand.system_scores[-1], items))
    max_sampled_weight = unit_weights[units[np.isin(items, estimand.items)]].max()
    return float(np.maximum(unit_weights - max_sampled_weight, 0).sum() / unit_weights.sum())


def check_pass_with_missing_responses(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail unless the pass holds with every missing response imputed at its least favorable value."""
    attributes, estimand, rule = evaluation.attributes, evaluation.estimand, evaluation.rule
    metric = estimand.metric
    if evaluation.study.missing == "skip" or not any(evaluation.missing_counts):
        return None
    missing_count = sum(evaluation.missing_counts)
    advice = Advice.RERUN_MISSING(count=missing_count)
    if metric.get_extreme_response(estimand.system_scores[0], high=True) is None or not metric.has_worst_case_bound:
        return FailedValidityCheck(Cause.UNBOUNDED_MISSING(count=missing_count), advice)
    if (attributes.unknown_weight | attributes.unknown_cluster)[estimand.get_expected_items()].any():
        return FailedValidityCheck(Cause.UNDESCRIBED_MISSING(), advice)
    # Against a lower bound, the worst case is a high baseline and a low candidate.
    impute_high = [not rule.is_lower_bound]
    if len(estimand.systems) == 2:
        impute_high.insert(0, rule.is_lower_bound)
    return _check_imputed_outcome(evaluation, impute_high, Cause.MISSING_ANSWERS)


def check_fail_with_missing_responses(evaluation: RuleEvaluation) -> FailedValidityCheck | None:
    """Fail unless the rule still fails with both systems' missing responses imputed as failures.

    Otherwise a baseline that answers only the easy cases would appear to be the better system.
    """
    rule, info = evaluation.rule, evaluation.estimand.metric.info
    if not rule.paired or evaluation.study.missing != "check":
        return None
    baseline_missing, candidate_missing = evaluation.missing_counts
    # Without a scale, the candidate's missing responses could only make it worse.
    if not (baseline_missing or (candidate_missing and info.scale)):
        return None
    failure_is_high = info.better == "lower" if info.better else not rule.is_lower_bound
    return _check_imputed_outcome(evaluation, [failure_is_high, failure_is_high], Cause.FAILS_ONLY_AS_SCORED)


def _check_imputed_outcome(
    evaluation: RuleEvaluation, impute_high: Sequence[bool], cause: Cause
) -> FailedValidityCheck | None:
    """Fail with `cause` if the outcome changes when missing responses are imputed at an end of the scale.

    `impute_high` selects the end for each system. The check passes if the metric has no such end.
    """
    estimand = evaluation.estimand
    metric = estimand.metric
    scores_by_system = {}
    for system, use_high_end, missing_count in zip(
        estimand.systems, impute_high, evaluation.missing_counts, strict=True
    ):
        recorded = metric.recorded_scores[system]
        scores = metric.impute_missing(recorded, use_high_end) if missing_count else recorded
        if scores is None:
            return None
        scores_by_system[system] = scores
    imputed_metric = metric.with_scores(LazySequence(len(metric.recorded_scores), scores_by_system.__getitem__))
    imputed = evaluation.with_estimand(estimand._replace(metric=imputed_metric))
    if imputed.outcome == evaluation.outcome:
        return None

    # Report the safe bound only if it is what changes the outcome.
    low, high = imputed.row.low, imputed.row.high
    if imputed.outcome_without_safe_bound == evaluation.outcome:
        low, high = imputed.decision_limits
    total_missing = sum(evaluation.missing_counts)
    return FailedValidityCheck(
        cause(count=total_missing, rule=evaluation.rule, info=metric.info, interval=(imputed.row.estimate, low, high)),
        Advice.RERUN_MISSING(count=total_missing),
    )
