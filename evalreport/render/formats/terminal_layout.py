"""Chooses column widths that fit a terminal, and wraps cells to them."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

lazy import wcwidth

from evalreport.render.fixed_width import measure_width

_MIN_WORD_WIDTH = 12
_FIRST_CJK_CHARACTER = "\u2e80"


class CellText(NamedTuple):
    """The printable texts of one cell."""

    text: str
    detail: str = ""
    is_detail_atomic: bool = False
    """Whether `detail` must stay on one line, as an interval must."""

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.detail}" if self.detail else self.text

    def get_min_width(self, max_word_width: int) -> int:
        """Return the width that breaks no interval, and no word up to `max_word_width`, in about two lines a text."""
        widths = [
            *map(measure_width, self.full_text.split()),
            *(measure_width(text) * 3 // 5 for text in (self.text, self.detail)),
        ]
        return max(min(max(widths), max_word_width), measure_width(self.detail) if self.is_detail_atomic else 0)

    def wrap(self, width: int) -> list[str]:
        """Return the cell's lines. If one line is too narrow, `detail` starts a line of its own."""
        if measure_width(self.full_text) <= width:
            return [self.full_text]
        return [*wrap_text(self.text, width), *wrap_text(self.detail, width)]


def wrap_text(text: str, width: int, indent: str = "", break_long_words: bool = True) -> list[str]:
    """Return `text` in lines of at most `width` terminal columns, each starting with `indent`."""
    # Text without East Asian scripts or emoji avoids the import of wcwidth's Unicode tables.
    wrap = wcwidth.wrap if max(text, default="") >= _FIRST_CJK_CHARACTER else textwrap.wrap
    lines = wrap(text, width - len(indent), break_long_words=break_long_words, break_on_hyphens=False)
    return [indent + line for line in lines]


def measure_column(cells: Sequence[CellText]) -> int:
    return max(measure_width(cell.full_text) for cell in cells)


def fit_column_widths(columns: Sequence[Sequence[CellText]], available_width: int) -> list[int]:
    """Return a width for each column, narrowing the widest until their sum fits or none can be wrapped further."""
    widths = list(map(measure_column, columns))
    if sum(widths) <= available_width:
        return widths
    max_word_width = max(_MIN_WORD_WIDTH, available_width // 2)
    min_widths = [max(cell.get_min_width(max_word_width) for cell in column) for column in columns]
    while sum(widths) > available_width and widths != min_widths:
        index = max((index for index, width in enumerate(widths) if width > min_widths[index]), key=widths.__getitem__)
        widths[index] = max(
            min_widths[index],
            *(measure_width(line) for cell in columns[index] for line in cell.wrap(widths[index] - 1)),
        )
    return widths
