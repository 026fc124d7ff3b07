"""Lays out forest-style charts: one labelled row for each estimate, with its confidence interval and its value."""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from evalreport.numerals import format_count
from evalreport.render.charts.axis import DECIMAL, Axis, Notation, build_linear_axis, compute_bounds
from evalreport.render.charts.chart import Chart
from evalreport.render.charts.drawing import (
    GREY,
    ORANGE,
    TEXT_COLOUR,
    Box,
    Drawing,
    LegendEntry,
    Marker,
    Plot,
    Shape,
    Text,
)
from evalreport.render.charts.text_layout import (
    FONT_SIZE,
    LINE_HEIGHT,
    MAX_NAME_LENGTH,
    SMALL_FONT_SIZE,
    abbreviate_names,
    measure_max_width,
    measure_text,
    wrap_text,
)
from evalreport.render.escape import truncate_middle

_MAX_DESCRIBED_ROWS = 12
_COLUMN_GAP = 14
_INDENT = 14
_ROW_PADDING = 8
_MIN_LABEL_WIDTH = 130
_MIN_PLOT_WIDTH = 150
_PREFERRED_PLOT_FRACTION = 0.27

type _PixelRange = tuple[float, float]


class Limit(NamedTuple):
    """A rule's threshold, drawn as a dashed vertical line."""

    value: float
    label: str
    failing_side: Literal["below", "above"] | None = None
    """The side of the line to shade."""


class Guides(NamedTuple):
    """The reference lines and the range of a horizontal axis."""

    null_value: float | None = None
    """The value that means no change: 0 for a difference, 1 for a ratio."""
    limits: Sequence[Limit] = ()
    bounds: tuple[float, float] | None = None
    """Overrides the range computed from the data."""


class IntervalRow(NamedTuple):
    """One row. From left to right it shows `rank_label`, `label`, `detail`, the interval, `value_text` and `status`."""

    label: str
    estimate: float | None
    low: float | None
    high: float | None
    value_text: str
    colour: str = TEXT_COLOUR
    marker: Marker = "dot"
    status: str = ""
    """A short conclusion, such as "worse" or "passes"."""
    legend_label: str = ""
    """The legend's text for this row's colour and marker."""
    detail: str = ""
    """Secondary text, such as the case count."""
    note: str = ""
    """Appears only in the chart's description."""
    withheld_flag_reason: str = ""
    """Why the difference is not flagged as significant although its interval excludes 0."""
    rank_label: str = ""
    is_system: bool = False
    """Whether `label` is a system name. System names are abbreviated together."""
    bold: bool = False
    indented: bool = False
    guides: Guides | None = None
    """If set, the row has an independent scale, and its panel has no shared axis."""


class Panel(NamedTuple):
    """A titled group of rows."""

    title: str
    rows: Sequence[IntervalRow]
    guides: Guides = Guides()
    tick_range: tuple[float, float] | None = None
    notation: Notation = DECIMAL


class _ColumnLayout(NamedTuple):
    """The horizontal layout shared by all panels, in pixels."""

    label_left: float
    label_width: float
    plot_left: float
    plot_right: float
    value_right: float
    value_width: float
    is_stacked: bool
    """In narrow layouts, the label and the status are on a line above the interval and its value."""

    @property
    def plot_width(self) -> float:
        return self.plot_right - self.plot_left


def build_interval_chart(
    summary: str, panels: Sequence[Panel], legend: Sequence[LegendEntry] = (), note: str = ""
) -> Chart:
    """Return a chart of the non-empty panels, whose description starts with `summary`."""
    panels = [panel for panel in panels if panel.rows]
    all_rows = [row for panel in panels for row in panel.rows]

    def populate_drawing(drawing: Drawing) -> None:
        label_width = _compute_columns(all_rows, drawing.width).label_width
        labels, abbreviation_note = abbreviate_names([row.label for row in all_rows if row.is_system], label_width)
        other_labels, _ = abbreviate_names([row.label for row in all_rows if not row.is_system], inf)
        labels |= other_labels

        def abbreviate_rows(rows: Sequence[IntervalRow]) -> list[IntervalRow]:
            return [row._replace(label=labels[row.label]) for row in rows]

        columns = _compute_columns(abbreviate_rows(all_rows), drawing.width)
        for panel in panels:
            drawing.add_panel_gap()
            drawing.add_title(panel.title)
            _draw_panel(drawing, panel._replace(rows=abbreviate_rows(panel.rows)), columns)
        drawing.add_legend(legend)
        drawing.height += 3
        drawing.add_note(abbreviation_note)
        drawing.add_note(note)

    return Chart(" ".join([summary, *map(_describe_panel, panels)]), populate_drawing)


