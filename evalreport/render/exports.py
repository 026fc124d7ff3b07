"""Exports tables as data frames, CSV, Markdown and LaTeX."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas  # type: ignore[import-untyped]
lazy import polars

from evalreport.render.blocks import wrap_for_notebook
from evalreport.render.escape import escape_control_characters
from evalreport.render.formats import latex
from evalreport.render.formats.html_table import render_table
from evalreport.render.formats.markdown import MarkdownFormatter
from evalreport.render.formats.terminal import TerminalFormatter
from evalreport.render.table import Table
from evalreport.utils.errors import InputError, quote_value, suggest_name
from evalreport.utils.files import reject_input_overwrite, write_atomically

TABLE_ONLY_SUFFIXES = (".csv", ".tex")
"""File suffixes that always mean a table; `.md` can also be a report."""

_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


@dataclass(frozen=True, repr=False)
class Tables:
    """One or more tables, to display in a notebook, print or export."""

    tables: Sequence[Table]
    inputs: Sequence[Path] = ()
    """The input files, which `save` must not overwrite."""

    def __repr__(self) -> str:
        return TerminalFormatter().format_parts(self.tables)

    def _repr_html_(self) -> str:
        return wrap_for_notebook("".join(map(render_table, self.tables)))

    def to_pandas(self) -> Any:
        """Return a `pandas.DataFrame` of unrounded numbers, with the JSON keys as column names."""
        columns = self._collect_columns()
        return pandas.DataFrame(columns).astype(dict.fromkeys(_find_null_columns(columns), float))

    def to_polars(self) -> Any:
        """Return a `polars.DataFrame` with the same columns as `to_pandas`."""
        columns = self._collect_columns()
        schema_overrides = dict.fromkeys(_find_null_columns(columns), polars.Float64)
        return polars.DataFrame(columns, schema_overrides=schema_overrides, strict=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.csv` with the data frame's columns, or `.md` or `.tex` as displayed."""
        path = Path(path)
        suffix = path.suffix.lower()
        text = self.text(suffix)
        reject_input_overwrite(path, self.inputs)
        # Without a byte-order mark, Excel reads a CSV in the system code page.
        encoding = "utf-8-sig" if suffix == ".csv" and not text.isascii() else "utf-8"
        write_atomically(path, text.encode(encoding, "backslashreplace"))

    def text(self, suffix: str = ".md") -> str:
        """Return the text that `save` writes to a file with this `suffix`."""
        if suffix == ".csv":
            return self._format_csv()
        if suffix not in (".md", ".tex"):
            raise InputError(f"a table is saved as .csv, .md or .tex, not {quote_value(suffix)}")
        format_table = latex.format_table if suffix == ".tex" else MarkdownFormatter().format_table
        return "\n\n".join(map(format_table, self.tables)) + "\n"

    def _format_csv(self) -> str:
        columns = self._collect_columns()
        rows = [columns.keys(), *zip(*columns.values(), strict=True)]
        output = io.StringIO()
        csv.writer(output).writerows(map(_escape_csv_cell, row) for row in rows)
        return output.getvalue()

    def _collect_columns(self) -> dict[str, list[object]]:
        """Return the rows of all tables by column. Tables with different names get a leading `table` column."""
        has_several_names = len({table.name for table in self.tables}) > 1
        records = [
            {"table": table.name, **row.record} if has_several_names else row.record
            for table in self.tables
            for row in table.rows
        ]
        key_lists = [*records, *(table.record_keys for table in self.tables)]
        keys = dict.fromkeys(key for key_list in key_lists for key in key_list)
        return {key: [record.get(key) for record in records] for key in keys}


def select_tables(tables: Iterable[Table], name: str) -> list[Table]:
    """Return the tables called `name` that have rows or `record_keys`. Raise `InputError` if there is none."""
    available_tables = [table for table in tables if table.rows or table.record_keys]
    matching_tables = [table for table in available_tables if table.name == name]
    if not matching_tables:
        available_names = dict.fromkeys(table.name for table in available_tables if table.name)
        raise InputError(f"these results have no table {quote_value(name)}; {suggest_name(name, available_names)}")
    return matching_tables


def _find_null_columns(columns: dict[str, list[object]]) -> list[str]:
    """Return the names of the all-null columns, such as unbounded confidence limits, whose type cannot be inferred."""
    return [key for key, values in columns.items() if all(value is None for value in values)]


def _escape_csv_cell(cell: object) -> object:
    """Return `cell` with its control characters escaped, except tabs and line feeds.

    It gets a leading apostrophe if a spreadsheet would evaluate it (CSV injection).
    """
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"[^\t\n]+", lambda match: escape_control_characters(match[0]), cell)
    return f"'{text}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else text
