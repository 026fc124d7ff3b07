"""The format-independent table model."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from evalreport.numerals import format_count
from evalreport.schema.findings import Slice

MAX_ROWS = 200
_TONES = {"ship": "good", "pass": "good", "better": "good", "do_not_ship": "bad", "fail": "bad", "worse": "bad"}


def get_tone(status: str) -> str:
    """Return the colour class of a verdict, rule outcome or flag: "good", "bad", or "open" for any other."""
    return _TONES.get(status, "open")


class CaseLink(NamedTuple):
    """The case browser filter that selects the cases behind a cell. cases.js reads these field names."""

    metric: str
    slice: Slice
    baseline: str | None
    candidate: str


class Cell(NamedTuple):
    text: str
    detail: str = ""
    """Secondary text next to or under `text`, such as an interval."""
    tone: str = ""
    """The colour class, as `get_tone` returns it."""
    detail_is_optional: bool = False
    """Whether the terminal and LaTeX omit `detail`, to save width."""
    detail_is_interval: bool = False
    """Whether `detail` is an interval, which must not wrap."""
    is_best: bool = False
    """Whether the score is best or tied for best. Markdown and LaTeX set it in bold."""
    shade: float | None = None
    """The heat-map intensity, from 0 to 1."""
    link: CaseLink | None = None

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.detail}".strip()


class IntervalBar(NamedTuple):
    """A difference and its interval, for drawing in text against zero."""

    estimate: float | None
    low: float | None
    high: float | None
    axis_limit: float
    """The axis runs from `-axis_limit` to `axis_limit`."""
    rule_limit: float | None = None


class TableRow(NamedTuple):
    cells: Sequence[Cell | str]
    bar: IntervalBar | None = None
    record: Mapping[str, object] = {}
    """The row's unformatted values, for export."""


class Table(NamedTuple):
    caption: str
    headers: Sequence[str]
    rows: Sequence[TableRow]
    text_columns: int = 1
    """The number of leading text columns. The others are numeric."""
    notes: Sequence[str] = ()
    name: str = ""
    """The name that `Results.table` selects it by."""
    is_matrix: bool = False
    """Whether the numeric columns all hold the same quantity, so that a wide table can be split between them."""
    record_keys: Sequence[str] = ()
    """The export's columns, for a table in which having no rows is a result. Any other empty table is not exported."""

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row.cells] for row in self.rows]

    def truncate(self, max_rows: int) -> Table:
        """Return the first `max_rows` rows and notes, with a note that counts the omitted ones."""
        notes = list(self.notes[:max_rows])
        if len(self.notes) > max_rows:
            notes.append(f"And {format_count(len(self.notes) - max_rows, 'more note')}.")
        if len(self.rows) > max_rows:
            notes.append(f"Left out: {format_count(len(self.rows) - max_rows, 'more row')}, which the JSON holds.")
        return self._replace(rows=self.rows[:max_rows], notes=notes)

    def split_to_width(self, column_widths: Sequence[float], available_width: float) -> list[Table]:
        """Return a matrix as tables that fit `available_width`, each repeating the text columns."""
        if not self.is_matrix or sum(column_widths) <= available_width:
            return [self]
        text_columns = self.text_columns
        panel_size = self._choose_panel_size(column_widths, available_width)
        panels = []
        for start in range(text_columns, len(self.headers), panel_size):
            stop = start + panel_size
            panel = self._replace(
                caption=self.caption if start == text_columns else f"{self.caption}, continued",
                headers=[*self.headers[:text_columns], *self.headers[start:stop]],
                rows=[TableRow([*row.cells[:text_columns], *row.cells[start:stop]]) for row in self.rows],
                notes=self.notes if stop >= len(self.headers) else (),
            )
            panels.append(panel)
        return panels

    def _choose_panel_size(self, column_widths: Sequence[float], available_width: float) -> int:
        """Return the numeric columns per panel that give the fewest panels of about equal size."""
        text_width = sum(column_widths[: self.text_columns])
        numeric_widths = column_widths[self.text_columns :]
        column_count = len(numeric_widths)
        for size in dict.fromkeys(ceil(column_count / panel_count) for panel_count in range(1, column_count + 1)):
            widest_panel = max(sum(numeric_widths[start : start + size]) for start in range(0, column_count, size))
            if text_width + widest_panel <= available_width:
                return size
        return 1
