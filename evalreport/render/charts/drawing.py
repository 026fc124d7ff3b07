"""The scene graph of a chart: texts, shapes and plots. Lengths are in CSS pixels, and y increases downwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Literal, NamedTuple

from evalreport.render.charts.axis import Axis, measure_tick_labels
from evalreport.render.charts.text_layout import (
    FONT_SIZE,
    LINE_HEIGHT,
    SMALL_FONT_SIZE,
    measure_max_width,
    measure_text,
    wrap_text,
)
from evalreport.render.escape import escape_control_characters

# Inline SVG replaces TEXT_COLOUR with `currentColor`. The others are colour-blind safe, on light and dark backgrounds.
TEXT_COLOUR = "#1f2328"
BLUE = "#3584d6"
ORANGE = "#d9690a"
GREY = "#858d98"

_SMALL_TEXT_OPACITY = 0.75
_GRID_OPACITY = 0.22
_TICK_LENGTH = 4
_DEFAULT_LINE_WIDTH = 1.4
# The distance from the middle of a line of text to its baseline, in em.
_BASELINE_OFFSET = 0.35

type Point = tuple[float, float]
type Anchor = Literal["start", "middle", "end"]
type GridAxis = Literal["x", "y"] | None
# "left" and "right" are arrowheads.
type Marker = Literal["dot", "ring", "diamond", "left", "right"]
type ShapeKind = Literal["line", "dashes", "segments", "area"] | Marker


class Shape(NamedTuple):
    kind: ShapeKind
    points: Sequence[Point]
    """The vertices of a line or an area, consecutive pairs of endpoints for "segments", or the centres of markers."""
    colour: str = TEXT_COLOUR
    line_width: float = _DEFAULT_LINE_WIDTH
    opacity: float = 1


class Text(NamedTuple):
    x: float
    y: float
    """The vertical middle of the first line."""
    lines: Sequence[str]
    anchor: Anchor = "start"
    bold: bool = False
    small: bool = False
    role: Literal["name", "number"] | None = None
    """Becomes the CSS class `er-chart-<role>` in inline SVG."""

    @property
    def font_size(self) -> float:
        return SMALL_FONT_SIZE if self.small else FONT_SIZE

    @property
    def opacity(self) -> float:
        return _SMALL_TEXT_OPACITY if self.small else 1

    def list_baselines(self) -> list[tuple[float, str]]:
        """Return the baseline's y and the text of each line, without trailing spaces that would shift its alignment."""
        return [
            (
                self.y + index * LINE_HEIGHT + _BASELINE_OFFSET * self.font_size,
                line if self.anchor == "start" else line.rstrip(),
            )
            for index, line in enumerate(self.lines)
        ]


class LegendEntry(NamedTuple):
    kind: ShapeKind
    colour: str
    label: str


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def corners(self) -> list[Point]:
        return [(self.left, self.top), (self.right, self.top), (self.right, self.bottom), (self.left, self.bottom)]

    def has_overlap(self, other: Box) -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


