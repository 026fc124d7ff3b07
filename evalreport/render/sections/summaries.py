"""The sentences that summarize a whole study: its verdict, its main result and its caveats."""

from collections.abc import Sequence

from evalreport.numerals import format_count
from evalreport.render.sections.registry import create_sections
from evalreport.render.sections.selection import describe_selected_system, list_selection_caveats
from evalreport.render.view import FindingsView
from evalreport.schema.findings import RuleResult

_VERDICT_LABELS = {"ship": "Ship", "do_not_ship": "Do not ship", "inconclusive": "Inconclusive"}
# By `RuleResult.cause`: the validity checks that leave a rule inconclusive although its interval excludes the limit.
_FAILED_CHECK_LABELS = {
    "missing_answers": "missing answers",
    "unbounded_missing": "missing answers",
    "undescribed_missing": "missing answers",
    "fails_only_as_scored": "missing answers",
    "baseline_missing": "missing answers",
    "low_grade": "too little evidence",
    "rare_labels": "labels with few cases",
    "unsampled_labels": "labels that are not yet run",
    "unknown_labels": "labels that are not yet known",
    "unsampled_weight": "heavy cases that are not yet run",
    "other_cases": "runs on different cases",
    "disputed_truth": "cases with two true labels",
}


def summarize_study(view: FindingsView) -> str:
    """Return the verdict, or else the main result, followed by the caveats."""
    return " ".join([describe_verdict(view) or create_sections(view).describe_result(), *list_caveats(view)])


def describe_verdict(view: FindingsView) -> str:
    """Return the verdict with the counts of rule outcomes, or "" if the study has no rules."""
    decision = view.findings.decision
    if decision is None:
        return ""
    if selection_text := describe_selected_system(view):
        return selection_text
    text = f"{_VERDICT_LABELS[decision.verdict]}: {_describe_outcomes(decision.rules)}."
    failed_checks = dict.fromkeys(
        _FAILED_CHECK_LABELS[rule.cause] for rule in decision.rules if rule.cause in _FAILED_CHECK_LABELS
    )
    if failed_checks and all(rule.outcome != "fail" for rule in decision.rules):
        text += f" Held back by {' and '.join(failed_checks)}."
    return text


def _describe_outcomes(rules: Sequence[RuleResult]) -> str:
    failed_count = sum(rule.outcome == "fail" for rule in rules)
    inconclusive_count = sum(rule.outcome == "inconclusive" for rule in rules)
    if len(rules) == 1:
        if failed_count:
            return "the rule fails"
        return "the evidence does not settle the rule" if inconclusive_count else "the rule passes"
    if failed_count:
        text = f"{failed_count} of {len(rules)} rules {'fails' if failed_count == 1 else 'fail'}"
        if inconclusive_count:
            text += f", and {inconclusive_count} {'is' if inconclusive_count == 1 else 'are'} not settled"
        return text
    if inconclusive_count:
        return f"no rule fails, but the evidence does not settle {inconclusive_count} of {len(rules)}"
    return f"all {len(rules)} rules pass"


def list_caveats(view: FindingsView) -> list[str]:
    """Return the notes that change the meaning of every interval, and so are shown with the main result."""
    findings = view.findings
    caveats = list_selection_caveats(view)
    if findings.fixed_cases:
        caveats.append(
            f"This is about these {format_count(findings.cases, 'case')} only, not others like them: "
            "the intervals show run-to-run noise."
        )
    if budget := findings.budget:
        caveats.append(
            f"This uses {budget.cases:,} of a budget of {format_count(budget.most, 'case')}; "
            "the intervals allow for looking after every case."
        )
    return caveats
