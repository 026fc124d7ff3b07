"""The evidence grade of a score, with the conditions that it fails and advice on meeting them."""

from math import ceil

from evalreport.estimation.estimand import Estimand
from evalreport.estimation.estimator import Estimator
from evalreport.schema.findings import Grade
from evalreport.schema.messages import GradeReason, Message
from evalreport.stats.grades import GRADE_ORDER, Evidence, compute_grade, compute_required_growth, find_unmet_conditions


def grade_score(estimator: Estimator, estimand: Estimand, system_name: str, target_grade: str | None = None) -> Grade:
    """Return the grade of one system's score and its shortfalls from `target_grade`, by default the next grade."""
    evidence = estimator.compute_evidence(estimand)
    grade = compute_grade(evidence)
    if target_grade is None:
        target_grade = GRADE_ORDER[min(GRADE_ORDER.index(grade) + 1, len(GRADE_ORDER) - 1)]
    return Grade(
        system=system_name,
        metric=estimand.metric.info.name,
        grade=grade,
        effective_n=evidence.effective_size,
        units=evidence.units,
        prompts=evidence.prompts,
        models=evidence.models,
        completeness=evidence.completeness,
        reasons=[
            GradeReason.SHORTFALL(condition=condition, observed=actual, minimum=minimum, grade=target_grade)
            for condition, actual, minimum in find_unmet_conditions(evidence, target_grade)
        ],
        advice=_build_advice(evidence, target_grade, estimator.compute_cases_per_informative_case(estimand)),
    )


def _build_advice(evidence: Evidence, target_grade: str, cases_per_informative_case: float) -> Message | str:
    """Return the steps that would raise `evidence` to `target_grade`, or an empty string if there are none."""
    unmet_conditions = {condition for condition, _, _ in find_unmet_conditions(evidence, target_grade)}
    additional_cases = 0
    if evidence.prompts and unmet_conditions - {"completeness", "models"}:
        growth = compute_required_growth(evidence, target_grade)
        additional_cases = ceil(evidence.prompts * cases_per_informative_case * (growth - 1) - 1e-9)
    needs_rerun = "completeness" in unmet_conditions
    needs_second_model = "models" in unmet_conditions
    if not (needs_rerun or needs_second_model or additional_cases):
        return ""
    return GradeReason.ADVICE(
        grade=target_grade,
        new_clusters="units" in unmet_conditions and evidence.units < evidence.prompts,
        rerun=needs_rerun,
        second_model=needs_second_model,
        more=additional_cases,
    )
