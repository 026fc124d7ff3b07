"""Reads CSV files delimited by commas, semicolons, tabs or vertical bars.

Polars parses well-formed UTF-8 files. Any other file goes to Python's `csv` module, which either reads it or reports
the line that is invalid.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evalreport.readers.input_file import InputFile
from evalreport.readers.tables.header import HEADER_SEARCH_ROWS, check_header, find_header, get_nonempty_cells
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.polars_csv import MalformedCsvError, iter_column_batches
from evalreport.readers.tables.table_builder import build_table, check_column_count, concatenate_batches
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value

_DELIMITERS = ",;\t|"
_SAMPLE_SIZE = 1 << 17
_BATCH_ROWS = 2000
_BYTE_ORDER_MARK = "\ufeff"

type _Batch = dict[int, pl.Series]


class _Dialect(NamedTuple):
    delimiter: str
    headers: list[str]
    field_count: int
    """The number of fields in the header row, including trailing empty ones, which `headers` omits."""
    header_end_line: int
    """The line number, from 1, on which the header row ends."""


def read_delimited(file: InputFile, id_names: Collection[str]) -> InputTable:
    path = file.path
    location = str(path)
    try:
        dialect, body_offset = _detect_utf8_dialect(file, id_names)
        columns = concatenate_batches(location, _parse_with_polars(file, dialect, body_offset))
    except MalformedCsvError:
        dialect = _detect_dialect(location, file.text, id_names)
        columns = concatenate_batches(location, _parse_with_csv_module(location, file.text, dialect))
    if not columns:
        raise InputError(f"{path}: a header but no rows; check that the run finished")
    table = build_table(location, list(columns.values()), lambda row: _locate_row(path, dialect, row))
    table.delimiter = dialect.delimiter
    table.is_spreadsheet = True
    return table


def iter_csv_records(location: str, text: str, id_names: Collection[str]) -> Iterator[dict[str, str | None]]:
    """Yield each non-blank row as a dictionary keyed by header, with `None` for an empty cell."""
    dialect = _detect_dialect(location, text, id_names)
    headers = [header.strip() for header in dialect.headers]
    for header, count in Counter(filter(None, headers)).items():
        if count > 1:
            raise InputError(f"{location}: two columns are named {quote_value(header)}; rename one")
    for _, cells in _iter_rows(location, text, dialect):
        if get_nonempty_cells(cells):
            yield {header: cell.strip() or None for header, cell in zip(headers, cells, strict=True) if header}


def _detect_dialect(location: str, text: str, id_names: Collection[str]) -> _Dialect:
    """Return the delimiter that gives the most plausible header row, and that row."""
    csv.field_size_limit(limits.MAX_UNCOMPRESSED_BYTES - 1)
    sample = text[: text.find("\n", _SAMPLE_SIZE) + 1 or None]
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter == "," or delimiter in sample]
    records = {delimiter: _parse_sample(sample, delimiter) for delimiter in delimiters}
    rows = {delimiter: [cells for _, cells in records[delimiter]] for delimiter in delimiters}
    candidates = {delimiter: find_header(rows[delimiter], id_names) for delimiter in delimiters}
    plausibility = {delimiter: header.plausibility if header else () for delimiter, header in candidates.items()}
    delimiter = max(delimiters, key=plausibility.__getitem__)
    header = candidates[delimiter]
    if header is None or candidates[","] is None:
        raise InputError(f"{location}: the file is empty; it should have a header and a row for each case")
    check_header(location, rows[delimiter], header)
    check_column_count(location, header.column_count)
    header_end_line, fields = records[delimiter][header.row_index]
    return _Dialect(delimiter, fields[: header.column_count], len(fields), header_end_line)


def _parse_sample(sample: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Return the last line number and the cells of each of the first records."""
    # Not strict: a title may contain any quotes, and the sample may end inside a record.
    reader = csv.reader(io.StringIO(sample, newline=None), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in islice(reader, HEADER_SEARCH_ROWS)]


