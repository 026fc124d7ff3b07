"""Judges the per-case rules, `every_case` and `no_regressions`. A case passes if every response has the best score."""

from typing import NamedTuple

import numpy as np

from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.schema.findings import Outcome, RuleResult
from evalreport.schema.messages import Advice, Cause, Message, RuleMessage
from evalreport.stats.types import Bools, Ints

MAX_FAILED_CASE_IDS = 200


class _ItemOutcomes(NamedTuple):
    """Masks over a rule's items for one system. With repeats, an item can be both wrong and missing."""

    is_expected: Bools
    is_wrong: Bools
    missing_counts: Ints

    @property
    def is_failed(self) -> Bools:
        return self.is_wrong | (self.missing_counts > 0)


def _classify_items(evaluation: RuleEvaluation, system: int, required_items: Ints) -> _ItemOutcomes:
    """Return the outcomes of `system`. It must answer `required_items`, even if its run does not have them."""
    metric, items = evaluation.estimand.metric, evaluation.estimand.items
    scores = metric.recorded_scores[system]
    expected_counts = scores.expected_counts.copy()
    expected_counts[required_items] = 1
    expected_counts = expected_counts[items]
    best_response = metric.get_extreme_response(scores, metric.info.better != "lower")
    pass_counts = (scores.responses == (np.nan if best_response is None else best_response))[items].sum(axis=1)
    scored_counts = (~np.isnan(scores.responses[items])).sum(axis=1)
    is_expected = expected_counts > 0
    missing_counts = np.maximum(expected_counts - scored_counts, 0)
    return _ItemOutcomes(is_expected, is_expected & (pass_counts < scored_counts), missing_counts)


def judge_per_case_rule(evaluation: RuleEvaluation) -> RuleResult:
    """Return the rule's result. One failed or missing repeat fails it, whatever the weight of its case."""
    dataset, estimand, rule = evaluation.dataset, evaluation.estimand, evaluation.redacted_rule
    items, info = estimand.items, estimand.metric.info
    # Removing a case from the suite must not make the rule pass.
    dropped_items = evaluation.pairing.find_dropped_items(dataset, estimand)
    candidate = _classify_items(evaluation, estimand.systems[-1], dropped_items)
    baseline = None
    if dataset.roles.baseline and evaluation.study.paired:
        baseline = _classify_items(evaluation, dataset.systems.index(dataset.roles.baseline), items[:0])

    def list_cases(item_mask: Bools) -> tuple[int, list[str]]:
        """Return the number of cases with an item in `item_mask`, and the first of their ids."""
        cases = np.unique(items[item_mask] // dataset.items_per_case)
        return len(cases), dataset.get_redacted_ids(cases[:MAX_FAILED_CASE_IDS] * dataset.items_per_case)

    is_required = candidate.is_expected
    is_undetermined = np.zeros(len(items), bool)
    shared_count: int | None = None
    shared_ids: list[str] = []
    if baseline and rule.no_regressions:
        is_required = is_required & baseline.is_expected & ~baseline.is_failed
        if evaluation.study.missing != "skip":
            is_undetermined = candidate.is_failed & baseline.is_failed & ~baseline.is_wrong
    elif baseline:
        shared_count, shared_ids = list_cases(candidate.is_failed & baseline.is_wrong)
    case_count = dataset.count_cases(items[is_required])
    wrong_count = dataset.count_cases(items[is_required & candidate.is_wrong])
    missing_count = dataset.count_cases(items[is_required & (candidate.missing_counts > 0)])
    failed_count, failed_ids = list_cases(is_required & candidate.is_failed)

    outcome: Outcome = "pass"
    cause = (Cause.NO_REGRESSIONS if rule.no_regressions else Cause.ALL_PASSED)(cases=case_count)
    next_step: Message | str = ""
    order = evaluation.attributes.sampling_order
    if failed_count:
        outcome = "fail"
        counts = {"cases": case_count, "wrong": wrong_count, "absent": missing_count, "broken": failed_count}
        if rule.no_regressions:
            cause = Cause.REGRESSIONS(**counts, ids=failed_ids)
        else:
            cause = Cause.SOME_FAILED(**counts, ids=failed_ids, shared_count=shared_count, shared_ids=shared_ids)
    elif baseline and is_undetermined.any():
        outcome = "inconclusive"
        undetermined_count, undetermined_ids = list_cases(is_undetermined)
        cause = Cause.BASELINE_MISSING(count=undetermined_count, ids=undetermined_ids)
        next_step = Advice.RERUN_MISSING(count=int(baseline.missing_counts[is_undetermined].sum()))
    elif order and (pending_count := _count_pending_cases(evaluation, order)):
        outcome = "inconclusive"
        cause = Cause.NOT_ALL_RUN(cases=case_count, left=pending_count, dealt=order.is_randomized)
        next_step = Advice.RUN_THE_REST(dealt=order.is_randomized)
    return RuleResult(
        metric=info.name,
        kind=rule.kind,
        limit=None,
        where=rule.where,
        statement=RuleMessage.STATEMENT(rule=rule, info=info),
        outcome=outcome,
        reason=cause,
        cause=cause.code.name.lower(),
        estimate=None,
        low=None,
        high=None,
        n=case_count - missing_count,
        missing=missing_count,
        expected=case_count,
        failed=failed_count,
        cases=failed_ids,
        shared_failures=shared_count,
        shared_cases=shared_ids,
        next_step=next_step,
    )


def _count_pending_cases(evaluation: RuleEvaluation, order: SamplingOrder) -> int:
    """Return how many of the rule's cases have not run. Without a cases file, any case in the budget could be one."""
    if not order.is_randomized:
        return order.max_cases - order.analyzed_count
    estimand = evaluation.estimand
    metric_applies = evaluation.attributes.select_items(estimand.metric.spec.where, "a metric")[estimand.items]
    cases = np.unique(estimand.items[metric_applies] // evaluation.dataset.items_per_case)
    return int(np.count_nonzero(~order.is_complete[cases]))
