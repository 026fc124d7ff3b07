"""Formats document parts as plain text, with optional ANSI colours."""

import os
import re
import shutil
from collections.abc import Iterable
from itertools import zip_longest

from evalreport.render import document
from evalreport.render.document import CodeList, Link, PageContext, Part, RichText, drop_empty_parts
from evalreport.render.escape import NO_BREAK_SPACE, escape_control_characters, truncate_middle
from evalreport.render.fixed_width import BAR_HALF_WIDTH, format_interval_bar, measure_width
from evalreport.render.formats.terminal_layout import CellText, fit_column_widths, measure_column, wrap_text
from evalreport.render.sections.report import build_report
from evalreport.render.table import MAX_ROWS, Cell, Table, get_tone
from evalreport.render.view import FindingsView
from evalreport.schema.findings import Findings
from evalreport.utils.errors import format_list

_UNICODE_MINUS = re.compile(r"−(?=\d)")
_SINGLE_NUMBER = re.compile(r"[-+<>\d.,%*▲▼]*")
_MAX_CELL_LENGTH = 60
_MIN_WIDTH = 40
_MAX_WIDTH = 110
_MIN_BAR_HALF_WIDTH = 3
_COLUMN_GAP = "  "
_ANSI_CODES = {"good": "32", "bad": "31", "open": "33", "strong": "1"}


