"""Renders a `Drawing` as inline SVG for a page, and embeds fonts in a standalone SVG file."""

import base64
import io
from collections.abc import Iterator
from itertools import groupby
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

lazy from fontTools import subset  # type: ignore[import-untyped]

from evalreport.render.charts.drawing import TEXT_COLOUR, Drawing, Text
from evalreport.render.charts.figure import render_shapes_svg
from evalreport.render.charts.text_layout import FONT_FAMILY, FONT_SIZE, get_font_path

_SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"
_XLINK_HREF = "{http://www.w3.org/1999/xlink}href"


def render_svg_content(drawing: Drawing, id_salt: str) -> str:
    """Return the markup inside an inline `<svg>` element, which inherits the page's font and text colour.

    Matplotlib renders the shapes. Text elements are created here: the browser aligns them in the page's font, and
    Matplotlib's text layout would double the time to render a report.
    """
    drawing = drawing.flatten()
    document = ElementTree.fromstring(render_shapes_svg(drawing, id_salt))
    # Only the figure's group is kept. The document's own <defs> has a style sheet that would apply to the entire page.
    [figure_group] = document.findall(f"{_SVG_NAMESPACE}g")
    elements = [*_convert_children(figure_group), *map(_create_text_element, drawing.texts)]
    return "".join(ElementTree.tostring(element, encoding="unicode") for element in elements)


def _convert_children(parent: Element) -> Iterator[Element]:
    """Yield compact copies of the children without namespaces. Groups are unwrapped, since their ids are not unique."""
    for child in parent:
        tag = child.tag.removeprefix(_SVG_NAMESPACE)
        if tag == "g":
            yield from _convert_children(child)
        else:
            element = Element(tag, dict(_convert_attribute(name, value) for name, value in child.items()))
            element.extend(_convert_children(child))
            yield element


def _convert_attribute(name: str, value: str) -> tuple[str, str]:
    if name == _XLINK_HREF:
        return "xlink:href", value
    if name == "style":
        return name, value.replace(" ", "").replace(TEXT_COLOUR, "currentColor")
    if name == "d":
        return name, _compact_path_data(value)
    if name in ("x", "y"):
        return name, _format_coordinate(float(value))
    return name, value


def _compact_path_data(path_data: str) -> str:
    """Return the path with rounded coordinates and no spaces around commands, as in "M0 4.57L18 4.57z"."""
    parts = []
    for is_command, tokens in groupby(path_data.split(), key=str.isalpha):
        if is_command:
            parts.append("".join(tokens))
        else:
            parts.append(" ".join(_format_coordinate(float(token)) for token in tokens))
    return "".join(parts)


def _create_text_element(text: Text) -> Element:
    """Return one `<text>` with a `<tspan>` for each further line, so that wrapped text can be searched and copied."""
    element = Element("text")
    if text.role:
        element.set("class", f"er-chart-{text.role}")
    if style := _format_text_style(text):
        element.set("style", style)
    for index, (baseline_y, line) in enumerate(text.list_baselines()):
        line_element = element if index == 0 else ElementTree.SubElement(element, "tspan")
        line_element.set("x", _format_coordinate(text.x))
        line_element.set("y", _format_coordinate(baseline_y))
        line_element.text = line
    return element


def _format_text_style(text: Text) -> str:
    """Return the CSS declarations in which `text` differs from the enclosing `<svg>` element."""
    declarations = []
    if text.bold:
        declarations.append("font-weight:700")
    if text.font_size != FONT_SIZE:
        declarations.append(f"font-size:{text.font_size}px")
    if text.anchor != "start":
        declarations.append(f"text-anchor:{text.anchor}")
    if text.opacity != 1:
        declarations.append(f"opacity:{text.opacity}")
    return ";".join(declarations)


def _format_coordinate(value: float) -> str:
    return f"{round(value, 2):z.10g}"


def embed_fonts(svg: str) -> str:
    """Return the SVG document with `@font-face` rules for the characters that it uses."""
    rules = _build_font_face_rule(svg, bold=False) + _build_font_face_rule(svg, bold=True)
    return svg.replace("</style>", f"{rules}</style>", 1)


def _build_font_face_rule(characters: str, bold: bool) -> str:
    options = subset.Options(flavor="woff", layout_features=["kern"])
    # fontTools cannot subset FontForge's timestamp table, and would log a warning.
    options.drop_tables += ["FFTM"]
    output = io.BytesIO()
    with subset.load_font(get_font_path(bold), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=characters)
        subsetter.subset(font)
        subset.save_font(font, output, options)
    source = f"url(data:font/woff;base64,{base64.b64encode(output.getvalue()).decode()})"
    return f'@font-face{{font-family:"{FONT_FAMILY}";font-weight:{"bold" if bold else "normal"};src:{source}}}'
