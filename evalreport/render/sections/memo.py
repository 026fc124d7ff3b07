"""The release memo: the decision on one page, for a reader with no knowledge of statistics."""

from itertools import accumulate

from evalreport.numerals import format_count, format_filter
from evalreport.render.document import (
    Callout,
    CodeList,
    Footnote,
    ItemList,
    Link,
    PageContext,
    Parts,
    RichText,
    Section,
    Widget,
)
from evalreport.render.escape import escape_control_characters, truncate_middle
from evalreport.render.fixed_width import format_interval_bar, measure_width
from evalreport.render.sections import explanations, report, rule_entries, summaries
from evalreport.render.sections.difference_tables import compute_axis_limit
from evalreport.render.sections.discovery import describe_leads
from evalreport.render.sections.registry import create_sections
from evalreport.render.sections.regressions import describe_regressions
from evalreport.render.table import IntervalBar
from evalreport.render.view import FindingsView
from evalreport.schema.findings import RuleResult
from evalreport.utils.errors import format_list
lazy from evalreport.render.charts.forest import build_rules_chart

_MAX_CHARTED_RULES = 4
_MAX_GRADE_NOTES = 3
_MAX_INPUTS = 6
_MAX_ID_LIST_LENGTH = 45
_MAX_BAR_LABEL_LENGTH = 28
_BAR_HALF_WIDTH = 22


def build_memo(page: PageContext) -> Parts:
    view, findings, max_items = page.view, page.view.findings, page.max_items
    assert findings.decision is not None
    yield Callout(summaries.describe_verdict(view), findings.decision.verdict)
    yield from report.build_regression_warning(page)
    yield _build_introduction(page)
    yield create_sections(view).describe_memo_scores()
    yield Section("Why", _build_rule_parts(page))
    yield Section("What to do next", [ItemList(_list_next_steps(view)[:max_items], numbered=True)])
    grade_notes = explanations.list_grade_notes(view)[: min(max_items, _MAX_GRADE_NOTES)]
    yield Section("What this evidence cannot show", [ItemList(_list_limitations(view) + grade_notes)])
    method = Footnote(" ".join([findings.about, *report.list_method_notes(page)]).strip())
    provenance = report.build_provenance(page._replace(max_items=min(max_items, _MAX_INPUTS)))
    yield Section("Provenance", [method, *provenance])


def _build_introduction(page: PageContext) -> RichText:
    view, findings = page.view, page.view.findings
    fragments: list[str | CodeList | Link] = []
    if view.selection and view.selection.candidates and findings.candidate:
        fragments += ["The rules below are for ", CodeList([findings.candidate]), ". "]
    elif findings.baseline and findings.candidate:
        fragments += ["Can ", CodeList([findings.candidate]), " replace ", CodeList([findings.baseline]), "? "]
    fragments.append(" ".join([*summaries.list_caveats(view), explanations.explain_brackets(view.rule_view)]))
    if "report" in page.links:
        fragments += [" The ", Link("full report", page.links["report"]), " has every number and case."]
    return fragments


def _build_rule_parts(page: PageContext) -> Parts:
    view, max_items = page.view, page.max_items
    rules = rule_entries.sort_rules_by_severity(view)
    for rule in rules[:max_items]:
        yield rule_entries.build_rule_entry(view, rule)
    if (omitted_count := len(rules) - max_items) > 0:
        yield Footnote(f"And {format_count(omitted_count, 'more rule')}, none of them graver.")
    yield describe_leads(view)
    charted_rules = [rule for rule in rules if rule.limit is not None][: min(max_items, _MAX_CHARTED_RULES)]
    yield build_rules_chart(view, charted_rules) if page.show_charts else _build_text_chart(view, charted_rules)
    yield Footnote(" ".join(rule_entries.list_decision_notes(view)))


