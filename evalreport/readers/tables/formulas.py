"""Detects xlsx formulas that no spreadsheet program has calculated."""

import posixpath
import re
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

# Captures the column letters, the row number and the cached value of a cell that has a formula.
_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f\b(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?')
_PLACEHOLDER_VALUES = (b"", b"0")


def find_uncalculated_cell(archive: ZipFile, sheet_name: str, first_row: int) -> str | None:
    """Return the first formula cell, such as "B2", of a column whose formulas from `first_row` on are uncalculated.

    Libraries cannot calculate formulas. XlsxWriter caches 0 and openpyxl caches nothing, and both set
    `fullCalcOnLoad` so that Excel calculates them.
    """
    if "xl/workbook.xml" not in archive.namelist():
        return None
    workbook = fromstring(archive.read("xl/workbook.xml"))
    if all(settings.get("fullCalcOnLoad") not in ("1", "true") for settings in workbook.findall("{*}calcPr")):
        return None
    sheet_xml = _read_sheet_xml(archive, workbook, sheet_name)
    if b"</f>" not in sheet_xml:
        return None

    first_cells: dict[bytes, bytes] = {}
    calculated_columns = set()
    for column, row, value in _FORMULA_CELL.findall(sheet_xml):
        if int(row) >= first_row:
            first_cells.setdefault(column, column + row)
            if value not in _PLACEHOLDER_VALUES:
                calculated_columns.add(column)
    return next((cell.decode() for column, cell in first_cells.items() if column not in calculated_columns), None)


def _read_sheet_xml(archive: ZipFile, workbook: Element, sheet_name: str) -> bytes:
    relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    sheet = next(sheet for sheet in workbook.findall(".//{*}sheet") if sheet.get("name") == sheet_name)
    target = next(targets[value] for attribute, value in sheet.items() if attribute.endswith("}id"))
    return archive.read(posixpath.join("/xl", target).lstrip("/"))
