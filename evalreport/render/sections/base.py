"""`StudySections`: the interface between reports and the kinds of study, with the default behaviour."""

from collections.abc import Callable

from evalreport.numerals import format_count
from evalreport.render.document import Footnote, PageContext, Parts, SummaryBlock, create_collapsible
from evalreport.render.sections import difference_tables, explanations, rule_tables, score_tables
from evalreport.render.sections.breakdowns import build_confusion_table
from evalreport.render.sections.discovery import build_discovery_tables
from evalreport.render.sections.export_matrix import MATRIX_TABLE_NAME, build_score_matrix
from evalreport.render.sections.selection import build_selection_tables
from evalreport.render.sections.slice_matrix import build_slice_matrices
from evalreport.render.sections.summary_blocks import complete_summary, summarize_scores
from evalreport.render.table import Table
from evalreport.render.view import FindingsView, filter_significant, resolve_metric_name
from evalreport.schema.details import Details
from evalreport.schema.findings import Difference, MetricInfo, Plan
from evalreport.utils.errors import InputError, format_list, quote_value
lazy from evalreport.render.charts.chart import Chart
lazy from evalreport.render.charts.plan import build_plan_chart
lazy from evalreport.render.charts.registry import CHART_BUILDERS

type DetailsLoader = Callable[[], Details]
"""Returns the size rows and plans. They are slow to compute, so it is called only when they are needed."""

_MAX_EXPANDED_MATRIX_ROWS = 62
_MAX_FLAGGED_SLICES = 20