def _describe_panel(panel: Panel) -> str:
    heading = truncate_middle(panel.title, 240)
    line_names = ["0"] if panel.guides.null_value == 0 else []
    line_names += [f"the {limit.label}" for limit in panel.guides.limits]
    if line_names:
        heading += f", with lines at {' and '.join(line_names)}"
    row_descriptions = [_describe_row(row) for row in panel.rows[:_MAX_DESCRIBED_ROWS]]
    if len(panel.rows) > _MAX_DESCRIBED_ROWS:
        row_descriptions.append(f"and {format_count(len(panel.rows) - _MAX_DESCRIBED_ROWS, 'more row')}")
    return f"{heading}: {'; '.join(row_descriptions)}."


def _describe_row(row: IntervalRow) -> str:
    limit_labels = [limit.label for limit in row.guides.limits] if row.guides else []
    parts = [f"{truncate_middle(row.label, MAX_NAME_LENGTH)} {row.value_text}", *limit_labels, row.status, row.note]
    return ", ".join(filter(None, parts))


def _compute_columns(rows: Sequence[IntervalRow], width: float) -> _ColumnLayout:
    rank_width = _measure_column([row.rank_label for row in rows], SMALL_FONT_SIZE)
    label_width = max((measure_text(row.label, bold=row.bold) + _get_indent(row) for row in rows), default=0)
    detail_width = _measure_column([row.detail for row in rows], SMALL_FONT_SIZE)
    value_width = min(measure_max_width([row.value_text for row in rows]), max(width * 0.3, 200))
    status_width = _measure_column([row.status for row in rows], FONT_SIZE)

    # The labels and the plot share what the other columns leave.
    available_width = width - rank_width - detail_width - value_width - status_width - 2 * _COLUMN_GAP
    min_label_width = min(label_width, _MIN_LABEL_WIDTH)
    if available_width < min_label_width + _MIN_PLOT_WIDTH:
        return _ColumnLayout(
            label_left=rank_width,
            label_width=width - rank_width - status_width,
            plot_left=rank_width + 6,
            plot_right=width - value_width - _COLUMN_GAP,
            value_right=width,
            value_width=value_width,
            is_stacked=True,
        )
    preferred_plot_width = max(_MIN_PLOT_WIDTH, width * _PREFERRED_PLOT_FRACTION)
    label_width = min(label_width, max(min_label_width, available_width - preferred_plot_width))
    value_right = width - status_width
    return _ColumnLayout(
        label_left=rank_width,
        label_width=label_width,
        plot_left=rank_width + label_width + detail_width + _COLUMN_GAP,
        plot_right=value_right - value_width - _COLUMN_GAP,
        value_right=value_right,
        value_width=value_width,
        is_stacked=False,
    )


def _measure_column(texts: Sequence[str], font_size: float) -> float:
    """Return the width of a column including its gap, or 0 if it is empty."""
    return measure_max_width(texts, font_size) + _COLUMN_GAP if any(texts) else 0


def _get_indent(row: IntervalRow) -> float:
    return _INDENT if row.indented else 0