def _build_text_chart(view: FindingsView, rules: list[RuleResult]) -> Widget | None:
    """Return the differences and their rules' limits drawn in text, for a format without charts."""
    lines = []
    for rule in rules:
        if not rule.paired:
            continue
        bar = IntervalBar(rule.estimate, rule.low, rule.high, compute_axis_limit([rule], [rule.limit]), rule.limit)
        label = escape_control_characters(truncate_middle(view.format_metric_name(rule.metric), _MAX_BAR_LABEL_LENGTH))
        padding = " " * (_MAX_BAR_LABEL_LENGTH + 1 - measure_width(label))
        lines.append((label + padding + format_interval_bar(bar, _BAR_HALF_WIDTH)).rstrip())
    if not lines:
        return None
    legend = "● difference   ─ interval   │ no change   ┊ limit"
    return Widget(html="", text="\n".join([*lines, "", legend]))


def _list_next_steps(view: FindingsView) -> list[RichText]:
    findings = view.findings
    steps: list[RichText] = []
    if blocking_rules := [rule for rule in rule_entries.sort_rules_by_severity(view) if rule.outcome != "pass"]:
        if findings.baseline:
            steps.append(f"Keep {findings.baseline} in place for now.")
        else:
            steps.append("Hold the release for now.")
        steps += [_describe_next_step(view, rule) for rule in blocking_rules]
        if findings.frozen:
            steps.append("Tune on cases that are not frozen, and decide again on fresh ones.")
        return steps

    if describe_regressions(view, max_items=1):
        steps.append("Check that the changes which no rule judges are acceptable.")
    steps.append(f"Release {findings.candidate}, and keep measuring the same metrics once it is in use.")
    if rules_with_worse_cases := [rule for rule in view.rules if rule.worse_cases]:
        steps.append(_describe_next_step(view, rules_with_worse_cases[0]))
    return steps


def _describe_next_step(view: FindingsView, rule: RuleResult) -> RichText:
    label = view.metrics[rule.metric].label
    if rule.where and sum(other.metric == rule.metric for other in view.rules) > 1:
        label += f", {format_filter(rule.where)}"
    ids = _truncate_ids(rule_entries.get_cases_to_review(rule))
    if rule.cases:
        return [f"{label}: {'Rerun' if rule.missing == rule.failed else 'Fix and rerun'} ", ids, "."]
    action = rule.next_step
    if not action and rule.outcome == "fail":
        action = "Change the candidate."
    text = f"{label}: {action}"
    # Under `missing: fail` the worse cases include missing answers, which have no text to review.
    if not ids.texts or (rule.missing and view.findings.missing == "fail"):
        return text
    return [f"{text.rstrip()} Read the {format_count(ids.total, 'case')} that got worse: ", ids, "."]


def _truncate_ids(ids: CodeList) -> CodeList:
    """Return as many ids as fit in `_MAX_ID_LIST_LENGTH` characters, but at least one."""
    cumulative_lengths = accumulate(len(text) + len(", ") for text in ids.texts)
    id_count = sum(length <= _MAX_ID_LIST_LENGTH for length in cumulative_lengths)
    return ids._replace(texts=ids.texts[: max(1, id_count)])


def _list_limitations(view: FindingsView) -> list[str]:
    findings = view.findings
    limitations = ["Whether these cases resemble real use."]
    if findings.attempts == 1:
        limitations.append("How much a rerun would change. Each system answered each case at most once.")
    coverage = "Anything that no rule covers."
    metrics_with_rules = {rule.metric for rule in view.rules}
    if uncovered_labels := [info.label for info in findings.metrics if info.name not in metrics_with_rules]:
        coverage += f" Measured, but not ruled on: {format_list(uncovered_labels, 4)}."
    limitations.append(coverage)
    if any(rule.missing for rule in view.rules):
        limitations.append("What the missing answers would have been.")
    if any(rule.limit is None and rule.outcome == "pass" for rule in view.rules):
        limitations.append("Rarer failures: passing every case is no guarantee for the next.")
    return limitations
