"""A forest plot of the discovered slices, each above its complement."""

from evalreport.numerals import format_count, format_filter
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import GREY, LegendEntry
from evalreport.render.charts.encoding import MARKER_STYLES, get_metric_notation
from evalreport.render.charts.rows import Guides, IntervalRow, Panel, build_interval_chart
from evalreport.render.view import FindingsView
from evalreport.schema.discovery import DiscoveredSlice

_MAX_SLICES = 3


def build_discovery_chart(view: FindingsView, metric: str) -> Chart | None:
    """Return the first discovered slices of `metric`, or None if it has none."""
    slices = [row for row in view.findings.discovered_slices if row.metric == metric and row.where][:_MAX_SLICES]
    if not slices:
        return None
    rows = [chart_row for row in slices for chart_row in _build_rows(view, row)]
    title = f"{view.format_metric_name(metric)}: the difference in each group, and in the other cases"
    panel = Panel(title, rows, Guides(0), notation=get_metric_notation(view, metric, is_difference=True))
    legend = [LegendEntry("line", GREY, f"{view.level_text} interval")]
    return build_interval_chart(f"Discovered slices, with {view.level_text} intervals.", [panel], legend, "")


def _build_rows(view: FindingsView, row: DiscoveredSlice) -> list[IntervalRow]:
    def build_row(label: str, count: int, estimate: float | None, low: float | None, high: float | None) -> IntervalRow:
        value = view.format_value(row.metric, estimate or 0, difference=True)
        text = f"{value} {view.format_limits(row.metric, low, high)}"
        return IntervalRow(label, estimate, low, high, text, GREY, detail=format_count(count, "case"))

    label = format_filter(row.where) + (f", since {row.since}" if row.since else "")
    style = MARKER_STYLES[view.get_direction_label(row.metric, (row.estimate or 0) - (row.complement_estimate or 0))]
    group = build_row(label, row.n, row.estimate, row.low, row.high)
    others = build_row(
        "the other cases", row.complement_n, row.complement_estimate, row.complement_low, row.complement_high
    )
    return [group._replace(colour=style.colour, marker=style.marker, bold=True), others._replace(indented=True)]