def _draw_panel(drawing: Drawing, panel: Panel, columns: _ColumnLayout) -> None:
    has_shared_axis = not any(row.guides for row in panel.rows)
    if has_shared_axis:
        bounds = _compute_axis_bounds(panel.guides, panel.rows)
        x_axis = build_linear_axis(bounds, columns.plot_width, panel.notation, panel.tick_range)
        for limit in panel.guides.limits:
            x = columns.plot_left + x_axis.normalize(limit.value) * columns.plot_width
            _draw_guide_heading(drawing, x, truncate_middle(limit.label, 44))
    else:
        x_axis = Axis(0, 1)
        if panel.guides.null_value is not None:
            _draw_guide_heading(drawing, (columns.plot_left + columns.plot_right) / 2, "no change")

    drawing.height += 2
    top = drawing.height
    bands = [_draw_row_texts(drawing, row, columns, is_shaded=index % 2 == 0) for index, row in enumerate(panel.rows)]
    box = Box(columns.plot_left, top, columns.plot_right, drawing.height)
    # The y axis is the identity, so the plot's y coordinates are pixels.
    plot = drawing.add_plot(box, x_axis, Axis(box.bottom, box.top), grid=None if columns.is_stacked else "x")

    if has_shared_axis:
        # In a stacked layout, continuous lines would cross the labels.
        for y_range in bands if columns.is_stacked else [(box.top, box.bottom)]:
            _draw_guides(plot, panel.guides, x_axis, y_range)
    for row, (band_top, band_bottom) in zip(panel.rows, bands, strict=True):
        row_axis = x_axis
        y = (band_top + band_bottom) / 2
        if row.guides:
            row_axis = Axis(*_compute_axis_bounds(row.guides, [row]))
            label_ranges = [
                _draw_limit_label(drawing, plot, limit, row_axis, band_top + 8) for limit in row.guides.limits
            ]
            _draw_guides(plot, row.guides, row_axis, (band_top, band_bottom), label_ranges)
            if label_ranges:
                y = band_bottom - 9
        _draw_interval(plot, row, row_axis, y)


def _draw_guide_heading(drawing: Drawing, x: float, text: str) -> None:
    drawing.add_text(x, drawing.height + LINE_HEIGHT / 2, text, "middle", small=True)
    drawing.height += LINE_HEIGHT


def _compute_axis_bounds(guides: Guides, rows: Sequence[IntervalRow]) -> tuple[float, float]:
    values = [value for row in rows for value in (row.estimate, row.low, row.high)]
    return guides.bounds or compute_bounds([*values, guides.null_value, *(limit.value for limit in guides.limits)])


def _draw_row_texts(drawing: Drawing, row: IntervalRow, columns: _ColumnLayout, is_shaded: bool) -> _PixelRange:
    """Draw the row's texts and background, and return the top and bottom of the band left for its interval."""
    top = drawing.height
    left = columns.label_left + _get_indent(row)
    if row.detail or columns.is_stacked:
        label_width = columns.label_width - _get_indent(row)
    else:
        label_width = columns.plot_left - _COLUMN_GAP - left
    label_lines = wrap_text(row.label, label_width, bold=row.bold)
    value_lines = wrap_text(row.value_text, columns.value_width)
    has_limit_label = row.guides and row.guides.limits
    band_height = max(len(value_lines), 1.5 if has_limit_label else 1) * LINE_HEIGHT + _ROW_PADDING

    if columns.is_stacked:
        label_y = top + 3 + LINE_HEIGHT / 2
        detail_x, detail_y = left + measure_max_width(label_lines, bold=row.bold) + 10, label_y
        if row.detail and detail_x + measure_text(row.detail, SMALL_FONT_SIZE) > left + label_width:
            detail_x, detail_y = left, label_y + len(label_lines) * LINE_HEIGHT
        band_top = max(label_y + (len(label_lines) - 1) * LINE_HEIGHT, detail_y) + LINE_HEIGHT / 2
        bottom = band_top + band_height - 3
        drawing.add_text(detail_x, detail_y, row.detail, small=True)
        drawing.add_text(drawing.width, label_y, row.status, "end")
    else:
        band_top = top
        bottom = top + max(band_height, len(label_lines) * LINE_HEIGHT + 4)
        middle_y = (top + bottom) / 2
        label_y = middle_y - (len(label_lines) - 1) * LINE_HEIGHT / 2
        drawing.add_text(columns.plot_left - _COLUMN_GAP, middle_y, row.detail, "end", small=True)
        drawing.add_text(columns.value_right + _COLUMN_GAP, middle_y, row.status)

    drawing.add_text(columns.label_left - _COLUMN_GAP + 4, label_y, row.rank_label, "end", small=True)
    drawing.texts.append(Text(left, label_y, label_lines, bold=row.bold, role="name"))
    value_y = (band_top + bottom - (len(value_lines) - 1) * LINE_HEIGHT) / 2
    drawing.texts.append(Text(columns.value_right, value_y, value_lines, "end", role="number"))
    if is_shaded:
        drawing.shapes.append(Shape("area", Box(-4, top, drawing.width + 4, bottom).corners, GREY, opacity=0.08))
    drawing.height = bottom
    return band_top, bottom


