"""Messages about sample sizes and sequential testing with a budget of cases."""

from collections.abc import Sequence

from evalreport.numerals import format_count, percent
from evalreport.render.messages import MessageTemplates
from evalreport.render.messages.rule_numbers import RuleNumberFormatter
from evalreport.schema.budget import Progress
from evalreport.schema.findings import MetricInfo, Plan
from evalreport.schema.messages import Advice, RuleMessage
from evalreport.study.model import Rule


def _format_sample_size(size: int, unit: str) -> str:
    return f"{format_count(size, unit)} {'of each case' if unit == 'repeat' else 'in all'}"


def _format_probability(probability: float) -> str:
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _describe_plan(
    plan: Plan, rule: Rule, info: MetricInfo | None, if_equal: int | None, course: Sequence[float] | None
) -> str:
    """Return the summary of a power analysis.

    `if_equal` is the sample size needed if the true difference is 0. `course` holds the sequential test's
    probability to pass, probability to fail and expected sample size.
    """
    quantity = "value"
    if rule.relative:
        quantity = "change"
    elif rule.paired:
        quantity = "difference"
    text = f"If the true {quantity} is {RuleNumberFormatter(rule, info).format_estimate(plan.assumed)}, "
    if plan.size_needed:
        sample_size = _format_sample_size(plan.size_needed, plan.unit)
        text += f"about {sample_size} would pass {percent(plan.power)} of the time."
    else:
        text += f"no practical number of {plan.unit}s passes the rule."
    if course:
        pass_probability, fail_probability, expected_size = course
        if plan.size_needed:
            outcome = f"pass {_format_probability(pass_probability)}"
        else:
            outcome = f"settle it as a failure {_format_probability(fail_probability)}"
        text += (
            f" A budget would {outcome} of the time, and stop after {round(expected_size):,} cases on average "
            f"and {plan.budget:,} at most."
        )
    if if_equal:
        text += f" If the systems were in truth equal, one look would take about {if_equal:,}."
    return text


def _suggest_more_cases(size: int, unit: str, budget: int | None, power: float, few: bool) -> str:
    """Return how to reach `power`. `few` adds the alternative of repeating a small fixed set of cases."""
    sample_size = _format_sample_size(size, unit)
    frequency = f"{percent(power)} of the time, if the true value is the one seen"
    if budget:
        text = (
            f"Set budget: {budget} and add {unit}s in batches, which lets you stop as soon as it is settled; "
            f"or look just once more, at about {sample_size}. Either passes {frequency}."
        )
    else:
        text = f"Run about {sample_size}, and look once: that passes {frequency}."
    if unit == "cluster":
        text += " Groups that are all there is, such as a benchmark's subjects, are not clusters: use by or balance."
    if few:
        text += " If there are no more cases, repeat these and set fixed_cases, for a verdict on them alone."
    return text


def _suggest_confirming_failure(size: int, unit: str, budget: int | None, power: float) -> str:
    action = f"set budget: {budget} and add {unit}s in batches" if budget else "run more"
    return (
        f"Improve the candidate, or {action}: the value seen misses the limit, "
        f"so about {_format_sample_size(size, unit)} would probably settle it as a failure."
    )


def _suggest_more_labels(size: int, label_count: int, case_count: int, power: float, meets_limit: bool) -> str:
    """Return how to reach `size` labelled cases from `label_count`, among the `case_count` cases that have run."""
    if size > case_count:
        action = f"run about {format_count(size, 'case')} in all and label every one"
    else:
        action = f"get about {format_count(size, 'label')} in all, up from {label_count:,} (evalreport next --labels)"
    if not meets_limit:
        return (
            f"Improve the candidate, or {action}: the value seen misses the limit, "
            "so that would probably settle it as a failure."
        )
    return (
        f"{action[0].upper()}{action[1:]}, and look once: "
        f"that passes {percent(power)} of the time, if the true value is the one seen."
    )


def _suggest_next_batch(progress: Progress, dealt: bool, listed: bool) -> str:
    """Return the next step of a sequential test.

    `dealt` is whether a cases file fixes the sampling order, and `listed` whether it still has cases to run.
    """
    if not dealt:
        action = "Run more cases"
    elif listed:
        action = "Run the next batch, which evalreport next lists"
    else:
        action = "Add the rest of the budget to the cases file, all at once, since new cases are dealt among the old"
    text = f"{action}: this rule has {progress.cases:,} of its {format_count(progress.most, 'case')}."
    pass_probability, fail_probability = progress.chance_to_pass, progress.chance_to_fail
    if pass_probability is None or fail_probability is None:
        return text
    return (
        f"{text} The chance that the budget settles it is {_format_probability(pass_probability + fail_probability)}: "
        f"{_format_probability(pass_probability)} to pass, {_format_probability(fail_probability)} to fail."
    )


PLAN_TEMPLATES: MessageTemplates = {
    RuleMessage.PLAN: _describe_plan,
    RuleMessage.UNRANDOMIZED_ORDER: "The order in which cases are run must not depend on their difficulty; "
    "with a cases file, evalreport next deals them at random.",
    RuleMessage.OUT_OF_ORDER: "Not counted: {count:#case} run ahead of the seeded order, or past the budget.",
    Advice.NO_INTERVAL: "Add cases that differ from these, which give no interval to plan from; "
    "set a budget first, if you will look more than once.",
    Advice.MORE_CASES: _suggest_more_cases,
    Advice.MORE_HUMAN_LABELS: _suggest_more_labels,
    Advice.LABEL_EVERY_STRATUM: "Label cases with every judge score, in each run; evalreport next --labels N "
    "lists those that are lacking first.",
    Advice.LABEL_EACH_RUN: "Label each run's own answers, in a column of that run.",
    Advice.MORE_TO_FAIL: _suggest_confirming_failure,
    Advice.AT_THE_LIMIT: "Improve the candidate, or agree on another limit: the value seen is too near it to settle, "
    "even with a large budget.",
    Advice.NEXT_BATCH: _suggest_next_batch,
    Advice.BUDGET_SPENT: "Improve the candidate, or agree on another limit: the budget of {most:#case} is spent, "
    "and raising it now would raise the rate of false ships.",
    Advice.RUN_THE_HEAVY: lambda spent: (
        "Run every case, with budget: all, since the budget does not reach the heaviest."
        if spent
        else "Run the next batch, which evalreport next lists."
    ),
    Advice.RUN_THE_REST: lambda dealt: (
        "Run the rest of its cases, which evalreport next lists."
        if dealt
        else "Run the whole budget, or give a cases file, so that this rule's cases are known and come first."
    ),
}
