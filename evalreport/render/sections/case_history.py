"""The grid of cases by runs: as an HTML widget, and as text for the terminal, Markdown and exports."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import ceil

from markupsafe import Markup
lazy import msgspec

from evalreport.numerals import format_count
from evalreport.render.document import Footnote, PageContext, Parts, Widget, create_collapsible
from evalreport.render.escape import escape_script_json, truncate_middle
from evalreport.render.records import convert_to_record
from evalreport.render.table import MAX_ROWS, Table, TableRow
from evalreport.render.view import FindingsView
from evalreport.schema.trend import ABSENT_CODE, FAIL_CODE, MISSING_CODE, PASS_CODE, CaseHistory, CaseStatus, Outage
from evalreport.utils.errors import format_list
from evalreport.utils.grouping import group_by_key
lazy from evalreport.render.blocks import render_html

_STATUS_LABELS: dict[CaseStatus, str] = {
    "broken": "broken",
    "fixed": "fixed",
    "flaky": "flaky",
    "never_passed": "never passed",
}
# In tenths of the scale.
_SHORTFALL_BY_CODE = {PASS_CODE: 0, FAIL_CODE: 10} | {str(digit): 10 - digit for digit in range(1, 10)}
_BARS = "▁▂▃▄▅▆▇█"
_NO_SCORE_SYMBOL = "·"

_MAX_LISTED_RUNS = 3
_TERMINAL_WIDTH = 100
_MIN_ID_LENGTH = 24
_TERMINAL_BAR_COUNT = 32
_EXPORT_BAR_COUNT = 52
_TERMINAL_BROKEN_ROWS = 15
_TERMINAL_OTHER_ROWS = 5
_EXPANDED_WIDGET_ROWS = 20
_MAX_WIDGET_ROWS = 1000
_MAX_WIDGET_CELLS = 250_000
# With more runs, the lines between the cells would hide them.
_MAX_RULED_RUNS = 60


def describe_outages(view: FindingsView) -> list[str]:
    """Return a sentence for each distinct set of runs in which every case failed."""
    sentences = []
    for metric, outages in group_by_key((outage.metric, outage) for outage in view.findings.outages).items():
        ranges = [_format_outage_runs(outage) for outage in reversed(outages)]
        qualifier = f" on {view.format_metric_name(metric)}" if len(view.metrics) > 1 else ""
        sentences.append(f"Every case failed{qualifier} in {format_list(ranges, _MAX_LISTED_RUNS)}: a likely outage.")
    return sentences


def _format_outage_runs(outage: Outage) -> str:
    if outage.run_count == 1:
        return outage.first
    return f"the {outage.run_count:,} runs from {outage.first} to {outage.last}"


def build_history_parts(page: PageContext, metric: str) -> Parts:
    """Yield the count of each status, then a grid for each."""
    view = page.view
    rows_by_status = group_by_key((row.status, row) for row in view.findings.history if row.metric == metric)
    if not rows_by_status:
        return
    counts = [f"{len(rows):,} {_STATUS_LABELS[status]}" for status, rows in rows_by_status.items()]
    sentences = [f"Case history on {view.format_metric_name(metric)}: {format_list(counts)}."]
    if broken_rows := rows_by_status.get("broken"):
        sentences.append(_describe_break_runs(broken_rows))
    yield " ".join(sentences)
    if page.verdict_only:
        return
    if not view.metrics[metric].pass_fail or view.findings.attempts > 1:
        yield Footnote("A run counts as passed only if every response to the case has the best score.")
    if page.show_charts:
        yield from _build_widget_parts(view, rows_by_status)
    else:
        yield from _build_text_parts(page, rows_by_status)


def _describe_break_runs(rows: Sequence[CaseHistory]) -> str:
    counts = Counter(row.since for row in rows)
    clauses = [f"{count:,} in {run}" for run, count in counts.most_common(_MAX_LISTED_RUNS)]
    if len(counts) > _MAX_LISTED_RUNS:
        clauses.append(f"the rest in {format_count(len(counts) - _MAX_LISTED_RUNS, 'other run')}")
    return f"Cases broke: {format_list(clauses)}."


def _format_caption(status: CaseStatus, rows: Sequence[CaseHistory]) -> str:
    caption = f"{_STATUS_LABELS[status].capitalize()}: {format_count(len(rows), 'case')}"
    if len(rows) > 1 and status != "never_passed":
        caption += ", the latest first" if rows[0].since else ", the lowest pass rate first"
    return caption


def _format_pass_count(row: CaseHistory) -> str:
    return f"{row.pass_count:,}/{row.run_count:,}"


def _describe_omitted_rows(count: int) -> str:
    return f"And {count:,} more, which the table named history and the JSON hold."


# Text


def build_history_table(view: FindingsView) -> Table:
    """Return every row of `history`, for export."""
    rows = [
        TableRow(
            [
                row.id,
                view.format_metric_name(row.metric),
                _STATUS_LABELS[row.status],
                row.since or "",
                _format_pass_count(row),
                _format_bars(row.outcomes, _EXPORT_BAR_COUNT),
            ],
            record=convert_to_record(row, since=row.since or ""),
        )
        for row in view.findings.history
    ]
    headers = ["Case", "Metric", "Status", "Since", "Passed", "Failures by run"]
    notes = [_explain_bars(view, _EXPORT_BAR_COUNT)]
    keys = CaseHistory.__struct_fields__
    return Table("Case history", headers, rows, len(headers), notes, name="history", record_keys=keys)


def _build_text_parts(page: PageContext, rows_by_status: dict[CaseStatus, list[CaseHistory]]) -> Parts:
    bar_count = _EXPORT_BAR_COUNT if page.details else _TERMINAL_BAR_COUNT
    for status, rows in rows_by_status.items():
        max_rows = _TERMINAL_BROKEN_ROWS if status == "broken" else _TERMINAL_OTHER_ROWS
        shown_rows = rows[: MAX_ROWS if page.details else max_rows]
        columns = {"Case": [row.id for row in shown_rows]}
        if rows[0].since:
            columns["Since"] = [row.since or "" for row in shown_rows]
        columns["Passed"] = [_format_pass_count(row) for row in shown_rows]
        columns["Failures by run"] = [_format_bars(row.outcomes, bar_count) for row in shown_rows]
        if not page.details:
            columns["Case"] = _fit_ids_to_terminal(columns)
        notes = [_describe_omitted_rows(len(rows) - len(shown_rows))] if len(rows) > len(shown_rows) else []
        table_rows = [TableRow(cells) for cells in zip(*columns.values(), strict=True)]
        yield Table(_format_caption(status, rows), list(columns), table_rows, text_columns=len(columns), notes=notes)
    yield Footnote(_explain_bars(page.view, bar_count))


def _fit_ids_to_terminal(columns: dict[str, list[str]]) -> list[str]:
    """Return the first column, truncated to the width that the others leave unless that creates duplicates."""
    ids, *_ = columns.values()
    widths = [max(map(len, [header, *texts])) + 2 for header, texts in columns.items()]
    max_length = max(_MIN_ID_LENGTH, _TERMINAL_WIDTH - 2 - sum(widths[1:]))
    truncated_ids = [truncate_middle(case_id, max_length) for case_id in ids]
    return truncated_ids if len(set(truncated_ids)) == len(ids) else ids


def _format_bars(outcomes: str, max_bar_count: int) -> str:
    """Return a bar for each of up to `max_bar_count` equal ranges of runs. Its height is the mean shortfall."""
    bar_count = min(len(outcomes), max_bar_count)
    bars = []
    for start, stop in pairwise(index * len(outcomes) // bar_count for index in range(bar_count + 1)):
        shortfalls = [_SHORTFALL_BY_CODE[code] for code in outcomes[start:stop] if code in _SHORTFALL_BY_CODE]
        if not shortfalls:
            bars.append(_NO_SCORE_SYMBOL)
            continue
        # The lowest and highest bars are exact, so that one failure or one pass in a range is visible.
        proportion = sum(shortfalls) / (10 * len(shortfalls))
        bars.append(_BARS[-1] if proportion == 1 else _BARS[ceil(proportion * (len(_BARS) - 2))])
    return "".join(bars)


def _explain_bars(view: FindingsView, max_bar_count: int) -> str:
    runs = view.findings.systems
    width = "one run" if len(runs) <= max_bar_count else f"up to {ceil(len(runs) / max_bar_count)} runs"
    return (
        f"A bar is {width}, from {runs[0]} to {runs[-1]}: {_BARS[0]} passed, {_BARS[3]} partly failed, "
        f"{_BARS[-1]} failed, {_NO_SCORE_SYMBOL} no score."
    )


# HTML


def _build_widget_parts(view: FindingsView, rows_by_status: dict[CaseStatus, list[CaseHistory]]) -> Parts:
    """Yield the first rows of the first status expanded, and all other rows collapsed."""
    run_names = view.findings.systems
    max_rows = min(_MAX_WIDGET_ROWS, _MAX_WIDGET_CELLS // len(run_names))
    for index, (status, rows) in enumerate(rows_by_status.items()):
        summary, shown_rows = _format_caption(status, rows), rows[:max_rows]
        if index == 0:
            yield _render_grid(run_names, shown_rows[:_EXPANDED_WIDGET_ROWS], summary)
            shown_rows = shown_rows[_EXPANDED_WIDGET_ROWS:]
            summary = f"{_STATUS_LABELS[status].capitalize()}: {len(rows) - _EXPANDED_WIDGET_ROWS:,} more"
        if shown_rows:
            note = _describe_omitted_rows(len(rows) - max_rows) if len(rows) > max_rows else ""
            yield create_collapsible(summary, _render_grid(run_names, shown_rows), Footnote(note))


def _render_grid(run_names: list[str], rows: Sequence[CaseHistory], caption: str = "") -> Widget:
    html = render_html(
        "history",
        caption=caption,
        run_names=run_names,
        run_names_json=Markup(escape_script_json(msgspec.json.encode(run_names))),
        is_ruled=len(run_names) <= _MAX_RULED_RUNS,
        rows=[(row, _format_pass_count(row), _build_paths(row.outcomes)) for row in rows],
        codes=set().union(*(row.outcomes for row in rows)),
    )
    return Widget(html)


def _build_paths(outcomes: str) -> list[tuple[str, float, str]]:
    """Return the CSS class, opacity and SVG data of each path that draws `outcomes`, with one unit per run."""
    patterns = [("er-passed", 1.0, f"[^{re.escape(ABSENT_CODE + MISSING_CODE)}]+")]
    for code in sorted(set(outcomes) - {PASS_CODE, ABSENT_CODE}):
        if code == MISSING_CODE:
            patterns.append(("er-unscored", 1.0, f"{re.escape(code)}+"))
        else:
            patterns.append(("er-failed", _SHORTFALL_BY_CODE[code] / 10, f"{code}+"))
    paths = []
    for css_class, opacity, pattern in patterns:
        commands, position = ["M0 0"], 0
        for match in re.finditer(pattern, outcomes):
            commands.append(f"m{match.start() - position} 0h{len(match[0])}")
            position = match.end()
        paths.append((css_class, opacity, "".join(commands)))
    return paths
