"""The `Chart` object, which renders as inline SVG, as a Matplotlib figure or as a file."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup
lazy from matplotlib.figure import Figure

from evalreport.render.blocks import render_html, wrap_for_notebook
from evalreport.render.charts.drawing import Drawing
from evalreport.render.charts.text_layout import FONT_SIZE
from evalreport.render.escape import escape_control_characters
from evalreport.utils.errors import InputError, quote_value
from evalreport.utils.files import write_atomically
from evalreport.utils.grouping import group_by_key
lazy from evalreport.render.charts.figure import create_figure, create_style_context, render_file
lazy from evalreport.render.charts.svg import embed_fonts, render_svg_content

# A page contains one layout for each of these widths in pixels. Container queries in widgets.css display one of them.
LAYOUT_WIDTHS = {"wide": 1040, "medium": 700, "narrow": 358}
_POINTS_PER_UNIT = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 1, "px": 0.75}
_PRINT_FONT_SIZE_POINTS = 8
_DEFAULT_WIDTH_INCHES = 7
_MIN_WIDTH_INCHES = 2
_MAX_WIDTH_INCHES = 40


@dataclass(frozen=True, repr=False)
class Chart:
    description: str
    populate_drawing: Callable[[Drawing], None]
    """Lays out the chart on an empty drawing of any width."""
    max_width: float = LAYOUT_WIDTHS["wide"]

    def __repr__(self) -> str:
        return escape_control_characters(self.description)

    def _repr_html_(self) -> str:
        return wrap_for_notebook(self.render_html())

    def draw(self, width: float) -> Drawing:
        """Return the chart's layout at `width` pixels."""
        drawing = Drawing(width)
        self.populate_drawing(drawing)
        return drawing

    def figure(self, width: float | str = _DEFAULT_WIDTH_INCHES) -> Figure:
        """Return the chart as a Matplotlib figure. `width` is as in `save`."""
        width_points = _parse_width(width)
        with create_style_context():
            return create_figure(self._draw_for_print(width_points), width_points)

    def save(self, path: str | os.PathLike[str], width: float | str = _DEFAULT_WIDTH_INCHES) -> None:
        """Write SVG, PNG or PDF, according to the suffix of `path`. `width` is in inches, or has a unit: "8.5cm"."""
        file_format = Path(path).suffix.lower().removeprefix(".")
        if file_format not in ("svg", "png", "pdf"):
            raise InputError(f"{path}: a chart is saved as .svg, .png or .pdf")
        width_points = _parse_width(width)
        drawing = self._draw_for_print(width_points)
        contents = render_file(drawing, width_points, file_format, self._compute_id_salt(width_points))
        if file_format == "svg":
            contents = embed_fonts(contents.decode()).encode()
        write_atomically(Path(path), contents)

    def render_html(self) -> str:
        """Return a `<figure>` element with the inline SVG and the description."""
        return render_html("figure", chart=self, svg=Markup(self.render_inline_svg()))

    def render_inline_svg(self) -> str:
        """Return one `<svg>` element for each distinct layout width. Without CSS, only the medium one is displayed."""
        classes_by_width = group_by_key(
            (min(width, self.max_width), f"er-{name}") for name, width in LAYOUT_WIDTHS.items()
        )
        layouts = []
        for width, css_classes in classes_by_width.items():
            drawing = self.draw(width)
            content = render_svg_content(drawing, self._compute_id_salt(width))
            layouts.append((css_classes, drawing, Markup(content)))
        return render_html("chart", layouts=layouts, size=FONT_SIZE, description=self.description)

    def _compute_id_salt(self, width: float) -> str:
        """Return a deterministic salt that makes SVG element ids differ between charts and layouts."""
        return hashlib.sha256(f"{width} {self!r}".encode()).hexdigest()

    def _draw_for_print(self, width_points: float) -> Drawing:
        """Return the layout whose text is closest to `_PRINT_FONT_SIZE_POINTS` when scaled to `width_points`."""
        width = width_points * FONT_SIZE / _PRINT_FONT_SIZE_POINTS
        return self.draw(min(max(width, LAYOUT_WIDTHS["narrow"]), self.max_width))


def _parse_width(width: float | str) -> float:
    """Return `width` in points. A number without a unit is in inches."""
    match = re.fullmatch(rf"(\d*\.?\d+) ?({'|'.join(_POINTS_PER_UNIT)})?", str(width).strip())
    width_points = float(match[1]) * _POINTS_PER_UNIT[match[2] or "in"] if match else 0
    if not _MIN_WIDTH_INCHES <= width_points / _POINTS_PER_UNIT["in"] <= _MAX_WIDTH_INCHES:
        raise InputError(
            f"width is {quote_value(str(width))}; give {_MIN_WIDTH_INCHES} to {_MAX_WIDTH_INCHES} inches, "
            'as a number or with a unit, such as 3.3, "8.5cm", "240pt" or "800px"'
        )
    return width_points
