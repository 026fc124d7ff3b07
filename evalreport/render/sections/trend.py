"""The sections of a trend: runs in order, each compared with the previous one."""

from typing import override

from evalreport.numerals import format_count
from evalreport.render.document import PageContext, Parts, SummaryBlock, create_collapsible
from evalreport.render.records import convert_to_record
from evalreport.render.sections.base import DetailsLoader, StudySections
from evalreport.render.sections.case_history import build_history_parts, build_history_table, describe_outages
from evalreport.render.sections.change_points import (
    build_change_point_table,
    describe_first_and_latest_runs,
    describe_missing_rate_changes,
    summarize_segmentation,
)
from evalreport.render.sections.difference_tables import (
    build_case_link,
    build_flag_cell,
    build_interval_bar,
    compute_axis_limit,
)
from evalreport.render.sections.score_tables import (
    build_estimate_cell,
    build_interval_record,
    build_row_notes,
    build_score_cells,
    build_score_headers,
)
from evalreport.render.sections.summary_blocks import build_score_tile, summarize_difference
from evalreport.render.table import MAX_ROWS, Cell, Table, TableRow
from evalreport.render.view import EstimateRow, FindingsView, filter_significant
from evalreport.schema.findings import Difference, MetricInfo
from evalreport.utils.errors import format_list

_MAX_SUMMARIZED_METRICS = 3
_MAX_BRIEF_RUNS = 30


class TrendSections(StudySections):
    default_chart = "trend"
    system_header = "Run"
    bootstrap_caveat = (
        "a step's interval and flag come from the combined error; change points and verdicts from the default method"
    )
    reports_p_values = False

    @override
    def build_summary(self, info: MetricInfo) -> SummaryBlock:
        """Return the metric's result. That of the first metric also has every other change in the series."""
        summary, view = super().build_summary(info), self.view
        if info != view.primary_metric:
            return summary
        changed_metrics = [other for other in self.findings.metrics[1:] if view.get_change_points(other.name)]
        sentences = [self.build_summary(other).full_text for other in changed_metrics[:_MAX_SUMMARIZED_METRICS]]
        if other_metrics := [view.format_metric_name(other.name) for other in changed_metrics[len(sentences) :]]:
            sentences.append(f"There are also change points on {format_list(other_metrics)}.")
        sentences += [*describe_missing_rate_changes(view), *describe_outages(view)]
        return summary._replace(
            full_text=" ".join([summary.full_text, *sentences]), caveat=" ".join([summary.caveat, *sentences]).strip()
        )

    @override
    def summarize_metric(self, info: MetricInfo) -> SummaryBlock:
        view = self.view
        if segmentation := view.get_segmentation(info.name):
            if view.get_change_points(info.name):
                return summarize_segmentation(view, segmentation)
            return _summarize_stable_series(view, info.name)
        if steps := view.get_differences(info.name):
            return summarize_difference(view, steps[-1], "run before", "latest run")
        return super().summarize_metric(info)

    @override
    def describe_if_failed(self, metric: str) -> list[str]:
        steps = self.view.get_differences(metric)
        if steps and steps[-1].if_failed:
            return [f"the last step is {self.view.format_if_failed(steps[-1])}"]
        return []

    @override
    def should_show_scores(self, page: PageContext) -> bool:
        # Rules compare only the last two runs, so even a verdict is shown with the whole series.
        return bool(self.findings.scores)

    @override
    def build_overview(self, page: PageContext) -> Parts:
        view, metric = self.view, self.view.primary_metric.name
        yield page.build_chart("trend", metric)
        yield build_change_point_table(view)
        if segmentation := view.get_segmentation(metric):
            yield describe_first_and_latest_runs(view, segmentation)
        yield from self._build_run_details(page, metric)

    @override
    def build_metric_overview(self, page: PageContext, metric: str) -> Parts:
        yield page.build_chart("trend", metric)
        yield from self._build_run_details(page, metric)

    def _build_run_details(self, page: PageContext, metric: str) -> Parts:
        """Yield the case history and the table of runs."""
        # The history of two runs would repeat the list of the cases that changed.
        if len(self.findings.systems) > 2:
            yield from build_history_parts(page, metric)
        steps = self.view.get_differences(metric)
        flagged_count = len(filter_significant(steps))
        summary = f"As a table: each run against the one before, {flagged_count:,} of {len(steps):,} flagged"
        max_runs = MAX_ROWS if page.details else _MAX_BRIEF_RUNS
        yield create_collapsible(summary, _build_trend_table(self.view, metric, max_runs))

    @override
    def get_reference_name(self) -> str:
        return "the run before"

    @override
    def format_pair_qualifier(self, row: Difference) -> str:
        return f" in {row.candidate}"

    @override
    def build_overview_tables(self, all_pairs: bool = False) -> list[Table]:
        return [_build_trend_table(self.view, metric) for metric in self.view.metrics]

    @override
    def build_named_tables(self, name: str, load_details: DetailsLoader) -> list[Table]:
        series_tables = {"shifts": build_change_point_table, "history": build_history_table}
        if name in series_tables:
            return [series_tables[name](self.view)]
        tables = super().build_named_tables(name, load_details)
        if all(table.name != name for table in tables):
            # The error for an unknown name lists these too.
            tables += [build_table(self.view) for build_table in series_tables.values()]
        return tables


