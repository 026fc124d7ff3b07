"""Judges each rule and combines the outcomes into a verdict."""

from collections.abc import Iterable

from evalreport.estimation.breakdowns import compute_improvements, select_largest
from evalreport.gate.every_case import judge_per_case_rule
from evalreport.gate.interim_analyses import compute_progress
from evalreport.gate.methods import GateMethods
from evalreport.gate.recommendations import add_next_step, explain_inconclusive_outcome, explain_unpaired_outcome
from evalreport.gate.reference_run import build_cumulative_failure
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.validity_checks import find_failed_check
from evalreport.schema.findings import Decision, Difference, Outcome, RuleResult, Verdict
from evalreport.schema.messages import Advice, Cause, Message, RuleMessage
from evalreport.study.model import Study
from evalreport.utils.progress import set_status

MAX_WORSE_CASES = 10


def decide_release(study: Study, evaluations: Iterable[RuleEvaluation], methods: GateMethods) -> Decision:
    """Return the verdict, with each rule's result."""
    set_status("Deciding")
    results = [_judge_rule_with_reference(evaluation, methods) for evaluation in evaluations]
    verdict = combine_outcomes(result.outcome for result in results)
    notes = []
    if study.missing == "skip" and any(result.missing for result in results):
        notes.append(RuleMessage.MISSING_IGNORED())
    return Decision(verdict=verdict, rules=results, notes=notes)


def combine_outcomes(outcomes: Iterable[Outcome]) -> Verdict:
    """Return "do_not_ship" if any rule fails, "ship" if all pass, else "inconclusive"."""
    distinct_outcomes = set(outcomes)
    if "fail" in distinct_outcomes:
        return "do_not_ship"
    return "ship" if distinct_outcomes == {"pass"} else "inconclusive"


def _judge_rule_with_reference(evaluation: RuleEvaluation, methods: GateMethods) -> RuleResult:
    """Return the rule's result against the baseline, or against a trend's reference run if only that one fails."""
    result = judge_rule(evaluation, methods)
    reference = None if result.outcome == "fail" else methods.build_reference_evaluation(evaluation)
    if reference is None or reference.outcome_without_safe_bound != "fail":
        return result
    reference_result = judge_rule(reference, methods)
    if reference_result.outcome != "fail":
        return result
    return build_cumulative_failure(evaluation, reference, reference_result)


def judge_rule(evaluation: RuleEvaluation, methods: GateMethods) -> RuleResult:
    """Return one rule's outcome after the validity checks, with its cause and the recommended next step."""
    if evaluation.rule.is_per_case:
        return judge_per_case_rule(evaluation)
    estimator, estimand, rule = evaluation.estimator, evaluation.estimand, evaluation.redacted_rule
    info, row, outcome = estimand.metric.info, evaluation.row, evaluation.outcome

    cause = Cause.MEETS() if outcome == "pass" else Cause.MISSES(sample_only=evaluation.fails_on_sample_only)
    next_step: Message | str = ""
    pilot = None
    if outcome == "inconclusive" and estimand.is_unpaired:
        cause = explain_unpaired_outcome(evaluation)
        next_step = methods.recommend_rerun(evaluation) or Advice.MORE_IN_EACH_RUN(cluster=evaluation.study.cluster)
    elif outcome == "inconclusive":
        pilot = evaluation.create_pilot(methods.get_pilot_class())
        cause = explain_inconclusive_outcome(evaluation, pilot)
    elif failed_check := find_failed_check(evaluation, methods.get_validity_checks(outcome)):
        outcome = "inconclusive"
        cause, next_step = failed_check
    elif outcome == "fail" and evaluation.study.missing == "fail" and evaluation.missing_counts[-1]:
        next_step = Advice.RERUN_MISSING(count=evaluation.missing_counts[-1])

    bootstrap_row = None
    if estimator.interval_method.replaces_intervals and not (evaluation.is_unpaired or rule.relative):
        [bootstrap_row] = estimator.estimate_rows([estimand])
    score_estimands = estimand.split_by_system()
    scores = [estimator.estimate_score(score_estimand) for score_estimand in score_estimands]
    difference = row if isinstance(row, Difference) and not estimand.is_unpaired else None
    result = RuleResult(
        metric=info.name,
        kind=rule.kind,
        limit=rule.limit,
        where=rule.where,
        statement=RuleMessage.STATEMENT(rule=rule, info=info),
        outcome=outcome,
        reason=RuleMessage.OUTCOME(rule=rule, info=info, row=row, cause=cause, misses=evaluation.outcome == "fail"),
        cause=cause.code.name.lower(),
        estimate=row.estimate,
        low=row.low,
        high=row.high,
        n=row.n,
        missing=row.missing,
        expected=row.expected,
        better=difference.better if difference else None,
        worse=difference.worse if difference else None,
        percentile=(bootstrap_row.low, bootstrap_row.high) if bootstrap_row else None,
        note=bootstrap_row.note if bootstrap_row and bootstrap_row.note != row.note else "",
        scores=estimator.interval_method.apply_to_rows(score_estimands, scores),
        alone=difference.alone if difference else None,
        progress=compute_progress(evaluation),
        safe_bound=evaluation.pass_bound,
        worse_cases=_find_worse_cases(evaluation),
        next_step=next_step,
    )
    return add_next_step(result, evaluation, pilot, methods) if pilot else result


def _find_worse_cases(evaluation: RuleEvaluation) -> list[str]:
    """Return the ids of the cases on which the candidate regressed most."""
    dataset, estimand = evaluation.dataset, evaluation.estimand
    if evaluation.is_unpaired or len(estimand.systems) == 1 or not estimand.metric.info.better:
        return []
    items, improvements = compute_improvements(dataset, estimand, estimand.get_scored_items())
    return dataset.get_redacted_ids(select_largest(items, -improvements)[:MAX_WORSE_CASES])
