"""Messages about rules: their statements, their outcomes and the causes of those outcomes."""

from functools import partial

from evalreport.numerals import fixed, format_count, format_filter, format_number, format_rounded_percent
from evalreport.render.messages import MessageTemplates, format_message
from evalreport.render.messages.rule_numbers import RuleNumberFormatter, append_metric_unit
from evalreport.schema.findings import Difference, MetricInfo, Score
from evalreport.schema.messages import Advice, Cause, Message, RuleMessage
from evalreport.study.model import Rule

_MAX_LISTED_IDS = 10


def _format_statement(rule: Rule, info: MetricInfo | None) -> str:
    """Return the rule as a sentence, such as "Accuracy must not fall by more than 0.03"."""
    text = f"{info.label if info else 'The rate'} must {_format_requirement(rule, info)}"
    return f"{text}, where {format_filter(rule.where)}" if rule.where else text


def _format_requirement(rule: Rule, info: MetricInfo | None) -> str:
    if rule.every_case:
        return "pass in every case"
    if rule.no_regressions:
        return "not fail in any case that the baseline passed"
    formatter = RuleNumberFormatter(rule, info)
    limit = formatter.display_limit
    if not rule.paired:
        return f"be {'at least' if rule.is_lower_bound else 'at most'} {formatter.append_unit(format_number(limit))}"
    amount = formatter.append_unit(format_number(abs(limit)))
    worsen, improve = ("fall", "rise") if rule.is_lower_bound else ("rise", "fall")
    # The non-inferiority margin. A negative one requires an improvement.
    margin = -limit if rule.is_lower_bound else limit
    if margin < 0:
        return f"{improve} by at least {amount}"
    return f"not {worsen} by more than {amount}" if margin > 0 else f"not {worsen}"


def _explain_outcome(rule: Rule, info: MetricInfo, row: Score | Difference, cause: Message, misses: bool) -> str:
    """Return the estimate and why it gives the rule's outcome. `misses` is whether the interval violates the limit."""
    formatter = RuleNumberFormatter(rule, info)
    subject = "candidate"
    if rule.relative:
        subject = "change"
    elif rule.paired:
        subject = "difference"
    text = f"The {subject} is {formatter.format_estimate(row.estimate, row.low, row.high)}"
    if rule.relative and isinstance(row, Difference) and row.alone and None not in row.alone:
        before, after = (fixed(value or 0, info.decimals) for value in row.alone)
        text += f", from {before} to {append_metric_unit(after, info)}"

    limit = f"the limit of {formatter.format_limit()}"
    match cause.code:
        case Cause.MEETS:
            return f"{text}: the whole interval meets {limit}."
        case Cause.MISSES:
            text += f": the whole interval is {'under' if rule.is_lower_bound else 'over'} {limit}."
            if cause.parameters["sample_only"]:
                text += " That holds for these cases; they are too few to rule out rare, large gains in others."
            return text
        case Cause.UNSEEN_OUTLIERS:
            return f"{text} and meets {limit}, but {_explain_outlier_risk(formatter=formatter, **cause.parameters)}."
        case Cause.STRADDLES:
            caveat = format_message(cause.parameters.get("caveat", ""))
            return f"{text}: {caveat}." if caveat else f"{text}: the interval reaches both sides of {limit}."
        case Cause.UNSEEN_COLLAPSES:
            return f"{text} and meets {limit}, but {_explain_safe_bound(formatter=formatter, **cause.parameters)}."
    return f"{text} and {'misses' if misses else 'meets'} {limit}, but {format_message(cause)}."


def _explain_safe_bound(
    size: int,
    unit: str,
    share: float | None,
    enough: int | None,
    bound: float | None,
    formatter: RuleNumberFormatter | None = None,
) -> str:
    """Return why `size` units cannot exclude rare, unobserved drops to the worst score.

    `share` is the proportion of such drops that would violate the limit, `enough` the sample size that would
    exclude it, and `bound` the confidence bound that allows for them.
    """
    sample_size = format_count(size, unit)
    units = "answers" if unit == "repeat" else f"{unit}s"
    if share:
        proportion = format_rounded_percent(share)
        return f"{sample_size} cannot rule out that {proportion} of {units} collapse; {enough:,} could"
    text = f"{sample_size} cannot rule out that a few unseen {units} collapse"
    if formatter and bound is not None:
        text += f", which would give {formatter.format_estimate(bound)}"
    return text


def _explain_outlier_risk(
    size: int, unit: str, bound: float | None, formatter: RuleNumberFormatter | None = None
) -> str:
    """Return why `size` units cannot support a pass on a mean without a scale. `bound` is the safe bound."""
    text = f"{format_count(size, unit)} are too few to rule out rare, extreme values"
    if formatter and bound is not None:
        return f"{text}, which could make it {formatter.format_estimate(bound)}"
    return f"{text}, which could dominate the mean"


def _explain_cumulative_regression(
    reference_run: str, reference_reason: Message, baseline: str, rule: Rule, info: MetricInfo, row: Score | Difference
) -> str:
    """Return why the rule fails against `reference_run`, followed by `row`, its comparison with `baseline`."""
    reason = format_message(reference_reason)
    step = RuleNumberFormatter(rule, info).format_estimate(row.estimate, row.low, row.high)
    return (
        f"Against {reference_run}, the reference run, {reason[0].lower()}{reason[1:]} "
        f"Against {baseline} alone it is {step}."
    )


def _explain_imputed_result(
    imputation: str, count: int, rule: Rule, info: MetricInfo, interval: tuple[float | None, float | None, float | None]
) -> str:
    """Return the result with `count` missing answers imputed. `interval` is its estimate, low and high."""
    formatter = RuleNumberFormatter(rule, info)
    estimate, low, high = interval
    result = formatter.format_interval(low, high) if estimate is None else formatter.format_estimate(*interval)
    return f"not with {format_count(count, 'missing answer')} {imputation}, which gives {result}"