class TerminalFormatter:
    def __init__(self, use_colour: bool = False, width: int = 100, table_width: int | None = None) -> None:
        self.use_colour = use_colour
        self.width = width
        self.table_width = table_width
        """The width to which tables are wrapped. With None, each row stays on one line."""

    def format_results(self, findings: Findings, verdict_only: bool = False) -> str:
        """Return the brief form of the report."""
        return self.format_parts(build_report(PageContext(FindingsView(findings), verdict_only=verdict_only)))

    def format_parts(self, parts: Iterable[Part]) -> str:
        return "\n\n".join(filter(None, map(self._format_part, drop_empty_parts(parts))))

    def _format_part(self, part: Part) -> str:
        """Return the part's text, or "" for a chart or a widget."""
        match part:
            case document.Section():
                return self.format_parts(part.parts)
            case document.Callout():
                return self._format_paragraph(part.text, get_tone(part.style) if part.style else "strong")
            case document.SummaryBlock():
                return self._format_paragraph(part.full_text, "strong")
            case document.Footnote():
                return self._format_paragraph(part.text)
            case document.RuleEntry():
                title = self._format_paragraph(f"{part.outcome.upper()}  {part.title}", get_tone(part.outcome))
                return "\n".join([title, *(self._format_paragraph(line, indent="    ") for line in part.lines)])
            case document.ItemList():
                return "\n".join(map(self._format_paragraph, part.lines))
            case Table():
                return self._format_table(part)
            case str() | list():
                return self._format_paragraph(part)
        return ""

    def _format_paragraph(self, text: RichText, tone: str = "", indent: str = "") -> str:
        # Sanitizing would turn the no-break spaces into ordinary ones before wrapping.
        segments = _flatten_text(text).split(NO_BREAK_SPACE)
        printable_text = NO_BREAK_SPACE.join(map(_sanitize_text, segments))
        lines = wrap_text(printable_text, self.width, indent, break_long_words=False)
        return self._apply_colour("\n".join(lines).replace(NO_BREAK_SPACE, " "), tone)

    def _format_table(self, table: Table) -> str:
        table = table.truncate(MAX_ROWS)
        columns = _format_columns(table)
        if table.is_matrix or self.table_width is None:
            widths = [measure_column(column) + len(_COLUMN_GAP) for column in columns]
            panels = table.split_to_width(widths, self.width)
        else:
            # Split the columns only if wrapping their cells is not enough.
            widths = [width + len(_COLUMN_GAP) for width in self._fit_columns(columns)]
            as_matrix = table._replace(is_matrix=table.text_columns < len(columns))
            panels = as_matrix.split_to_width(widths, self.table_width)
        return "\n\n".join(map(self._format_panel, panels))

    def _fit_columns(self, columns: list[list[CellText]]) -> list[int]:
        if self.table_width is None:
            return list(map(measure_column, columns))
        return fit_column_widths(columns, self.table_width - len(_COLUMN_GAP) * len(columns))

    def _format_panel(self, table: Table) -> str:
        """Return the caption, the aligned rows and the notes of a table that needs no further splitting."""
        columns = _format_columns(table)
        widths = self._fit_columns(columns)
        right_alignments = [
            index >= table.text_columns and all(_SINGLE_NUMBER.fullmatch(cell.full_text) for cell in column[1:])
            for index, column in enumerate(columns)
        ]
        cell_rows = [[Cell(header, tone="strong") for header in table.headers], *table.cells]
        bars = self._format_bars(table, sum(widths) + len(_COLUMN_GAP) * len(widths))
        lines = [self._format_paragraph(table.caption, "strong")]
        for row_index, cells in enumerate(cell_rows):
            wrapped_cells = [column[row_index].wrap(width) for column, width in zip(columns, widths, strict=True)]
            for line_index, line_texts in enumerate(zip_longest(*wrapped_cells, fillvalue="")):
                padded_texts = map(_pad_text, line_texts, widths, right_alignments, strict=True)
                texts = [self._apply_colour(text, cell.tone) for text, cell in zip(padded_texts, cells, strict=True)]
                if bars and line_index == 0:
                    texts.append(bars[row_index])
                lines.append(("  " + _COLUMN_GAP.join(texts)).rstrip())
        lines += [self._format_paragraph(note, indent="  ") for note in table.notes]
        return "\n".join(lines)

    def _format_bars(self, table: Table, used_width: int) -> list[str]:
        """Return the header and each row's interval bar, narrowed to the remaining width, if they fit."""
        half_width = BAR_HALF_WIDTH
        if self.table_width is not None:
            half_width = min(half_width, (self.table_width - used_width - len(_COLUMN_GAP) - 1) // 2)
        if half_width < _MIN_BAR_HALF_WIDTH or not any(row.bar for row in table.rows):
            return []
        return ["0".center(2 * half_width + 1), *(format_interval_bar(row.bar, half_width) for row in table.rows)]

    def _apply_colour(self, text: str, tone: str) -> str:
        if self.use_colour and tone and text.strip():
            return f"\x1b[{_ANSI_CODES[tone]}m{text}\x1b[0m"
        return text


def create_terminal_formatter(stream: object) -> TerminalFormatter:
    """Return a formatter with the width and colour support of `stream`."""
    if not (hasattr(stream, "isatty") and stream.isatty()):
        return TerminalFormatter(width=_MAX_WIDTH, table_width=_MAX_WIDTH)
    width = max(_MIN_WIDTH, shutil.get_terminal_size().columns)
    return TerminalFormatter("NO_COLOR" not in os.environ, width=min(width, _MAX_WIDTH), table_width=width)


def _flatten_text(text: RichText | CodeList | Link) -> str:
    if isinstance(text, list):
        return "".join(map(_flatten_text, text))
    if isinstance(text, CodeList):
        return format_list(text.texts, len(text.texts)) + text.format_omitted_count()
    return text.text if isinstance(text, Link) else text


def _format_columns(table: Table) -> list[list[CellText]]:
    """Return each column's texts, header first. Long texts are truncated unless that creates duplicates."""
    columns = []
    for cells in zip(map(Cell, table.headers), *table.cells, strict=True):
        texts = [cell.text for cell in cells]
        truncated_texts = [truncate_middle(text, _MAX_CELL_LENGTH) for text in texts]
        if len(set(truncated_texts)) == len(set(texts)):
            texts = truncated_texts
        details = ["" if cell.detail_is_optional else _sanitize_text(cell.detail) for cell in cells]
        are_intervals = [cell.detail_is_interval for cell in cells]
        columns.append(list(map(CellText, map(_sanitize_text, texts), details, are_intervals, strict=True)))
    return columns


def _pad_text(text: str, width: int, aligns_right: bool) -> str:
    padding = " " * (width - measure_width(text))
    return padding + text if aligns_right else text + padding


def _sanitize_text(text: str) -> str:
    """Return `text` with control characters escaped, and ASCII minus signs that can be searched for and pasted."""
    return _UNICODE_MINUS.sub("-", escape_control_characters(text))
