"""The sections of a paired comparison between a baseline and a candidate."""

from typing import override

from evalreport.numerals import format_count, format_filter
from evalreport.render.document import PageContext, Parts, SummaryBlock
from evalreport.render.sections.base import StudySections
from evalreport.render.sections.difference_tables import (
    build_difference_headers,
    build_difference_row,
    compute_axis_limit,
    is_unpaired_comparison,
)
from evalreport.render.sections.discovery import describe_slice_contrasts
from evalreport.render.sections.score_tables import build_row_notes, build_score_table
from evalreport.render.sections.summary_blocks import summarize_difference
from evalreport.render.table import MAX_ROWS, Table
from evalreport.render.view import EstimateRow, FindingsView, filter_significant, resolve_metric_name
from evalreport.schema.findings import MetricInfo, Score

_COMMON_CASES_NOTE = "Beside a difference, each system's score is on the cases that both scored."


class ComparisonSections(StudySections):
    is_single_pair = True

    @override
    def summarize_metric(self, info: MetricInfo) -> SummaryBlock:
        if differences := self.view.get_differences(info.name):
            return summarize_difference(self.view, differences[-1], "baseline", "candidate")
        return super().summarize_metric(info)

    @override
    def describe_if_failed(self, metric: str) -> list[str]:
        rows = self.view.get_differences(metric)
        return [f"the difference is {self.view.format_if_failed(row)}" for row in rows if row.if_failed]

    @override
    def describe_collapsed_metric(self, info: MetricInfo) -> str:
        view = self.view
        [row] = view.get_differences(info.name)
        before, after = map(view.format_estimate, view.get_common_case_scores(row))
        scope = " on these cases" if row.sample_only else ""
        text = f"{view.get_flag(row).title() or 'No clear change'}{scope}: from {before} to {after}"
        if self.findings.by:
            flagged_count = len(filter_significant(view.get_slice_differences(info.name)))
            text += f"; {flagged_count:,} of {format_count(len(view.get_slices(info.name)), 'slice')} flagged"
        return text

    @override
    def describe_memo_scores(self) -> str:
        """Return both systems' scores on the primary metric, unless a rule's entry already compares them."""
        view = self.view
        if not self.findings.scores or any(len(rule.scores) > 1 for rule in view.rules):
            return ""
        metric = view.primary_metric.name
        scores = ", ".join(f"{row.system} {view.format_inline_estimate(row)}" for row in view.get_scores(metric))
        return f"{view.format_metric_name(metric)}: {scores}."

    @override
    def build_slice_section(self, page: PageContext, metric: str) -> Parts:
        return self.build_slice_plot(page, metric, self.build_p_value_note(page))

    @override
    def build_overview_tables(self, all_pairs: bool = False) -> list[Table]:
        return [build_score_table(self.view, self._is_best), _build_difference_table(self.view)]

    @override
    def build_slice_tables(self, metric: str | None = None) -> list[Table]:
        return [_build_slice_difference_table(self.view, resolve_metric_name(self.findings, metric))]

    def _is_best(self, row: Score) -> bool:
        """Return whether the system is not significantly worse than the other."""
        if row.estimate is None or not self.view.metrics[row.metric].better:
            return False
        flag = self.view.get_flag(self.view.get_differences(row.metric)[0])
        loser_by_flag = {"better": self.findings.baseline, "worse": self.findings.candidate}
        return row.system != loser_by_flag.get(flag)


def _build_difference_table(view: FindingsView) -> Table:
    """Return a table with one difference for each metric."""
    differences = [row for metric in view.metrics for row in view.get_differences(metric)]
    # Metrics on the 0 to 1 scale share an axis, so that their bars are comparable.
    proportions = [row for row in differences if view.metrics[row.metric].scale == (0, 1)]
    # The score table adds up to the differences unless answers are missing; only then are scores repeated here.
    with_scores = any(row.alone for row in differences)
    rows = []
    for row in differences:
        axis_limit = compute_axis_limit(proportions if row in proportions else [row])
        rows.append(build_difference_row(view, view.format_metric_name(row.metric), row, axis_limit, with_scores))
    caption = f"{view.findings.candidate} minus {view.findings.baseline}, "
    caption += "on different cases" if is_unpaired_comparison(view) else "case by case"
    headers = ["Metric", *build_difference_headers(view, view.metrics, "p", with_scores)]
    notes = build_row_notes(view, ((row.metric, row) for row in differences))
    if with_scores:
        notes.append(_COMMON_CASES_NOTE)
    return Table(caption, headers, rows, notes=notes, name="differences")


def _build_slice_difference_table(view: FindingsView, metric: str) -> Table:
    differences = view.get_slice_differences(metric)
    caption = f"{view.format_metric_name(metric)} by slice"
    if len(differences) > MAX_ROWS:
        differences.sort(key=lambda row: (1 if row.p_value is None else row.p_value, -abs(row.estimate or 0)))
        caption += ", the clearest changes first"
    axis_limit = compute_axis_limit(differences)
    rows = [
        build_difference_row(view, format_filter(row.slice), row, axis_limit, with_scores=True) for row in differences
    ]
    labelled_rows: list[tuple[str, EstimateRow]] = [(format_filter(row.slice), row) for row in differences]
    for row in differences:
        for score in view.get_pair_scores(row):
            labelled_rows.append((f"{score.system} where {format_filter(row.slice)}", score))
    notes = build_row_notes(view, labelled_rows)
    if any(row.alone for row in differences):
        notes.append(_COMMON_CASES_NOTE)
    notes += describe_slice_contrasts(view, metric)
    headers = ["Slice", *build_difference_headers(view, [metric], "Holm p", with_scores=True)]
    return Table(caption, headers, rows, notes=notes, name="slices")
