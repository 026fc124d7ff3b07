"""Reads Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from evalreport.readers.input_file import InputFile
from evalreport.readers.tables.formulas import find_uncalculated_cell
from evalreport.readers.tables.header import HEADER_SEARCH_ROWS, HeaderRow, check_header, find_header
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.python_values import to_series
from evalreport.readers.tables.shards import concatenate_shards, make_shard_column
from evalreport.readers.tables.table_builder import build_table_from_series
from evalreport.utils import limits
from evalreport.utils.errors import InputError, format_list, format_option
from evalreport.utils.names import normalize_column_name, to_cell_text

SHEET_COLUMN = "sheet"
_CORRUPT_WORKBOOK_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    KeyError,
    SyntaxError,
)
# Captures the column letters and row number of the last cell in a sheet's used range.
_USED_RANGE_END = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')


def read_spreadsheet(file: InputFile, id_names: Collection[str], requested_columns: Collection[str] = ()) -> InputTable:
    """Read the one visible sheet that holds a table or, if the column `sheet` is requested, all such sheets."""
    path = file.path
    with _translate_workbook_errors(path):
        archive = zipfile.ZipFile(io.BytesIO(file.data))
        _check_size(archive, path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        sheets = {
            sheet.name: _read_rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=True))
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    samples = {
        name: [list(map(to_cell_text, row)) for row in rows[:HEADER_SEARCH_ROWS]] for name, rows in sheets.items()
    }
    headers = _find_table_sheets(path, samples, id_names)

    def read_sheet(name: str, location: str) -> InputTable:
        header = headers[name]
        check_header(location, samples[name], header)
        first_row_number = header.row_index + 2
        with _translate_workbook_errors(path):
            uncalculated_cell = find_uncalculated_cell(archive, name, first_row_number)
        if uncalculated_cell:
            raise InputError(
                f"{location}, cell {uncalculated_cell}: the formula has never been calculated; open the workbook in "
                "Excel and save it, or write values in place of the formulas"
            )
        data_rows = sheets[name][header.row_index + 1 :]
        if not data_rows:
            raise InputError(f"{location}: a header but no rows; check that the run finished")
        series = map(to_series, samples[name][header.row_index], zip(*data_rows, strict=True), strict=True)
        table = build_table_from_series(location, series, lambda row: f"{location}, row {first_row_number + row}")
        table.is_spreadsheet = True
        return table

    is_sheet_requested = SHEET_COLUMN in map(normalize_column_name, requested_columns)
    if len(headers) == 1:
        tables = [read_sheet(next(iter(headers)), str(path))]
        if not is_sheet_requested or tables[0].find_column(SHEET_COLUMN):
            return tables[0]
    elif is_sheet_requested:
        tables = [read_sheet(name, f"{path}, sheet {name}") for name in headers]
    else:
        raise InputError(
            f"{path}: several sheets hold a table ({format_list(headers)}); if each is a run, give "
            f"{format_option('system', SHEET_COLUMN)}, or else save each as a file of its own"
        )
    table = concatenate_shards(str(path), tables)
    if table.find_column(SHEET_COLUMN):
        raise InputError(f"{path}: a column is named {SHEET_COLUMN}, which also means the sheet's name; rename it")
    table.columns[SHEET_COLUMN] = make_shard_column(table, SHEET_COLUMN, list(headers))
    return table


def _find_table_sheets(
    path: Path, samples: dict[str, list[list[str]]], id_names: Collection[str]
) -> dict[str, HeaderRow]:
    """Return the header of each sheet with an id column or, if none has one, of each non-empty sheet."""
    headers = {name: header for name, sample in samples.items() if (header := find_header(sample, id_names))}
    if not headers:
        raise InputError(f"{path}: the workbook is empty; it should have a header and a row for each case")
    return {name: header for name, header in headers.items() if header.has_id} or headers


@contextmanager
def _translate_workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _CORRUPT_WORKBOOK_ERRORS as error:
        raise InputError(f"{path}: not a readable workbook or log ({error}); save it as xlsx or CSV") from None


def _read_rows(sheet: CalamineSheet) -> list[list[Any]]:
    """Return the sheet's rows, with a vertically merged cell's value copied to each non-blank row that it spans."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Enforce the size limits. Calamine allocates the entire used range, so one distant cell can exhaust memory."""
    size = sum(member.file_size for member in archive.infolist())
    limits.require_at_most(size, limits.MAX_UNCOMPRESSED_BYTES, f"{path}: unpacked bytes", "save it as CSV")
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and (match := _USED_RANGE_END.search(archive.open(name).read(4096))):
            cell_count = _parse_column_letters(match[1]) * int(match[2])
            limits.require_at_most(cell_count, limits.MAX_SHEET_CELLS, f"{path}: cells", "save the table as CSV")


def _parse_column_letters(letters: bytes) -> int:
    """Return the column number, where A is 1 and AA is 27."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number
