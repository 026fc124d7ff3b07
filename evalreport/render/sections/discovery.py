"""The section "Where it changed": discovered slices, changes in the runs' outputs, and the scope of the search."""

from collections.abc import Sequence

from evalreport.numerals import format_count, format_filter, format_p_value
from evalreport.render.document import Footnote, PageContext, Parts, Section, create_collapsible
from evalreport.render.escape import prevent_line_breaks
from evalreport.render.records import convert_to_record
from evalreport.render.table import CaseLink, Cell, Table, TableRow
from evalreport.render.view import FindingsView
from evalreport.schema.discovery import DiscoveredSlice, OutputChange, SearchRow, SliceSearch
from evalreport.utils.errors import format_list, format_option

_MAX_SENTENCES = 3
_MAX_MEMO_SENTENCES = 2
_MAX_LISTED_COLUMNS = 6
_CAVEAT = "These are leads, and change no verdict. A group that a search picked tends to look worse than it is."


def build_discovery_section(page: PageContext) -> Parts:
    view, findings = page.view, page.view.findings
    sentences = [_describe_output_change(view, row) for row in findings.output_changes[:_MAX_SENTENCES]]
    sentences += [_describe_slice(view, row) for row in findings.discovered_slices[:_MAX_SENTENCES]]
    if (omitted_count := len(findings.discovered_slices) - _MAX_SENTENCES) > 0:
        sentences.append(f"The search found {format_count(omitted_count, 'more group')}.")
    if findings.slice_searches:
        search = findings.slice_searches[0]
        sentences += [_describe_negative_result(view, search), *_describe_search_limits(search)]
    text = " ".join(dict.fromkeys(filter(None, sentences)))
    if not (page.details or page.show_charts):
        yield text
        return
    tables = build_discovery_tables(view)
    details = create_collapsible("As a table, with links to the cases", *tables, Footnote(_CAVEAT if tables else ""))
    # The chart is for the first search, which is of the primary metric or the largest change point.
    chart = (
        page.build_chart("discovered_slices", findings.slice_searches[0].metric) if findings.slice_searches else None
    )
    yield Section("Where it changed", [text, chart, details])


def describe_leads(view: FindingsView) -> str:
    """Return the memo's sentences on the outputs and slices that hold more than their share of the regressions."""
    findings = view.findings
    ruled_metrics = {rule.metric for rule in view.rules if rule.outcome != "pass"}
    slices = sorted(
        filter(lambda row: _is_regression(view, row), findings.discovered_slices),
        key=lambda row: row.metric not in ruled_metrics,
    )
    sentences = [
        _describe_output_change(view, row)
        for row in findings.output_changes
        if row.worse * row.cases > row.total_worse * row.candidate_count
    ]
    sentences = [*sentences[:1], *(_describe_slice(view, row) for row in slices), *sentences[1:]]
    return " ".join(sentences[:_MAX_MEMO_SENTENCES])


def _is_regression(view: FindingsView, row: DiscoveredSlice) -> bool:
    """Return whether the slice got worse, and by more than its complement."""
    estimate, complement = row.estimate or 0, row.complement_estimate or 0
    changes = estimate, estimate - complement
    return all(change and view.get_direction_label(row.metric, change) == "worse" for change in changes)


def _format_subject(view: FindingsView, row: SearchRow) -> str:
    name = view.format_metric_name(row.metric)
    name = f"“{name}”" if " " in name else name
    return f"{name} since {row.since}" if row.since else name


def _format_by_options(columns: Sequence[str]) -> str:
    if format_option("by").startswith("--"):
        return " ".join(prevent_line_breaks(format_option("by", column)) for column in columns)
    return format_option("by", list(columns) if len(columns) > 1 else columns[0])


def _format_difference(view: FindingsView, metric: str, estimate: float | None) -> str:
    return "no value" if estimate is None else view.format_value(metric, estimate, difference=True)


def _describe_slice(view: FindingsView, row: DiscoveredSlice) -> str:
    subject = _format_subject(view, row)
    if not row.where:
        return (
            f"On {subject}, the change depends on {' and '.join(row.column)}. "
            f"To see where, add {_format_by_options(row.column)}."
        )
    estimate, complement = (
        _format_difference(view, row.metric, value) for value in (row.estimate, row.complement_estimate)
    )
    return (
        f"On {subject}, the difference is {estimate} where {format_filter(row.where)} "
        f"({format_count(row.n, 'case')}), against {complement} elsewhere."
    )


