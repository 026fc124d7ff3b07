"""The sections of a report, in order. The terminal, notebooks, Markdown and HTML all show this one list."""

from collections import Counter

from evalreport.numerals import format_count
from evalreport.render.document import (
    Callout,
    CodeList,
    Footnote,
    ItemList,
    Link,
    PageContext,
    Part,
    Parts,
    RichText,
    RuleEntry,
    Section,
    Widget,
    create_collapsible,
)
from evalreport.render.escape import prevent_line_breaks
from evalreport.render.sections import breakdowns, explanations, rule_entries, rule_tables, summaries
from evalreport.render.sections.discovery import build_discovery_section
from evalreport.render.sections.metric_details import build_metric_details
from evalreport.render.sections.registry import create_sections
from evalreport.render.sections.regressions import describe_regressions
from evalreport.render.sections.selection import build_selection_tables
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Plan, RuleResult
from evalreport.utils.errors import format_list
from evalreport.utils.version import VERSION
lazy from evalreport.render.charts.plan import build_plan_chart
lazy from evalreport.render.sections.widgets import render_case_browser, render_explorer

_MAX_CHARTED_METRICS = 12


def build_report(page: PageContext) -> Parts:
    """Yield the parts of every section. A section that does not apply yields nothing."""
    if page.details:
        yield Footnote(page.view.findings.about)
    yield from build_verdict_section(page)
    yield from create_sections(page.view).build_opening(page)
    yield from _build_result_section(page)
    yield from build_rules_section(page)
    yield from build_discovery_section(page)
    yield from _build_metric_sections(page)
    yield from _build_case_browser_section(page)
    yield from _build_plan_sections(page)
    yield from _build_explorer_section(page)
    yield from _build_evidence_section(page)
    yield from _build_method_section(page)


def _should_show_scores(page: PageContext) -> bool:
    return create_sections(page.view).should_show_scores(page)


def build_verdict_section(page: PageContext) -> Parts:
    view, decision = page.view, page.view.findings.decision
    if decision is None:
        return
    yield Callout(summaries.describe_verdict(view), decision.verdict)
    yield from summaries.list_caveats(view)
    yield from build_selection_tables(view)
    # With any other verdict, the score tables already show the regressions.
    if decision.verdict == "ship" or not _should_show_scores(page):
        yield from build_regression_warning(page)


def build_regression_warning(page: PageContext) -> Parts:
    """Yield a warning about regressions that no rule covers."""
    decision = page.view.findings.decision
    # With a ship verdict this is the only warning, so it lists more.
    max_items = 5 if decision is not None and decision.verdict == "ship" else 2
    if sentences := describe_regressions(page.view, min(page.max_items, max_items)):
        yield Callout(" ".join(["Changes that no rule judges:", *sentences]), "aside")


def _build_result_section(page: PageContext) -> Parts:
    view = page.view
    sections = create_sections(view)
    if not sections.should_show_scores(page):
        return
    yield sections.build_main_summary()
    if view.findings.decision is None:
        yield from summaries.list_caveats(view)
    if page.details:
        yield Footnote(explanations.explain_brackets(view))
    yield from sections.build_overview(page)


def build_rules_section(page: PageContext) -> Parts:
    view, findings = page.view, page.view.findings
    if findings.decision is None:
        return
    rules = view.rules
    if len(rules) > page.max_items:
        rules = rule_entries.sort_rules_by_severity(view)[: page.max_items]
    entries = [_build_detailed_rule_entry(view, rule) for rule in rules]

    budget_chart: Part = page.build_chart("budget")
    if findings.decision.verdict != "inconclusive":
        budget_chart = create_collapsible("How each rule moved as the cases came in", budget_chart)

    notes = rule_entries.list_decision_notes(view)
    if not (create_sections(view).is_single_pair and _should_show_scores(page)):
        systems_by_role = {"The candidate": findings.candidate, "the baseline": findings.baseline}
        notes.insert(0, "; ".join(f"{role} is {system}" for role, system in systems_by_role.items() if system) + ".")

    yield Section("Rules", [*entries, budget_chart, Footnote(" ".join(notes))])
    if "memo" in page.links:
        yield ["The ", Link("release memo", page.links["memo"]), " has the decision on one page."]


def _build_detailed_rule_entry(view: FindingsView, rule: RuleResult) -> RuleEntry:
    extra_lines: list[RichText] = []
    bootstrap_interval = prevent_line_breaks(rule_tables.format_bootstrap_interval(view, rule))
    if bootstrap_result := "; ".join(filter(None, (bootstrap_interval, rule.note))):
        extra_lines.append(f"Percentile bootstrap: {bootstrap_result}.")
    if rule.worse_cases and rule.outcome != "pass":
        extra_lines.append(["Worse: ", rule_entries.get_cases_to_review(rule)])
    return rule_entries.build_rule_entry(view, rule, *extra_lines, rule.next_step)


