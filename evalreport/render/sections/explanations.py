"""Sentences that explain a report's numbers and methods."""

from evalreport.numerals import format_count, format_filter, percent
from evalreport.render.document import CodeList, RichText
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Grade, Repeats
from evalreport.schema.sampling_advice import SamplingAdvice
from evalreport.utils.errors import format_list
from evalreport.utils.grouping import group_by_key

SAMPLE_SIZE_NOTE = "As a rule, four times the cases give an interval half as wide."
GRADE_NOTE = "A grade says how much evidence stands behind a score, not how good the score is."
BOOTSTRAP_NOTE = (
    "The bootstrap draws the cases again at random, some twice and some not at all, and shows how far the result moves."
)


def explain_brackets(view: FindingsView) -> str:
    return f"Brackets hold the {view.level_text} interval: the true values that these cases do not rule out."


def describe_weighting(view: FindingsView) -> str:
    """Return the weighting as a sentence, or "" for an unweighted study."""
    weighting = view.findings.weighting
    return f"{weighting[0].upper()}{weighting[1:]}." if weighting else ""


def explain_p_values(with_holm: bool) -> str:
    text = "p is how often chance alone would give so large a difference between equal systems; a small p earns a flag."
    if with_holm:
        text += " Holm p allows for making many comparisons, so an interval can miss 0 and have its flag withheld."
    return text


def describe_repeats(view: FindingsView, repeats: Repeats, is_brief: bool) -> list[RichText]:
    """Return a line on the variance between and within cases, and a line on the unstable cases."""
    return [_describe_variance_components(view, repeats), _describe_unstable_cases(view, repeats, is_brief)]


def _describe_variance_components(view: FindingsView, repeats: Repeats) -> str:
    case_noise = view.format_magnitude(repeats.metric, repeats.case_noise)
    repeat_noise = view.format_magnitude(repeats.metric, repeats.repeat_noise)
    return (
        f"For {repeats.system}, case-to-case noise is {case_noise} and run-to-run noise {repeat_noise} "
        "(standard deviations)."
    )


def describe_sampling_advice(advice: SamplingAdvice) -> str:
    """Return whether more cases or more repeats would narrow the interval of the advice's quantity more."""
    by_cases, by_repeats = advice.narrowing_by_cases, advice.narrowing_by_repeats
    recommendation = "either helps about as much"
    if by_repeats < 0.8 * by_cases:
        recommendation = "add cases"
    elif by_cases < 0.8 * by_repeats:
        recommendation = "add repeats"
    subject = f"the {advice.quantity} of {' and '.join(reversed(advice.systems))}"
    if advice.gated:
        subject = f"the {advice.quantity} that the rule limits"
    if advice.where:
        subject += f", where {format_filter(advice.where)}"
    return (
        f"For {subject}, twice the cases would narrow the interval by about {percent(round(by_cases, 2))}, "
        f"twice the repeats by {percent(round(by_repeats, 2))}: {recommendation}."
    )


def _describe_unstable_cases(view: FindingsView, repeats: Repeats, is_brief: bool) -> RichText:
    prefix = "Unstable between its repeats:"
    if is_brief:
        # The brief form has no table of the repeats' means.
        means = ["none" if mean is None else view.format_value(repeats.metric, mean) for _, mean, _ in repeats.totals]
        prefix = f"Its repeats alone score {format_list(means)}. Unstable between them:"
    text = f"{prefix} {format_count(repeats.unstable, 'case')}"
    if not repeats.unstable:
        return [text, "."]
    return [text, ", such as ", CodeList(repeats.unstable_cases[: 5 if is_brief else 30]), "."]


def describe_intervals(view: FindingsView, bootstrap_caveat: str) -> str:
    """Return how the intervals were computed. `bootstrap_caveat` is included only for the percentile bootstrap."""
    findings = view.findings
    if findings.method == "percentile":
        text = (
            f"{view.level_text} percentile bootstrap intervals, {findings.resamples:,} resamples, "
            f"seed {findings.seed}; {bootstrap_caveat}."
        )
    else:
        techniques = dict.fromkeys(info.technique for info in findings.metrics)
        text = f"{view.level_text} intervals: {'; '.join(techniques)}."
    if view.selection:
        text += f" Those of the rules are {view.rule_view.level_text} intervals."
    if not findings.fixed_cases:
        text += f" The unit is the {findings.unit}."
    if findings.where:
        text += f" Cases where {format_filter(findings.where)}."
    if findings.missing == "fail":
        text += " Missing answers score the worst value."
    if any(rule.safe_bound not in (None, rule.low, rule.high) for rule in view.rules):
        text += " A pass must also clear the safe bound, which allows for unseen collapses and outliers."
    return text


def list_grade_notes(view: FindingsView) -> list[str]:
    """Return why grades are not higher, with one note for the systems and metrics that share an explanation."""
    systems_by_key = group_by_key(
        ((_explain_grade(grade), grade.metric), grade.system) for grade in view.findings.grades if grade.reasons
    )
    metrics_by_key = group_by_key(
        ((explanation, format_list(systems, 4)), metric) for (explanation, metric), systems in systems_by_key.items()
    )
    return [
        f"{systems} on {format_list(metrics, 4)}, graded {explanation}"
        for (explanation, systems), metrics in metrics_by_key.items()
    ]


def _explain_grade(grade: Grade) -> str:
    return f"{grade.grade.title()}: {'; '.join(grade.reasons)}. {grade.advice}".strip()
