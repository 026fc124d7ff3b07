"""Adjusts a rule's confidence level for the number of candidates that were tried on the same cases (Bonferroni)."""

from dataclasses import replace

from msgspec import structs

from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.utils.errors import InputError, format_option

MAX_LEVEL = 0.9999
_MIN_TAIL_RESAMPLES = 10


def compute_adjusted_level(level: float, candidate_count: int) -> float:
    """Return the level at which the intervals of `candidate_count` candidates hold together at `level`."""
    return round(1 - (1 - level) / candidate_count, 12)


def adjust_evaluation(evaluation: RuleEvaluation) -> RuleEvaluation:
    """Return `evaluation` at the level for its study's `candidate_count`. Raise `InputError` if that is too high."""
    study, metric = evaluation.study, evaluation.estimand.metric
    if (study.candidate_count or 1) == 1:
        return evaluation
    level = compute_adjusted_level(study.level, study.candidate_count or 1)
    if level > MAX_LEVEL:
        raise InputError(
            f"{study.candidate_count:,} candidates need a confidence level over {MAX_LEVEL}; "
            f"run the best one on new cases, and decide on those without {format_option('candidate_count')}"
        )
    min_resample_count = round(2 * _MIN_TAIL_RESAMPLES / (1 - level))
    if metric.method == "percentile" and study.resample_count < min_resample_count:
        raise InputError(
            f"the bootstrap interval of {metric.info.name} has too few resamples for {study.candidate_count:,} "
            f"candidates; give {format_option('resamples', min_resample_count)}"
        )
    return replace_level(evaluation, level)


def replace_level(evaluation: RuleEvaluation, level: float) -> RuleEvaluation:
    """Return `evaluation` with its intervals and its power analysis at the confidence level `level`."""
    study = structs.replace(evaluation.study, level=level)
    return replace(evaluation, study=study, estimand=evaluation.estimand.with_options(level=level))
