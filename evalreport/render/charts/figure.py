"""Renders a `Drawing` with Matplotlib."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import batched
from math import nan
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text as TextArtist
from matplotlib.transforms import Affine2D, Bbox, Transform

from evalreport.render.charts.drawing import TEXT_COLOUR, Drawing, Point, Shape, Text
from evalreport.render.charts.text_layout import FONT_FAMILY
from evalreport.utils.grouping import group_by_key

_FIGURE_MARGIN = 4
_POINTS_PER_INCH = 72
_MARKER_CODES = {"dot": "o", "ring": "o", "diamond": "D", "left": "<", "right": ">"}
_HORIZONTAL_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
# Dates and version numbers would make the files irreproducible.
_EMPTY_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}
_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.hinting": "none",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def create_style_context(id_salt: str = "") -> AbstractContextManager[None]:
    """Return a context with fixed rcParams, so that a user's Matplotlib settings do not change the output."""
    defaults = {
        key: value
        for key, value in matplotlib.rcParamsDefault.items()
        if not key.startswith(("backend", "interactive")) and matplotlib.rcParams[key] != value
    }
    return matplotlib.rc_context(defaults | _RC_PARAMS | {"svg.hashsalt": id_salt})


def create_figure(drawing: Drawing, width_points: float, margin: float = _FIGURE_MARGIN) -> Figure:
    """Return a figure `width_points` wide, with one `Axes` for each plot. `margin` is in the drawing's pixels."""
    width, height = drawing.width + 2 * margin, drawing.height + 2 * margin
    points_per_pixel = width_points / width
    figure = Figure(figsize=(width_points / _POINTS_PER_INCH, height * points_per_pixel / _POINTS_PER_INCH))
    pixels_to_figure = Affine2D().translate(margin, margin).scale(1 / width, -1 / height).translate(0, 1)
    pixels_to_display = pixels_to_figure + figure.transFigure
    font_families = _select_font_families(drawing.texts)

    for artist in _create_artists(drawing.shapes, points_per_pixel, transform=pixels_to_display, zorder=-1):
        figure.add_artist(artist)
    for plot in drawing.plots:
        left, top, right, bottom = plot.box
        axes = figure.add_axes(Bbox([[left, bottom], [right, top]]).transformed(pixels_to_figure).bounds)
        axes.set(xscale="log" if plot.x_axis.is_log else "linear", xticks=[], yticks=[], frame_on=False)
        axes.set(xlim=(plot.x_axis.low, plot.x_axis.high), ylim=(plot.y_axis.low, plot.y_axis.high))
        axes.minorticks_off()
        for shapes, zorder in ((plot.shapes, 2), (plot.build_grid_lines(), 1)):
            artists = _create_artists(shapes, points_per_pixel, transform=axes.transData, clip_on=False, zorder=zorder)
            for artist in artists:
                axes.add_artist(artist)
        # Tick labels use data coordinates, so that they stay correct if a user changes the axis limits.
        pixels_to_data = pixels_to_display - axes.transData
        tick_labels = plot.build_tick_labels()
        for label in _add_texts(axes.text, tick_labels, points_per_pixel, font_families, pixels_to_display):
            label.set(position=pixels_to_data.transform(label.get_position()), transform=axes.transData)
    _add_texts(figure.text, drawing.texts, points_per_pixel, font_families, pixels_to_display)
    return figure


def render_file(drawing: Drawing, width_points: float, file_format: str, id_salt: str) -> bytes:
    """Return the contents of a standalone file. `file_format` is "svg", "png" or "pdf"."""
    with create_style_context(id_salt), warnings.catch_warnings():
        if file_format == "svg":
            # SVG keeps text as text, so the viewer's fonts supply any missing glyphs.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        return _serialize_figure(create_figure(drawing.flatten(), width_points), file_format)


