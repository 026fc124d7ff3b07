"""Formats a table as LaTeX, for a document that loads booktabs."""

import re
from collections.abc import Iterable

from evalreport.render.escape import escape_control_characters
from evalreport.render.table import Cell, Table

# A float cannot break across pages.
_ROWS_PER_PAGE = 40
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΔ"
_GREEK_COMMANDS = (
    r"\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi "
    r"\pi \rho \sigma \tau \upsilon \phi \chi \psi \omega \Delta"
)
_MATH_SYMBOLS = {
    "−": "-",
    "×": r"\times",
    "≥": r"\geq",
    "≤": r"\leq",
    "≈": r"\approx",
    "<": "<",
    ">": ">",
    "|": "|",
    **dict(zip(_GREEK_LETTERS, _GREEK_COMMANDS.split(), strict=True)),
}
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"${command}$" for character, command in _MATH_SYMBOLS.items()},
        # The bars of a case history, from U+2581 to U+2588.
        **{chr(0x2580 + eighths): rf"\rule{{0.4em}}{{{eighths / 5}ex}}" for eighths in range(1, 9)},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\texttt{\char96}",
        '"': r"\texttt{\char34}",
    }
)
# If graphicx is loaded, a table that is too wide is scaled to the line width.
_BEGIN_RESIZE_BOX = r"""\providecommand{\resizebox}[3]{#3}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"""


def escape_latex(text: str) -> str:
    # Two adjacent hyphens would become a dash.
    return re.sub("-(?=-)", "-{}", escape_control_characters(text).translate(_ESCAPES))


def format_table(table: Table) -> str:
    """Return one `table` float for each page of rows, with the notes under the last."""
    rows = table.cells
    page_starts = range(0, max(len(rows), 1), _ROWS_PER_PAGE)
    alignment = "".join("l" if index < table.text_columns else "r" for index in range(len(table.headers)))
    lines = []
    for start in page_starts:
        caption = escape_latex(table.caption)
        if start:
            caption += " (continued)"
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{caption}}}",
            _BEGIN_RESIZE_BOX,
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _format_row(map(Cell, table.headers)),
            r"\midrule",
            *map(_format_row, rows[start : start + _ROWS_PER_PAGE]),
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if start == page_starts[-1]:
            lines += [rf"\par\smallskip\raggedright\footnotesize {escape_latex(note)}" for note in table.notes]
        lines.append(r"\end{table}")
    return "\n".join(lines)


def _format_row(cells: Iterable[Cell]) -> str:
    row = " & ".join(map(_format_cell, cells))
    # LaTeX would parse a leading [ or * as an argument of the preceding line break.
    if row.lstrip().startswith(("[", "*")):
        row = "{}" + row
    return row + r" \\"


def _format_cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    if cell.detail and not cell.detail_is_optional:
        text += f" {escape_latex(cell.detail)}"
    return text