class StudySections:
    """Builds the parts of a report that depend on the kind of study. The defaults show each system separately."""

    default_chart = "forest"
    """The chart kind that `build_chart` draws if none is requested."""
    system_header = "System"
    """The header of a column of system names."""
    bootstrap_caveat = "p-values, flags and verdicts come from the default (score) method"
    """States which results do not come from the bootstrap under `method: percentile`."""
    is_single_pair = False
    """Whether all differences are between the same two systems, so that notes need not name them again."""
    reports_p_values = True
    """Whether the overview tables have p-values, which the method section then explains."""
    uses_seed = True
    needs_details = True
    """Whether the full report shows per-case `Details`."""
    needs_full_width = False
    """Whether the report needs the full width of a site's page."""

    def __init__(self, view: FindingsView) -> None:
        self.view = view
        self.findings = view.findings

    # Summaries

    def describe_result(self) -> str:
        """Return the main result as plain text."""
        return self.build_main_summary().full_text

    def build_main_summary(self) -> SummaryBlock:
        """Return the primary metric's summary, unless only the order of the columns made it primary."""
        findings = self.findings
        bases = {setting.basis for setting in findings.known if setting.topic == "metric"}
        is_arbitrary = bases == {"certain"} and len(findings.metrics) > 1 and not self.view.primary_metric.better
        if is_arbitrary and findings.decision is None and findings.kind != "trend":
            text = (
                f"None of the {len(findings.metrics):,} metrics is surely the main one; the first that you name leads."
            )
            return SummaryBlock(full_text=text, headline=text)
        return self.build_summary(self.view.primary_metric)

    def build_summary(self, info: MetricInfo) -> SummaryBlock:
        """Return one metric's result in complete sentences, with its missing-answer sensitivity analysis."""
        return complete_summary(self.view, info.name, self.summarize_metric(info), self.describe_if_failed(info.name))

    def summarize_metric(self, info: MetricInfo) -> SummaryBlock:
        """Return one metric's result, as clauses that follow "On <metric>, "."""
        return summarize_scores(self.view, self.view.get_scores(info.name))

    def describe_if_failed(self, metric: str) -> list[str]:
        """Return a clause for each main estimate that would change with missing answers counted as failures."""
        rows = self.view.get_scores(metric)
        return [f"{row.system} scores {self.view.format_if_failed(row)}" for row in rows if row.if_failed]

    def describe_collapsed_metric(self, info: MetricInfo) -> str:
        """Return the line shown next to the title of a secondary metric's collapsed section."""
        return self.summarize_metric(info).headline

    def describe_memo_scores(self) -> str:
        """Return the scores to state at the top of a release memo, or "" for none."""
        return ""

    # Report sections

    def should_show_scores(self, page: PageContext) -> bool:
        return bool(self.findings.scores) and not page.verdict_only

    def build_opening(self, page: PageContext) -> Parts:
        """Yield the results of a study that has no per-metric scores. They follow the verdict."""
        yield from ()

    def build_overview(self, page: PageContext) -> Parts:
        """Yield the chart and tables that follow the primary metric's summary."""
        yield page.build_chart("overview")
        summary = "As tables: each score with its cases and evidence"
        p_value_note = None
        if self.findings.differences:
            summary += ", and each difference"
            if page.details:
                p_value_note = Footnote(explanations.explain_p_values(with_holm=False))
        yield create_collapsible(summary, *self.build_overview_tables(), p_value_note)

    def build_metric_overview(self, page: PageContext, metric: str) -> Parts:
        """Yield a secondary metric's results over all cases, if `build_overview` does not cover them."""
        yield from ()

    def build_extra_charts(self, page: PageContext) -> Parts:
        """Yield the charts that follow the primary metric's slices."""
        yield from ()

    def build_slice_section(self, page: PageContext, metric: str) -> Parts:
        """Yield the results of a metric that has slices: a forest plot for one system, or else matrices."""
        view = self.view
        flagged_count = len(filter_significant(view.get_slice_differences(metric)))
        if len(self.findings.systems) == 1:
            yield from self.build_slice_plot(page, metric, p_value_note=None)
            return
        for matrix in build_slice_matrices(view, metric, self.system_header, self.get_reference_name()):
            if len(matrix.rows) <= _MAX_EXPANDED_MATRIX_ROWS:
                yield matrix
            else:
                yield create_collapsible(f"{matrix.caption}, as a table", matrix)
        yield create_collapsible(
            f"Within a slice: {format_count(flagged_count, 'pair')} told apart",
            difference_tables.build_flagged_slice_table(view, metric).truncate(_MAX_FLAGGED_SLICES),
            self.build_p_value_note(page) if flagged_count else None,
        )

    def build_slice_plot(self, page: PageContext, metric: str, p_value_note: Footnote | None) -> Parts:
        """Yield a forest plot of the slices, and the same data as a collapsed table."""
        yield page.build_chart("slices", metric)
        slice_count = format_count(len(self.view.get_slices(metric)), "slice")
        summary = f"As a table: {slice_count} with scores"
        if not difference_tables.is_unpaired_comparison(self.view):
            summary += " and links to the cases"
        yield create_collapsible(summary, *self.build_slice_tables(metric), p_value_note)

    # Wording

    def get_reference_name(self) -> str | None:
        """Return what a slice matrix's flags compare each system with."""
        return self.findings.baseline

    def format_pair_qualifier(self, row: Difference) -> str:
        """Return the words that identify the pair after "The cases that changed", or "" if there is only one."""
        return ""

    def explain_p_values(self) -> str:
        return explanations.explain_p_values(with_holm=bool(self.findings.by))

    def build_p_value_note(self, page: PageContext) -> Footnote | None:
        """Return the explanation of p-values as a footnote, or None in the brief form of the report."""
        return Footnote(self.explain_p_values()) if page.details else None

    def describe_method(self) -> list[str]:
        """Return the notes on how the intervals were computed."""
        return [explanations.describe_intervals(self.view, self.bootstrap_caveat)] if self.view.metrics else []

    # Tables and charts, which `Results` also offers on their own

    def build_overview_tables(self, all_pairs: bool = False) -> list[Table]:
        """Return the results over all cases. With `all_pairs`, no pair of systems is omitted for brevity."""
        return [score_tables.build_score_table(self.view)]

    def build_slice_tables(self, metric: str | None = None) -> list[Table]:
        """Return the results by slice for `metric`, by default the first."""
        return [score_tables.build_slice_score_table(self.view, resolve_metric_name(self.findings, metric))]

    def build_default_tables(self) -> list[Table]:
        """Return the tables to export if no name is requested."""
        return [*self._build_rule_tables(), *self.build_overview_tables()]

    def build_named_tables(self, name: str, load_details: DetailsLoader) -> list[Table]:
        """Return the tables to search for `name`: all of them, but the slow ones only if no other matches."""
        if name == MATRIX_TABLE_NAME:
            return self._build_matrix_tables()
        tables = [*self._build_rule_tables(), *self.build_overview_tables(all_pairs=True)]
        if self.findings.by:
            for metric in self.view.metrics:
                tables += self.build_slice_tables(metric)
        tables += build_discovery_tables(self.view)
        tables += map(build_confusion_table, self.findings.confusions)
        if all(table.name != name for table in tables):
            if self.findings.by:
                tables += self._build_matrix_tables()
            details = load_details()
            if details.sizes:
                tables.append(score_tables.build_size_table(self.view, details.sizes, self.is_single_pair))
            tables += map(rule_tables.build_plan_table, details.plans)
        return tables

    def _build_matrix_tables(self) -> list[Table]:
        return [build_score_matrix(self.view, metric, self.system_header) for metric in self.view.metrics]

    def _build_rule_tables(self) -> list[Table]:
        if not self.view.rules:
            return []
        return [*build_selection_tables(self.view), rule_tables.build_rules_table(self.view)]

    def build_chart(self, chart_kind: str | None, metric: str | None, load_details: DetailsLoader) -> Chart:
        """Return a chart of `chart_kind`, by default `default_chart`. Raise `InputError` if there is none."""
        chart_kind = chart_kind or self.default_chart
        chart = None
        if chart_kind == "plan":
            plans: list[Plan] = self.findings.plans or load_details().plans
            plans = [plan for plan in plans if metric in (None, plan.metric)]
            chart = build_plan_chart(plans[0]) if plans else None
        elif chart_kind in CHART_BUILDERS:
            chart = CHART_BUILDERS[chart_kind](self.view, resolve_metric_name(self.findings, metric))
        if chart is None:
            chart_kinds = format_list([*CHART_BUILDERS, "plan"])
            raise InputError(f"these results have no {quote_value(chart_kind)} chart; the kinds are {chart_kinds}")
        return chart