@dataclass
class Plot:
    """A region of a drawing with two axes. Its shapes are in data coordinates, and its boxes in pixels."""

    box: Box
    x_axis: Axis
    y_axis: Axis
    grid: GridAxis = "y"
    shapes: list[Shape] = field(default_factory=list)
    obstacles: list[Box] = field(default_factory=list)
    """The regions that a label must not overlap."""

    def add_shape(
        self,
        kind: ShapeKind,
        points: Iterable[Point],
        colour: str = TEXT_COLOUR,
        line_width: float = _DEFAULT_LINE_WIDTH,
        opacity: float = 1,
    ) -> None:
        self.shapes.append(Shape(kind, list(points), colour, line_width, opacity))

    def add_reference_line(self, y: float, colour: str) -> None:
        """Add a dashed horizontal line across the plot."""
        self.add_shape("dashes", [(self.x_axis.low, y), (self.x_axis.high, y)], colour)

    def to_pixel_x(self, x: float) -> float:
        return self.box.left + self.x_axis.normalize(x) * self.box.width

    def to_pixel_y(self, y: float) -> float:
        return self.box.bottom - self.y_axis.normalize(y) * self.box.height

    def to_pixels(self, point: Point) -> Point:
        return self.to_pixel_x(point[0]), self.to_pixel_y(point[1])

    def build_grid_lines(self) -> list[Shape]:
        """Return the grid lines, followed by the x axis and its tick marks if it has ticks."""
        x_axis, y_axis = self.x_axis, self.y_axis
        grid_lines = []
        if self.grid == "x":
            grid_lines = [[(tick.value, y_axis.low), (tick.value, y_axis.high)] for tick in x_axis.ticks]
        elif self.grid == "y":
            grid_lines = [[(x_axis.low, tick.value), (x_axis.high, tick.value)] for tick in y_axis.ticks]
        shapes = [Shape("line", line, GREY, 1, _GRID_OPACITY) for line in grid_lines]
        if x_axis.ticks:
            shapes.append(Shape("line", [(x_axis.low, y_axis.low), (x_axis.high, y_axis.low)], GREY, 1))
        tick_end = y_axis.low - (y_axis.high - y_axis.low) * _TICK_LENGTH / self.box.height
        for tick in x_axis.ticks:
            shapes.append(Shape("line", [(tick.value, y_axis.low), (tick.value, tick_end)], GREY, 1))
        return shapes

    def build_tick_labels(self) -> list[Text]:
        x_labels = [
            Text(self.to_pixel_x(tick.value), self.box.bottom + 14, [tick.label], "middle", small=True)
            for tick in self.x_axis.ticks
            if tick.label
        ]
        y_labels = [
            Text(self.box.left - 7, self.to_pixel_y(tick.value), [tick.label], "end", small=True)
            for tick in self.y_axis.ticks
        ]
        return x_labels + y_labels

    def add_obstacle(self, points: Sequence[Point], padding: float = 2) -> None:
        """Keep labels `padding` pixels away from one point, or from the polyline through several."""
        vertices = [self.to_pixels(point) for point in points]
        for (start_x, start_y), (end_x, end_y) in pairwise([vertices[0], *vertices]):
            # A single bounding box around a diagonal would block far more than the line does.
            box_count = int(min(abs(end_x - start_x), abs(end_y - start_y)) // 6) + 1
            xs = [start_x + (end_x - start_x) * index / box_count for index in range(box_count + 1)]
            ys = [start_y + (end_y - start_y) * index / box_count for index in range(box_count + 1)]
            for x_pair, y_pair in zip(pairwise(xs), pairwise(ys), strict=True):
                (left, right), (top, bottom) = sorted(x_pair), sorted(y_pair)
                self.obstacles.append(Box(left - padding, top - padding, right + padding, bottom + padding))

    def allocate_label(self, point: Point, lines: Sequence[str]) -> Text | None:
        """Return a label in the first free position next to `point`, or None. The label becomes an obstacle."""
        x, y = self.to_pixels(point)
        width = measure_max_width(lines, SMALL_FONT_SIZE)
        height = len(lines) * LINE_HEIGHT - 2
        candidate_tops = (y - height - 3, y + 3, y - height / 2, y - height - 8, y + 8)
        candidate_lefts: dict[Anchor, float] = {"start": x + 8, "end": x - 8 - width, "middle": x - width / 2}
        for top, (anchor, left) in product(candidate_tops, candidate_lefts.items()):
            box = Box(left, top, left + width, top + height)
            fits_horizontally = self.box.left <= left <= self.box.right - width
            fits_vertically = self.box.top - 8 <= top <= self.box.bottom - height
            if fits_horizontally and fits_vertically and not any(map(box.has_overlap, self.obstacles)):
                self.obstacles.append(box)
                anchor_x = {"start": left, "middle": x, "end": box.right}[anchor]
                return Text(anchor_x, top + LINE_HEIGHT / 2 - 1, lines, anchor, small=True, role="name")
        return None


@dataclass
class Drawing:
    """A canvas of fixed width that grows downwards: the next title, plot, legend or note starts at y = `height`."""

    width: float
    height: float = 0
    texts: list[Text] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)

    def add_text(
        self, x: float, y: float, text: str, anchor: Anchor = "start", bold: bool = False, small: bool = False
    ) -> None:
        """Add one line of text, shifted horizontally if it would overflow the canvas."""
        if not text:
            return
        text_width = measure_text(text, SMALL_FONT_SIZE if small else FONT_SIZE, bold)
        anchor_offset = text_width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        x = max(anchor_offset, min(x, self.width - text_width + anchor_offset))
        self.texts.append(Text(x, y, [escape_control_characters(text)], anchor, bold, small))

    def add_panel_gap(self) -> None:
        """Separate the next panel from the previous one, if there is one."""
        if self.height:
            self.height += 8

    def add_title(self, text: str) -> None:
        self._add_paragraph(wrap_text(text, self.width, bold=True), bold=True)

    def add_note(self, text: str) -> None:
        self._add_paragraph(wrap_text(text, self.width, SMALL_FONT_SIZE), small=True)

    def _add_paragraph(self, lines: Sequence[str], bold: bool = False, small: bool = False) -> None:
        if any(lines):
            self.texts.append(Text(0, self.height + LINE_HEIGHT / 2 + 1, lines, bold=bold, small=small))
            self.height += len(lines) * LINE_HEIGHT + 3

    def compute_plot_box(self, y_axis: Axis, height: float, right_margin: float = 16) -> Box:
        """Return the box for the next plot, with a left margin for the tick labels of `y_axis`."""
        top = self.height + 10
        return Box(measure_tick_labels(y_axis.ticks) + 10, top, self.width - right_margin, top + height)

    def add_plot(self, box: Box, x_axis: Axis, y_axis: Axis, grid: GridAxis = "y", x_label: str = "") -> Plot:
        """Add and return an empty plot, dropping x ticks whose labels would overflow the canvas."""
        visible_ticks = []
        for tick in x_axis.ticks:
            x = box.left + x_axis.normalize(tick.value) * box.width
            if min(x, self.width - x) + 2 >= measure_text(tick.label, SMALL_FONT_SIZE) / 2:
                visible_ticks.append(tick)
        plot = Plot(box, x_axis._replace(ticks=visible_ticks), y_axis, grid)
        self.plots.append(plot)
        self.height = box.bottom + (24 if x_axis.ticks else 6)
        if x_label and measure_text(x_label, SMALL_FONT_SIZE) <= self.width:
            self.add_text((box.left + box.right) / 2, self.height + LINE_HEIGHT / 2, x_label, "middle", small=True)
            self.height += LINE_HEIGHT + 4
        else:
            self.add_note(x_label)
        return plot

    def add_legend(self, entries: Iterable[LegendEntry]) -> None:
        """Add the distinct entries from left to right, wrapping to new rows."""
        left = y = 0.0
        for index, entry in enumerate(dict.fromkeys(entries)):
            lines = wrap_text(entry.label, self.width - 26, SMALL_FONT_SIZE)
            entry_width = 24 + measure_max_width(lines, SMALL_FONT_SIZE)
            if index == 0 or left + entry_width > self.width:
                left, y = 0, self.height + 2 + LINE_HEIGHT / 2
            self.shapes.append(_build_legend_symbol(entry, left, y))
            self.texts.append(Text(left + 24, y, lines, small=True))
            self.height = y + (len(lines) - 0.5) * LINE_HEIGHT + 1
            left += entry_width + 16 if len(lines) == 1 else self.width

    def flatten(self) -> Drawing:
        """Return a copy without plots, whose contents become top-level shapes and texts in pixel coordinates.

        Matplotlib renders this much faster, since creating `Axes` would dominate its time.
        """
        shapes, texts = list(self.shapes), list(self.texts)
        for plot in self.plots:
            for shape in plot.build_grid_lines() + plot.shapes:
                shapes.append(shape._replace(points=[plot.to_pixels(point) for point in shape.points]))
            texts += plot.build_tick_labels()
        return Drawing(self.width, self.height, texts, shapes)


def _build_legend_symbol(entry: LegendEntry, left: float, y: float) -> Shape:
    if entry.kind == "area":
        return Shape("area", Box(left + 2, y - 5, left + 16, y + 5).corners, entry.colour, 2, opacity=0.3)
    if entry.kind in ("line", "dashes"):
        return Shape(entry.kind, [(left, y), (left + 18, y)], entry.colour, 2)
    return Shape(entry.kind, [(left + 9, y)], entry.colour, 2)
