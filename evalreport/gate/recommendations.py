"""Explains why a rule's interval is inconclusive, and recommends the next step."""

from math import isfinite

from msgspec.structs import replace

from evalreport.estimation.sensitivity import MAX_IGNORABLE_MISSING_PROPORTION
from evalreport.gate.methods import GateMethods
from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.gate.validity_checks import check_unlabelled_strata
from evalreport.planning.pilot import ObservedPilot
from evalreport.planning.sample_size import compute_budget
from evalreport.preprocessing.sampling_order import SamplingOrder
from evalreport.schema.budget import Progress
from evalreport.schema.findings import RuleResult
from evalreport.schema.messages import Advice, Cause, Message
from evalreport.stats.power import find_required_size
from evalreport.stats.sequential import compute_look_level
from evalreport.stats.types import POWER

# A suite of at most this many cases may be all that a team has, so the advice also mentions repeats.
MAX_SMALL_SUITE_CASES = 200


def explain_inconclusive_outcome(evaluation: RuleEvaluation, pilot: ObservedPilot) -> Message:
    """Return the cause: the interval contains the limit, or only the safe bound prevents a pass."""
    row = evaluation.row
    if evaluation.outcome_without_safe_bound != "pass":
        return Cause.STRADDLES(caveat=row.note if None in (row.low, row.high) else "")
    if evaluation.estimand.metric.is_unbounded_mean:
        return Cause.UNSEEN_OUTLIERS(size=pilot.size, unit=pilot.unit, bound=evaluation.pass_bound)
    failure_rate, required_size = pilot.estimate_unseen_failure_risk() or (None, None)
    return Cause.UNSEEN_COLLAPSES(
        size=pilot.size, unit=pilot.unit, share=failure_rate, enough=required_size, bound=evaluation.pass_bound
    )


def explain_unpaired_outcome(evaluation: RuleEvaluation) -> Message:
    """Return the cause of an inconclusive unpaired difference, which has no pilot."""
    row, estimand = evaluation.row, evaluation.estimand
    if evaluation.outcome_without_safe_bound != "pass":
        return Cause.STRADDLES(caveat=row.note if None in (row.low, row.high) else "")
    size = sum(evaluation.estimator.compute_evidence(run).units for run in estimand.split_by_system())
    unit = "cluster" if evaluation.study.cluster else "case"
    if estimand.metric.is_unbounded_mean:
        return Cause.UNSEEN_OUTLIERS(size=size, unit=unit, bound=evaluation.pass_bound)
    return Cause.UNSEEN_COLLAPSES(size=size, unit=unit, share=None, enough=None, bound=evaluation.pass_bound)


def recommend_rerun(evaluation: RuleEvaluation) -> Message | None:
    """Return advice to rerun the missing responses if many cases are missing, else None."""
    row = evaluation.row
    if evaluation.study.missing != "skip" and row.missing > MAX_IGNORABLE_MISSING_PROPORTION * row.expected:
        return Advice.RERUN_MISSING(count=sum(evaluation.missing_counts))
    return None


def add_next_step(
    result: RuleResult, evaluation: RuleEvaluation, pilot: ObservedPilot, methods: GateMethods
) -> RuleResult:
    """Return an inconclusive `result` with `next_step` set, and the sizes or probabilities that support it."""
    if evaluation.is_unpaired:
        return replace(result, next_step=Advice.SAME_CASES())
    if advice := methods.recommend_rerun(evaluation):
        return replace(result, next_step=advice)
    if evaluation.row.n and (failed_check := check_unlabelled_strata(evaluation)):
        return replace(result, next_step=failed_check.advice)
    order = evaluation.attributes.sampling_order
    if order and result.progress:
        return _add_next_batch(result, result.progress, order, pilot)
    return _add_required_size(result, pilot)


def _add_next_batch(result: RuleResult, progress: Progress, order: SamplingOrder, pilot: ObservedPilot) -> RuleResult:
    """Return `result` with the probabilities that the rest of the budget ends in a pass and in a fail."""
    if order.analyzed_count >= order.max_cases:
        progress = replace(progress, chance_to_pass=0.0, chance_to_fail=0.0)
        return replace(result, progress=progress, next_step=Advice.BUDGET_SPENT(most=order.max_cases))
    if simulation := pilot.simulate_budget(order.max_cases, continue_pilot=True):
        progress = replace(
            progress,
            chance_to_pass=round(simulation.pass_probability, 2),
            chance_to_fail=round(simulation.fail_probability, 2),
        )
    has_listed_cases = order.analyzed_count < order.planned_count
    advice = Advice.NEXT_BATCH(progress=progress, dealt=order.is_randomized, listed=has_listed_cases)
    return replace(result, progress=progress, next_step=advice)


def _add_required_size(result: RuleResult, pilot: ObservedPilot) -> RuleResult:
    """Return `result` with the sample size that would be conclusive if the current estimate were the true value."""
    level = pilot.study.level
    meets_limit = pilot.sign * pilot.estimate >= pilot.limit
    build_power_function = pilot.build_pass_power_function if meets_limit else pilot.build_fail_power_function
    limit, min_size = (pilot.limit, pilot.min_size) if meets_limit else (-pilot.limit, 1)
    power_function = build_power_function(level) if isfinite(pilot.estimate) else None
    if power_function is None:
        return replace(result, next_step=Advice.NO_INTERVAL())
    size = find_required_size(power_function, limit, POWER, min_size)
    if not size:
        return replace(result, next_step=Advice.AT_THE_LIMIT())

    size = max(size, pilot.size + 1)
    if pilot.unit == "label":
        advice = Advice.MORE_HUMAN_LABELS(
            size=size, label_count=pilot.size, case_count=pilot.case_count, power=POWER, meets_limit=meets_limit
        )
        if meets_limit:
            result = replace(result, labels_needed=size, cases_needed=pilot.convert_to_cases(size))
        return replace(result, next_step=advice)
    final_look_power = build_power_function(compute_look_level(level, 1))
    budget = compute_budget(pilot, final_look_power, limit, POWER, max(size, min_size))
    if not meets_limit:
        advice = Advice.MORE_TO_FAIL(size=size, unit=pilot.unit, budget=budget, power=POWER)
        return replace(result, budget_needed=budget, next_step=advice)
    suggest_repeats = (
        pilot.unit == "case" and pilot.case_count <= MAX_SMALL_SUITE_CASES and pilot.metric.averages_repeats
    )
    return replace(
        result,
        cases_needed=pilot.convert_to_cases(size),
        clusters_needed=size if pilot.unit == "cluster" else None,
        repeats_needed=size if pilot.unit == "repeat" else None,
        budget_needed=budget,
        next_step=Advice.MORE_CASES(few=suggest_repeats, size=size, unit=pilot.unit, budget=budget, power=POWER),
    )