def _format_ids(ids: list[str], total: int) -> str:
    id_list = ", ".join(ids[:_MAX_LISTED_IDS])
    return f"{id_list} and {total - _MAX_LISTED_IDS:,} more" if total > _MAX_LISTED_IDS else id_list


def _list_failures(wrong: int, absent: int, broken: int, ids: list[str]) -> str:
    """Return the counts and ids of `broken` cases, of which `wrong` failed and `absent` are missing."""
    counts = [f"{count:,} {label}" for count, label in ((wrong, "failed"), (absent, "had no answer")) if count]
    return f"{' and '.join(counts)}: {_format_ids(ids, broken)}"


def _describe_failed_cases(
    cases: int, wrong: int, absent: int, broken: int, ids: list[str], shared_count: int | None, shared_ids: list[str]
) -> str:
    """Return the failures of an `every_case` rule, and those that the baseline shares if there is a baseline."""
    text = f"Of {format_count(cases, 'case')}, {_list_failures(wrong, absent, broken, ids)}."
    if shared_count is None:
        return text
    if not shared_count:
        return (
            f"{text} The baseline {'shares none of these failures' if broken > 1 else 'does not share this failure'}."
        )
    if shared_count == broken:
        return f"{text} The baseline fails {'all of them' if broken > 1 else 'it'} too."
    return f"{text} The baseline fails {shared_count:,} of them too: {_format_ids(shared_ids, shared_count)}."


RULE_TEMPLATES: MessageTemplates = {
    RuleMessage.STATEMENT: _format_statement,
    RuleMessage.OUTCOME: _explain_outcome,
    RuleMessage.UNRELATED_FAILURES: "Assumed: the systems fail on unrelated cases, and so disagree on "
    "{share:percent}. Most pairs disagree less and need fewer cases; state the discordance to say how much.",
    RuleMessage.MISSING_IGNORED: "Missing answers were declared ignorable, and did not count against any limit.",
    Cause.OTHER_CASES: "the last two runs were not on the same cases and models",
    Cause.DISPUTED_TRUTH: "the true label differs within {cases:#case}",
    Cause.MISSING_ANSWERS: partial(_explain_imputed_result, "at the least favourable"),
    Cause.FAILS_ONLY_AS_SCORED: partial(_explain_imputed_result, "counted as failures"),
    Cause.RARE_LABELS: "the interval can be too narrow, with {count:#label} on under {fewest} cases",
    Advice.MORE_OF_EACH_LABEL: "Add cases until each label has {fewest}, or merge the rare labels.",
    Cause.UNSAMPLED_WEIGHT: lambda share: (
        f"cases that are not yet run outweigh any so far, "
        f"by {format_rounded_percent(share)} of the whole, and could undo that"
    ),
    Cause.UNBOUNDED_MISSING: "{count:#missing answer} could hold any value",
    Cause.UNDESCRIBED_MISSING: "no row gives the weight or cluster of a missing case",
    Cause.LOW_GRADE: lambda system, grade, reasons: (
        f"the evidence for {system} is graded {grade.title()}: {'; '.join(map(format_message, reasons))}"
    ),
    Cause.ALL_PASSED: lambda cases: (
        f"All {format_count(cases, 'case')} passed." if cases > 1 else "The one case passed."
    ),
    Cause.UNSEEN_COLLAPSES: _explain_safe_bound,
    Cause.UNSEEN_OUTLIERS: _explain_outlier_risk,
    Cause.UNSAMPLED_LABELS: "no case so far has {count:#listed label}, and every label counts equally",
    Cause.UNKNOWN_LABELS: "{count:#case} not yet run could have other labels, and every label counts equally",
    Advice.RUN_EVERY_LABEL: lambda spent: (
        "Run every case, with budget: all, since the budget does not reach every label."
        if spent
        else "Run the next batch, which evalreport next lists."
    ),
    Cause.UNLABELLED_STRATA: "some of the judge's scores have no human label",
    Advice.LIST_LABELS: "Move the column {column} to the cases file, or run the rest of the budget.",
    Cause.CUMULATIVE_REGRESSION: _explain_cumulative_regression,
    Advice.MOVE_REFERENCE_RUN: "Undo what got worse since {reference_run}, or accept it by setting reference_run "
    "to a later run.",
    Cause.SOME_FAILED: _describe_failed_cases,
    Cause.NO_REGRESSIONS: "No regression among the {cases:#case} that the baseline passed.",
    Cause.REGRESSIONS: lambda cases, wrong, absent, broken, ids: (
        f"Of {format_count(cases, 'case')} that the baseline passed, {_list_failures(wrong, absent, broken, ids)}."
    ),
    Cause.BASELINE_MISSING: lambda count, ids: (
        f"The baseline lacks an answer to {format_count(count, 'case')} that the candidate did not pass: "
        f"{_format_ids(ids, count)}."
    ),
    Advice.SAME_CASES: "Run both in full on the same cases and models, weighted alike.",
    Advice.MORE_IN_EACH_RUN: lambda cluster: (
        f"Add {'clusters' if cluster else 'cases'} to both runs, and fix their number before deciding again."
    ),
    Advice.ONE_TRUTH: "Give each case one true label.",
    Advice.RERUN_MISSING: "Rerun the {count:#missing answer}, in place of any row that failed.",
    Cause.NOT_ALL_RUN: lambda cases, left, dealt: (
        f"No failure in {format_count(cases, 'case')} so far, "
        f"but {'' if dealt else 'up to '}{left:,} more must pass too."
    ),
}