def _build_metric_sections(page: PageContext) -> Parts:
    view = page.view
    sections = create_sections(view)
    if not sections.should_show_scores(page):
        return
    metrics = view.findings.metrics
    if page.show_charts:
        metrics = metrics[:_MAX_CHARTED_METRICS]
    for info in metrics:
        name = view.format_metric_name(info.name)
        parts = build_metric_details(page, info)
        if info == view.primary_metric:
            yield Section(f"In detail: {name}", parts)
        else:
            yield Section(name, parts, sections.describe_collapsed_metric(info))
    if omitted_count := len(view.metrics) - len(metrics):
        yield Footnote(f"Left out: the sections of {format_count(omitted_count, 'more metric')}, which the JSON holds.")


def _build_case_browser_section(page: PageContext) -> Parts:
    if page.show_charts and page.details and page.details.cases:
        browser = Widget(render_case_browser(page.view, page.details.cases))
        summary = f"{format_count(page.view.findings.cases, 'case')}, to filter, search and read"
        yield Section("Cases", [browser], summary)


def _build_plan_sections(page: PageContext) -> Parts:
    """Yield the plans that were requested, then those that a full report adds for its rules."""
    findings = page.view.findings
    for plan in findings.plans:
        yield Callout(plan.summary)
        yield from _build_plan_parts(page, plan)
    if not page.details:
        return
    parts: list[Part] = []
    for plan in page.details.plans:
        parts += [*_build_plan_parts(page, plan), plan.summary]
    if findings.fixed_cases:
        yield Section("More repeats", parts, "The chance that each rule would pass if each case ran more often")
    else:
        yield Section("More cases", parts, "The chance that each rule would pass on a larger set")


def _build_plan_parts(page: PageContext, plan: Plan) -> Parts:
    yield rule_tables.build_plan_table(plan)
    if page.show_charts:
        yield build_plan_chart(plan)


def _build_explorer_section(page: PageContext) -> Parts:
    # Resampling cases has no meaning if the cases are fixed.
    if page.show_charts and page.details and page.details.explorer and not page.view.findings.fixed_cases:
        parts: list[Part] = [explanations.BOOTSTRAP_NOTE, Widget(render_explorer(page.view, page.details.explorer))]
        yield Section("Resample it", parts, "Draw the cases again, and see how the result moves")


def _build_evidence_section(page: PageContext) -> Parts:
    view = page.view
    if not _should_show_scores(page):
        return
    grade_counts = Counter(row.grade.title() for row in view.findings.grades)
    summary = format_list([f"{grade} for {format_count(count, 'score')}" for grade, count in grade_counts.items()])
    parts: list[Part] = [explanations.GRADE_NOTE, breakdowns.build_grade_table(view)] if page.details else []
    max_notes = 20 if page.details else 10
    parts.append(ItemList(explanations.list_grade_notes(view)[:max_notes]))
    yield Section("Evidence", parts, summary)


def _build_method_section(page: PageContext) -> Parts:
    view, findings = page.view, page.view.findings
    notes = list_method_notes(page)
    # With a decision, the rules section has the note on frozen cases.
    if findings.decision is None and findings.frozen:
        notes.append(findings.frozen)
    summary = "How the intervals were made"
    if findings.notes:
        summary += f", and {format_count(len(findings.notes), 'note')} on the inputs"
    if page.details:
        tables = [breakdowns.build_metric_table(view), breakdowns.build_settings_table(view)]
        yield Section("Method", [ItemList(notes), *tables, *build_provenance(page)], summary)
        return
    sections = create_sections(view)
    if sections.should_show_scores(page) and findings.differences and sections.reports_p_values:
        notes.append(sections.explain_p_values())
    yield create_collapsible(summary, ItemList(notes))


def list_method_notes(page: PageContext) -> list[str]:
    """Return the description of the method, then the notes on how the inputs were read."""
    return [*create_sections(page.view).describe_method(), *page.view.findings.notes[: page.max_items]]


def build_provenance(page: PageContext) -> Parts:
    """Yield the version, the seed, the input hashes and the link to the bundle."""
    findings = page.view.findings
    text = f"Made with evalreport {VERSION}."
    if create_sections(page.view).uses_seed:
        text += f" Whatever is drawn at random uses seed {findings.seed}."
    yield Footnote(text)
    for input_file in findings.inputs[: page.max_items]:
        yield Footnote([CodeList([input_file.name]), " has SHA-256 ", CodeList([input_file.sha256])])
    if (omitted_count := len(findings.inputs) - page.max_items) > 0:
        yield Footnote(f"The JSON lists {format_count(omitted_count, 'more input')}.")
    if "bundle" in page.links:
        link = Link("download the bundle", page.links["bundle"])
        yield ["To check these numbers, ", link, " and run ", CodeList(["evalreport verify bundle.zip"]), "."]