def render_shapes_svg(drawing: Drawing, id_salt: str) -> bytes:
    """Return an SVG document of the drawing's top-level shapes only, with one user unit per pixel and no margin."""
    shapes_only = Drawing(drawing.width, drawing.height, shapes=drawing.shapes)
    with create_style_context(id_salt):
        figure = create_figure(shapes_only, drawing.width, margin=0)
        figure.set_frameon(False)
        return _serialize_figure(figure, "svg")


def _serialize_figure(figure: Figure, file_format: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=file_format, dpi=300, metadata=_EMPTY_METADATA[file_format])
    return output.getvalue()


def _select_font_families(texts: Iterable[Text]) -> list[str]:
    """Return `FONT_FAMILY`, followed by installed fallback fonts for the characters of `texts` that it lacks."""
    missing_code_points = {ord(character) for text in texts for line in text.lines for character in line}
    if not missing_code_points:
        return [FONT_FAMILY]
    font_paths = {
        font.name: font.fname
        for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.fname)
        if (font.weight, font.style) == (400, "normal") and "Last Resort" not in font.name
    }
    families = []
    for family in sorted(font_paths, key=lambda family: (family != FONT_FAMILY, "Sans" not in family, family)):
        if not missing_code_points:
            break
        font = font_manager.get_font(font_paths[family])
        if supported_code_points := missing_code_points & font.get_charmap().keys():
            families.append(family)
            missing_code_points -= supported_code_points
    return families


def _add_texts(
    add_text: Callable[..., TextArtist],
    texts: Iterable[Text],
    points_per_pixel: float,
    font_families: list[str],
    transform: Transform,
) -> list[TextArtist]:
    """Call `add_text`, which is `Figure.text` or `Axes.text`, for each line, and return the artists."""
    artists = []
    for text in texts:
        font = font_manager.FontProperties(
            family=font_families, weight="bold" if text.bold else "normal", size=text.font_size * points_per_pixel
        )
        for baseline_y, line in text.list_baselines():
            artist = add_text(
                text.x,
                baseline_y,
                line,
                color=TEXT_COLOUR,
                alpha=text.opacity,
                horizontalalignment=_HORIZONTAL_ALIGNMENTS[text.anchor],
                fontproperties=font,
                transform=transform,
            )
            artists.append(artist)
    return artists


def _create_artists(shapes: Iterable[Shape], points_per_pixel: float, **artist_options: Any) -> Iterator[Artist]:
    """Yield one artist for each group of shapes with the same style, since rendering time grows with the artists."""
    groups = group_by_key((shape._replace(points=()), shape.points) for shape in shapes if shape.points)
    for style, point_lists in groups.items():
        line_width = style.line_width * points_per_pixel
        options = {"color": style.colour, "alpha": style.opacity, "linewidth": line_width, **artist_options}
        if style.kind == "area":
            options["linewidth"] = 0
            yield PolyCollection(point_lists, **options)
        elif style.kind == "segments":
            segments = [pair for points in point_lists for pair in batched(points, 2, strict=True)]
            yield LineCollection(segments, **options)
        else:
            if style.kind in _MARKER_CODES:
                is_hollow = style.kind == "ring"
                options |= {
                    "linestyle": "none",
                    "marker": _MARKER_CODES[style.kind],
                    "markersize": 8 * points_per_pixel,
                    "fillstyle": "none" if is_hollow else "full",
                    "markeredgewidth": line_width if is_hollow else 0,
                }
            elif style.kind == "dashes":
                # Matplotlib multiplies the dash pattern by the line width.
                options["linestyle"] = (0, (5 / style.line_width, 3 / style.line_width))
            xs, ys = zip(*_join_polylines(point_lists), strict=True)
            yield Line2D(xs, ys, solid_capstyle="butt", **options)


def _join_polylines(polylines: Sequence[Sequence[Point]]) -> list[Point]:
    """Return all the points, with a NaN point between polylines, where Matplotlib breaks the line."""
    points = list(polylines[0])
    for polyline in polylines[1:]:
        points += [(nan, nan), *polyline]
    return points