def _summarize_stable_series(view: FindingsView, metric: str) -> SummaryBlock:
    """Return the summary of a series with no significant change point."""
    scores = view.get_scores(metric)
    headline = f"no lasting change is seen over {format_count(len(scores), 'run')}"
    if flagged_runs := [step.candidate for step in filter_significant(view.get_differences(metric))]:
        headline += f", though the step to {format_list(flagged_runs, 2)} is flagged"
    full_text = f"{headline}; the latest scores {view.format_inline_estimate(scores[-1])}"
    return SummaryBlock(full_text, headline, [build_score_tile(view, scores[-1], "latest run")])


def _build_trend_table(view: FindingsView, metric: str, max_runs: int | None = None) -> Table:
    """Return a row for each of the latest `max_runs` runs, by default for all."""
    all_scores = view.get_scores(metric)
    scores = all_scores[-max_runs:] if max_runs else all_scores
    run_names = {score.system for score in scores}
    step_by_run = {step.candidate: step for step in view.get_differences(metric) if step.candidate in run_names}
    axis_limit = compute_axis_limit(step_by_run.values())
    rows = []
    for score in scores:
        score_cells = build_score_cells(view, score)
        record = convert_to_record(score)
        step = step_by_run.get(score.system)
        if step is None:
            rows.append(TableRow([score.system, *score_cells, "", "", ""], record=record))
            continue
        cells: list[Cell | str] = [
            Cell(score.system, link=build_case_link(step)),
            *score_cells,
            build_estimate_cell(view, step),
            "" if step.standard_error is None else view.format_magnitude(metric, step.standard_error),
            build_flag_cell(view, step),
        ]
        record |= build_interval_record(step, "change") | {"significant": step.significant}
        rows.append(TableRow(cells, build_interval_bar(step, axis_limit), record))

    labelled_rows: list[tuple[str, EstimateRow]] = [(score.system, score) for score in scores]
    labelled_rows += [(f"Change to {run}", step) for run, step in step_by_run.items()]
    notes = build_row_notes(view, labelled_rows)
    if any(step.paired for step in step_by_run.values()):
        notes.append("Runs on the same cases are paired, so their interval does not come from the combined error.")
    if omitted_count := len(all_scores) - len(scores):
        notes.insert(0, f"Left out: {format_count(omitted_count, 'earlier run')}, which the JSON holds.")
    caption = f"{view.format_metric_name(metric)}, each run against the one before"
    headers = ["Run", *build_score_headers(view), f"Change [{view.level_text}]", "Combined error", "Flag"]
    return Table(caption, headers, rows, notes=notes, name="scores")
