"""Converts table rows to records for export: unrounded numbers under the JSON keys."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Self, get_args, get_origin

from msgspec import Struct
from msgspec.structs import asdict, fields

from evalreport.render.table import Cell

type Record = dict[str, object]


class IntervalText(str):
    """A formatted estimate and interval that retains its unrounded numbers for export."""

    numbers: Record
    cell: Cell
    """The table cell, which sets the interval under the estimate to keep the column narrow."""

    def __new__(cls, value: str, interval: str = "", numbers: Sequence[float | None] = (None, None, None)) -> Self:
        cell = Cell(value, interval, detail_is_interval=True)
        instance = super().__new__(cls, cell.full_text)
        instance.cell = cell
        instance.numbers = dict(zip(("estimate", "low", "high"), numbers, strict=True))
        return instance


def convert_to_record(row: Struct, **extra_fields: object) -> Record:
    """Return the scalar fields of `row`. Its slice becomes `by` (the columns) and `slice` (their values)."""
    record: Record = {}
    for key, value in asdict(row).items():
        if key == "slice" and value:
            record["by"] = ", ".join(value)
            record["slice"] = ", ".join(value.values())
        elif isinstance(value, str | Real) or (value is None and key not in _find_compound_fields(type(row))):
            record[key] = value
    return record | extra_fields


@cache
def _find_compound_fields(struct_type: type[Struct]) -> set[str]:
    """Return the optional fields that hold a struct or a tuple. They are never exported, even when null."""
    names = set()
    for field in fields(struct_type):
        for argument in get_args(field.type):
            member_type = get_origin(argument) or argument
            if isinstance(member_type, type) and issubclass(member_type, Struct | tuple):
                names.add(field.name)
    return names


def convert_cells_to_record(headers: Sequence[str], cells: Sequence[object]) -> Record:
    """Return `cells` keyed by `headers`, with each `IntervalText` expanded to estimate, low and high.

    With several intervals in a row, those keys are prefixed with the header. A duplicate key gains an underscore.
    """
    has_several_intervals = sum(isinstance(cell, IntervalText) for cell in cells) > 1
    record: Record = {}
    for header, cell in zip(headers, cells, strict=True):
        if isinstance(cell, IntervalText):
            prefix = f"{header} " if has_several_intervals else ""
            values = {prefix + key: value for key, value in cell.numbers.items()}
        else:
            values = {header: _convert_to_builtin(cell)}
        for key, value in values.items():
            while key in record:
                key += "_"
            record[key] = value
    return record


def _convert_to_builtin(cell: object) -> object:
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, Integral):
        return int(cell)
    if isinstance(cell, Real):
        return float(cell)
    return str(cell)