def _detect_utf8_dialect(file: InputFile, id_names: Collection[str]) -> tuple[_Dialect, int]:
    """Return the dialect and the byte offset of the first data row, without decoding the entire file."""
    sample = file.head[: file.head.find(b"\n", _SAMPLE_SIZE) + 1 or None]
    try:
        text = sample.decode(errors="ignore").removeprefix(_BYTE_ORDER_MARK)
        dialect = _detect_dialect(str(file.path), text, id_names)
        header_bytes = b"".join(islice(io.BytesIO(sample), dialect.header_end_line))
        header_text = header_bytes.decode()
    except InputError, UnicodeDecodeError:
        raise MalformedCsvError from None
    # NUL indicates UTF-16, and a bare carriage return would make the line count disagree with the offset.
    if re.search(r"\0|\r(?!\n)", header_text):
        raise MalformedCsvError
    return dialect, len(header_bytes)


def _parse_with_polars(file: InputFile, dialect: _Dialect, body_offset: int) -> Iterator[_Batch]:
    for columns in iter_column_batches(file, body_offset, dialect.delimiter, dialect.field_count, len(dialect.headers)):
        yield {index: column.alias(dialect.headers[index]) for index, column in enumerate(columns)}


def _parse_with_csv_module(location: str, text: str, dialect: _Dialect) -> Iterator[_Batch]:
    rows = (cells for _, cells in _iter_rows(location, text, dialect))
    for batch in batched(rows, _BATCH_ROWS, strict=False):
        columns = zip(*batch, strict=True)
        yield {index: pl.Series(dialect.headers[index], cells, pl.String) for index, cells in enumerate(columns)}


def _iter_rows(location: str, text: str, dialect: _Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of every row after the header, including blank rows."""
    text = _remove_spaces_after_quotes(text, dialect.delimiter)
    lines = islice(io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"), dialect.header_end_line, None)
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    line_number = dialect.header_end_line + 1
    try:
        for cells in reader:
            if len(cells) != len(dialect.headers):
                cells = _fit_row_to_header(f"{location}:{line_number}", cells, dialect)
            yield line_number, cells
            line_number = dialect.header_end_line + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{location}:{line_number}: the row is cut off or a quote is not closed; inside quotes, write a quote twice"
        ) from None


def _remove_spaces_after_quotes(text: str, delimiter: str) -> str:
    """Remove spaces between a closing quote and the end of its field, which the strict `csv` reader rejects."""
    field_end = rf"[{re.escape(delimiter)}\r\n]|\Z"
    if not re.search(rf'" +({field_end})', text):
        return text
    return re.sub(rf'("(?<!"")(?:"")*) +(?={field_end})', r"\1", text)


def _fit_row_to_header(location: str, cells: list[str], dialect: _Dialect) -> list[str]:
    """Return a row of the header's width. Only a blank row may be shorter, and only empty fields may be surplus."""
    column_count = len(dialect.headers)
    if len(cells) == dialect.field_count and get_nonempty_cells(cells[column_count:]):
        raise InputError(
            f"{location}: {len(cells)} values, so column {len(cells)} has a value but no header; "
            "put quotes around a value that holds the separator, or name the column if it is one"
        )
    is_too_long = len(cells) > column_count
    if get_nonempty_cells(cells[column_count:] if is_too_long else cells):
        raise InputError(
            f"{location}: {len(cells)} values where the header has {column_count}; complete the row if it "
            "is cut off, and put quotes around a value that holds the separator"
        )
    return cells[:column_count] if is_too_long else [""] * column_count


def _locate_row(path: Path, dialect: _Dialect, row: int) -> str:
    """Return `path:line` by parsing the file again, or the row number for a pipe, which cannot be read twice."""
    text = InputFile(path).text if path.is_file() else ""
    for line_number, _ in islice(_iter_rows(str(path), text, dialect), row, None):
        return f"{path}:{line_number}"
    return f"{path}, row {row + 1}"