def _describe_output_change(view: FindingsView, row: OutputChange) -> str:
    subject = f"{row.column} = {next(iter(row.where.values()))[0]}" if row.where else f"one value of {row.column}"
    text = f"Answers with {subject} went from {row.baseline_count:,} to {format_count(row.candidate_count, 'case')}"
    if row.since:
        text += f" in {row.since}"
    if row.worse:
        direction = "got worse" if view.metrics[row.metric].better else "fell"
        metric = _format_subject(view, SearchRow(metric=row.metric, baseline="", candidate=""))
        text += f", and hold {row.worse:,} of the {row.total_worse:,} that {direction} on {metric}"
    if row.where:
        return f"{text}."
    return f"{text}. To see which, add {_format_by_options([f'{row.since or "candidate"}.{row.column}'])}."


def _describe_negative_result(view: FindingsView, search: SliceSearch) -> str:
    if search.status == "found" or not search.columns:
        return ""
    subject, columns = _format_subject(view, search), format_list(search.columns, _MAX_LISTED_COLUMNS)
    if search.status == "too_few_cases":
        return f"On {subject}, there are too few cases to tell whether the change depends on {columns}."
    if view.findings.output_changes:
        return f"On {subject}, no group by {columns} differs clearly from the rest."
    return f"On {subject}, the change is spread evenly, as far as these cases show: no group by {columns} stands out."


def _describe_search_limits(search: SliceSearch) -> list[str]:
    sentences = []
    if search.is_sampled and search.columns:
        sentences.append(f"The search used a sample of {format_count(search.cases, 'case')}.")
    if search.omitted_columns:
        columns = format_list(search.omitted_columns, _MAX_LISTED_COLUMNS)
        sentences.append(f"Left out of the search, as too many columns or distinct values: {columns}.")
    if search.partial_columns:
        columns = format_list(search.partial_columns, _MAX_LISTED_COLUMNS)
        sentences.append(f"Some rare values or pairs were left out of the search in {columns}.")
    if search.omitted_metrics:
        sentences.append(f"Changes that were not searched: {format_list(search.omitted_metrics, _MAX_LISTED_COLUMNS)}.")
    return sentences


def build_discovery_tables(view: FindingsView) -> list[Table]:
    """Return the tables of discovered slices and of output changes that have rows."""
    findings = view.findings
    slice_table = Table(
        "Groups that changed differently from the other cases",
        ["Group", "Metric", f"Difference [{view.level_text}]", "Other cases", "Cases", "Worse", "Adjusted p"],
        [_build_slice_row(view, row) for row in findings.discovered_slices],
        text_columns=2,
        name="discovered_slices",
    )
    output_table = Table(
        "Outputs that became more frequent",
        ["Output", "Metric", "Cases before", "Cases after", "Worse", "Adjusted p"],
        [_build_output_row(view, row) for row in findings.output_changes],
        text_columns=2,
        name="output_changes",
    )
    return [table for table in (slice_table, output_table) if table.rows]


def _build_leading_cells(view: FindingsView, row: DiscoveredSlice | OutputChange) -> list[Cell | str]:
    label = format_filter(row.where)
    # The case browser lists a discovered group under an empty column name.
    link = CaseLink(row.metric, {"": label}, row.baseline, row.candidate)
    return [
        Cell(label, link=link),
        Cell(view.format_metric_name(row.metric), f"since {row.since}" if row.since else ""),
    ]


def _build_slice_row(view: FindingsView, row: DiscoveredSlice) -> TableRow:
    limits = view.format_limits(row.metric, row.low, row.high)
    cells = [
        *_build_leading_cells(view, row),
        Cell(_format_difference(view, row.metric, row.estimate), limits, detail_is_interval=True),
        _format_difference(view, row.metric, row.complement_estimate),
        f"{row.n:,}",
        f"{row.worse:,}",
        format_p_value(row.p_adjusted, view.findings.level),
    ]
    return TableRow(cells, record=convert_to_record(row, column=", ".join(row.column), where=format_filter(row.where)))


def _build_output_row(view: FindingsView, row: OutputChange) -> TableRow:
    cells = [
        *_build_leading_cells(view, row),
        f"{row.baseline_count:,}",
        f"{row.candidate_count:,}",
        f"{row.worse:,} of {row.total_worse:,}",
        format_p_value(row.p_adjusted, view.findings.level),
    ]
    return TableRow(cells, record=convert_to_record(row, where=format_filter(row.where)))


def describe_slice_contrasts(view: FindingsView, metric: str) -> list[str]:
    """Return a note on which declared slices differ from their complements, or none if no slice was tested."""
    contrasts = [row for row in view.findings.slice_contrasts if row.metric == metric]
    if not contrasts:
        return []
    labels = [format_filter(row.slice) for row in contrasts if row.significant]
    if not labels:
        return ["A flag compares a slice with no change. No slice differs clearly from the other cases."]
    return [f"A flag compares a slice with no change. These differ from the other cases: {format_list(labels)}."]