def _to_plot_x(plot: Plot, row_axis: Axis, value: float) -> float:
    """Convert a value on `row_axis` to the plot's x axis, which is 0 to 1 where rows have independent scales."""
    is_same_range = (row_axis.low, row_axis.high) == (plot.x_axis.low, plot.x_axis.high)
    return value if is_same_range else row_axis.normalize(value)


def _draw_guides(
    plot: Plot, guides: Guides, row_axis: Axis, y_range: _PixelRange, label_ranges: Sequence[_PixelRange] = ()
) -> None:
    """Draw the null line and the limits. The null line starts below any label in `label_ranges` that it would cross."""
    top, bottom = y_range
    if guides.null_value is not None:
        x = _to_plot_x(plot, row_axis, guides.null_value)
        crosses_label = any(left <= plot.to_pixel_x(x) <= right for left, right in label_ranges)
        plot.add_shape("line", [(x, top + LINE_HEIGHT if crosses_label else top), (x, bottom)], line_width=1)
    for limit in guides.limits:
        x = _to_plot_x(plot, row_axis, limit.value)
        if limit.failing_side:
            edge_x = plot.x_axis.low if limit.failing_side == "below" else plot.x_axis.high
            plot.add_shape("area", Box(edge_x, top, x, bottom).corners, ORANGE, opacity=0.1)
        plot.add_shape("dashes", [(x, top), (x, bottom)], ORANGE)


def _draw_limit_label(drawing: Drawing, plot: Plot, limit: Limit, row_axis: Axis, y: float) -> _PixelRange:
    """Draw the label next to the limit's line, on the failing side if it fits, and return its left and right edges."""
    x = plot.to_pixel_x(row_axis.normalize(limit.value))
    width = measure_text(limit.label, SMALL_FONT_SIZE) + 4
    fits_left = x - width >= plot.box.left - _COLUMN_GAP
    fits_right = x + width <= plot.box.right
    is_on_left = fits_left if limit.failing_side == "below" else not fits_right
    if is_on_left:
        drawing.add_text(x - 4, y, limit.label, "end", small=True)
        return x - width, x
    drawing.add_text(x + 4, y, limit.label, "start", small=True)
    return x, x + width


def _draw_interval(plot: Plot, row: IntervalRow, row_axis: Axis, y: float) -> None:
    """Draw the interval and the estimate. An unbounded side ends in an arrowhead at the edge of the plot."""
    if row.low is not None or row.high is not None:
        low_x = plot.x_axis.low if row.low is None else _to_plot_x(plot, row_axis, row.low)
        high_x = plot.x_axis.high if row.high is None else _to_plot_x(plot, row_axis, row.high)
        plot.add_shape("segments", [(low_x, y), (high_x, y)], row.colour, line_width=2.4)
        if row.low is None:
            plot.add_shape("left", [(low_x, y)], row.colour)
        if row.high is None:
            plot.add_shape("right", [(high_x, y)], row.colour)
    if row.estimate is not None:
        plot.add_shape(row.marker, [(_to_plot_x(plot, row_axis, row.estimate), y)], row.colour)
