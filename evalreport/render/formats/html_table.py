"""Renders a table as HTML that never scrolls or clips.

Names wrap, a wide matrix is split, and CSS stacks the rows if the container is narrower than the estimated width.
"""

from math import ceil
from typing import NamedTuple

from evalreport.render.blocks import render_html
from evalreport.render.table import MAX_ROWS, Cell, Table

# In em: a digit of the widest common font, a cell's padding, and an A4 page at a matrix's font size.
_DIGIT_WIDTH = 0.64
_CELL_PADDING = 0.8
_PAGE_WIDTH = 68

# In characters. Longer texts wrap.
_MAX_NAME_LENGTH = 16
_MAX_HEADER_WORD_LENGTH = 12
_MAX_ROTATED_LINE_LENGTH = 20


class _RotatedHeaderSize(NamedTuple):
    """The size of vertical column headers, which print layout needs stated explicitly."""

    line_count: int
    line_length: int


def render_table(table: Table, case_browser_id: str = "") -> str:
    """Return the table's HTML. With `case_browser_id`, cells link to their cases in the element of that id."""
    table = table.truncate(MAX_ROWS)
    rotated_size = _compute_rotated_header_size(table)
    panels = table.split_to_width(_estimate_column_widths(table, rotated_size), _PAGE_WIDTH)
    return "\n".join(
        render_html(
            "table",
            table=panel,
            min_width=ceil(sum(_estimate_column_widths(panel, rotated_size))),
            case_browser_id=case_browser_id,
            rotated_size=rotated_size,
            has_long_word=_has_long_word,
        )
        for panel in panels
    )


def _compute_rotated_header_size(table: Table) -> _RotatedHeaderSize | None:
    """Return None unless the table is a matrix with many long headers, which are then set vertically."""
    max_length = max(map(len, table.headers[table.text_columns :]), default=0)
    if not table.is_matrix or len(table.headers) < 8 or max_length < 7:
        return None
    return _RotatedHeaderSize(ceil(max_length / _MAX_ROTATED_LINE_LENGTH), min(max_length, _MAX_ROTATED_LINE_LENGTH))


def _has_long_word(header: str) -> bool:
    return _measure_longest_word(header) > _MAX_HEADER_WORD_LENGTH


def _measure_longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _estimate_column_widths(table: Table, rotated_size: _RotatedHeaderSize | None) -> list[float]:
    """Return each column's minimum width, in em."""
    padding = _CELL_PADDING if table.is_matrix else _CELL_PADDING * 1.5
    widths = []
    for index, (header, *cells) in enumerate(zip(table.headers, *table.cells, strict=True)):
        header_width = min(_MAX_HEADER_WORD_LENGTH, _measure_longest_word(header)) * 1.1
        if index < table.text_columns:
            cell_width: float = min(_MAX_NAME_LENGTH, max((len(cell.text) for cell in cells), default=0))
        else:
            cell_width = max((_estimate_cell_width(cell, table.is_matrix) for cell in cells), default=0)
            if rotated_size:
                header_width = 2 * rotated_size.line_count
        widths.append(max(cell_width, header_width) * _DIGIT_WIDTH + padding)
    return widths


def _estimate_cell_width(cell: Cell, is_matrix: bool) -> float:
    """Return the width, in digits, of the cell's longest text that cannot wrap: a word, a number or an interval."""
    tag_padding = 2 if cell.tone else 0
    widths = [_estimate_text_width(word) + tag_padding for word in cell.text.split()]
    # A matrix shows the detail as a tooltip; other tables show it in smaller type.
    if not is_matrix:
        details = [cell.detail] if cell.detail_is_interval else cell.detail.split()
        widths += [0.85 * _estimate_text_width(detail) for detail in details]
    return max(widths, default=0)


def _estimate_text_width(text: str) -> float:
    """Return the width of a formatted number, in digits."""
    return sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if character in ".,[] *":
        return 0.5
    return 1.3 if character in "−+<%▲▼" else 1
