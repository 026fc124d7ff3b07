"""Compares a trend's candidate with its reference run, so that many small regressions cannot each pass a rule."""

from msgspec.structs import replace

from evalreport.gate.rule_evaluation import RuleEvaluation
from evalreport.schema.findings import RuleResult
from evalreport.schema.messages import Advice, Cause
from evalreport.study.model import NO_COLUMN
from evalreport.utils.errors import InputError, format_list, format_option, quote_value


def build_reference_evaluation(evaluation: RuleEvaluation) -> RuleEvaluation | None:
    """Return a trend's rule on a difference or ratio with the reference run as its baseline.

    Return None for any other rule, and if the reference run is already the baseline or the candidate.
    """
    study, estimand = evaluation.study, evaluation.estimand
    if not (study.trend and evaluation.rule.paired) or study.reference_run == NO_COLUMN:
        return None
    _, candidate = estimand.systems
    if study.reference_run is None:
        # A metric or a slice may have been added after the first run.
        scored_runs = (run for run in range(candidate) if len(estimand._replace(systems=(run,)).get_scored_items()))
        reference = next(scored_runs, candidate)
    else:
        earlier_runs = evaluation.dataset.systems[: candidate + 1]
        if study.reference_run not in earlier_runs:
            raise InputError(
                f"{format_option('reference_run')} {quote_value(study.reference_run)} is later than the candidate or "
                f"is left out of the study; choose from {format_list(earlier_runs)}"
            )
        reference = earlier_runs.index(study.reference_run)
    if reference in estimand.systems:
        return None
    return evaluation.with_estimand(estimand._replace(systems=(reference, candidate)))


def build_cumulative_failure(
    evaluation: RuleEvaluation, reference: RuleEvaluation, reference_result: RuleResult
) -> RuleResult:
    """Return `reference_result`, a fail, with a reason that names the reference run and also gives the last step."""
    systems = evaluation.dataset.systems
    reference_run = systems[reference.estimand.systems[0]]
    reason = Cause.CUMULATIVE_REGRESSION(
        reference_run=reference_run,
        reference_reason=reference_result.reason,
        baseline=systems[evaluation.estimand.systems[0]],
        rule=evaluation.redacted_rule,
        info=evaluation.estimand.metric.info,
        row=evaluation.row,
    )
    return replace(
        reference_result,
        reference_run=reference_run,
        reason=reason,
        cause=reason.code.name.lower(),
        next_step=reference_result.next_step or Advice.MOVE_REFERENCE_RUN(reference_run=reference_run),
    )
