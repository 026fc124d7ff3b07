"""Tables of rule outcomes and of power analyses."""

from typing import get_args

from evalreport.numerals import fixed, percent
from evalreport.render.records import convert_to_record
from evalreport.render.rule_estimates import build_rule_estimate_cell
from evalreport.render.sections.score_tables import build_evidence_cell
from evalreport.render.table import Cell, Table, TableRow, get_tone
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Plan, RuleResult
from evalreport.study.model import GradeName


def build_rules_table(view: FindingsView) -> Table:
    has_bootstrap = any(rule.percentile for rule in view.rules)
    rows = []
    for rule in view.rules:
        cells: list[Cell | str] = [
            Cell(rule.outcome.title(), tone=get_tone(rule.outcome)),
            rule.statement,
            build_rule_estimate_cell(view, rule),
        ]
        if has_bootstrap:
            cells.append(format_bootstrap_interval(view, rule))
        change_counts = "" if rule.better is None else f"({view.format_change_counts(rule)})"
        cells.append(Cell(view.format_case_count_cell(rule), change_counts))
        cells.append(build_weakest_evidence_cell(rule) if rule.scores else "")
        rows.append(TableRow(cells, record=convert_to_record(rule)))

    headers = ["Outcome", "Rule", f"Found [{view.rule_view.level_text}]"]
    notes = []
    if has_bootstrap:
        headers.append("Bootstrap")
        notes.append("The interval under Found decides. The bootstrap's is for comparison, and is often too narrow.")
    headers += ["Cases", "Evidence"]
    notes += [f"{rule.statement}: {rule.note}." for rule in view.rules if rule.note]
    return Table("The rules", headers, rows, text_columns=2, notes=notes, name="rules")


def format_bootstrap_interval(view: FindingsView, rule: RuleResult) -> str:
    """Return the rule's percentile bootstrap interval, or "" under any other method."""
    return view.format_limits(rule.metric, *rule.percentile) if rule.percentile else ""


def build_weakest_evidence_cell(rule: RuleResult) -> Cell:
    """Return the evidence cell of the rule's lowest-graded score."""
    grades = get_args(GradeName)
    weakest = min(rule.scores, key=lambda score: (grades.index(score.grade), score.completeness, score.effective_n))
    return build_evidence_cell(weakest)


def build_plan_table(plan: Plan) -> Table:
    """Return the power and the minimum detectable effect at each sample size."""
    size_labels = {plan.pilot_size: "(the pilot)", plan.size_needed: "(needed)"}
    rows = []
    for row in plan.sizes:
        cells: list[Cell | str] = [
            Cell(f"{row.cases:,}", size_labels.get(row.cases, "")),
            _format_power(row.chance),
            _format_detectable_effect(plan, row.smallest_difference),
        ]
        rows.append(TableRow(cells, record={"statement": plan.statement, **convert_to_record(row)}))
    note = (
        "The smallest difference is how far inside the limit the true value must be for that many "
        f"{plan.unit}s to pass {percent(plan.power)} of the time."
    )
    headers = [f"{plan.unit.title()}s", "Chance to pass", "Smallest difference"]
    return Table(plan.statement, headers, rows, text_columns=0, notes=[note], name="plan")


def _format_power(power: float) -> str:
    if power > 0.99:
        return ">99%"
    return "<1%" if power < 0.01 else f"{power:.0%}"


def _format_detectable_effect(plan: Plan, effect: float | None) -> str:
    if effect is None:
        return "none"
    return f"{fixed(100 * effect, 1)} points" if plan.in_points else fixed(effect, plan.decimals)
