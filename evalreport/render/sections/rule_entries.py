"""Describes each rule in prose: its statement, its outcome and the evidence."""

from msgspec.structs import replace

from evalreport.render.document import CodeList, RichText, RuleEntry
from evalreport.render.escape import prevent_line_breaks
from evalreport.render.rule_estimates import build_rule_estimate_cell
from evalreport.render.sections.explanations import describe_weighting
from evalreport.render.sections.rule_tables import build_weakest_evidence_cell
from evalreport.render.view import FindingsView
from evalreport.schema.findings import RuleResult

_SEVERITY_ORDER = {"fail": 0, "inconclusive": 1, "pass": 2}


def sort_rules_by_severity(view: FindingsView) -> list[RuleResult]:
    """Return the failed rules, then the inconclusive ones, then the passed ones."""
    return sorted(view.rules, key=lambda rule: _SEVERITY_ORDER[rule.outcome])


def build_rule_entry(view: FindingsView, rule: RuleResult, *extra_lines: RichText) -> RuleEntry:
    """Return the rule with its reason, its evidence and any non-empty `extra_lines`."""
    interval = build_rule_estimate_cell(view, rule).detail
    reason = rule.reason.replace(interval, prevent_line_breaks(interval))
    evidence = _describe_evidence(view, rule) if rule.scores else ""
    return RuleEntry(rule.outcome, rule.statement, [line for line in (reason, evidence, *extra_lines) if line])


def _describe_evidence(view: FindingsView, rule: RuleResult) -> str:
    case_count = view.format_case_count_cell(rule)
    if rule.better is not None:
        case_count += f" ({view.format_change_counts(rule)})"
    text = f"Cases: {case_count}. Evidence: {build_weakest_evidence_cell(rule).full_text}."
    if not rule.paired:
        return text

    names = [score.system for score in rule.scores]
    if not view.are_names_short(*names):
        names = ["baseline", "candidate"]
    label, scores = "Scores", rule.scores
    if rule.alone:
        label = "Scores on the cases that both have"
        scores = [replace(score, estimate=estimate) for score, estimate in zip(scores, rule.alone, strict=True)]
    values = ", ".join(f"{name} {view.format_estimate(score)}" for name, score in zip(names, scores, strict=False))
    return f"{label}: {values}. {text}"


def list_decision_notes(view: FindingsView) -> list[str]:
    """Return the notes that apply to all rules."""
    findings = view.findings
    decision_notes = findings.decision.notes if findings.decision is not None else []
    return [note for note in (describe_weighting(view), *decision_notes, findings.frozen) if note]


def get_cases_to_review(rule: RuleResult) -> CodeList:
    """Return the ids that failed an `every_case` rule, or else the ids that got worse."""
    if rule.cases:
        return CodeList(rule.cases, rule.failed)
    return CodeList(rule.worse_cases, rule.worse or 0)
