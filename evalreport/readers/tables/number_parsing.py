"""Parses formatted numbers: percentages, currency, units, decimal commas and thousands separators.

In this module, `cells` are the cells of `column` in `rows`, and `values` has one element for every row of the column:
a finite number if already parsed, NaN if missing, and infinity if not yet parsed.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.utils.errors import InputError, format_option, quote_value

_FORMATTED_NUMBER = r"[-+−$€£ ]*[.,]?[0-9][0-9.,'’ \x{a0}\x{202f}]*(?:[eE][-+]?[0-9]+)?"
# An explicit list, because values such as 7b and 5-shot are names.
_UNIT = r"[nµμum]?s|m?secs?|(?:milli)?seconds?|mins?|minutes?|h|hours?|tok(?:en)?s?(?:/s)?|[kKMG]i?B|bytes?|USD|EUR|GBP"
# In 1,200 or 1.200, the separator could mark either decimals or thousands.
_AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Converts the minus sign to ASCII and digit separators to spaces, and deletes currency and percent signs.
_SYMBOL_TRANSLATION = str.maketrans("−\u00a0\u202f'’", "-    ", "$€£%")
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{separator} ]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, separator in _THOUSANDS_SEPARATORS.items()
}


def strip_units(
    table: InputTable, column: Column, rows: NDArray[np.intp], cells: pl.Series, values: NDArray[np.float64]
) -> tuple[pl.Series, str]:
    """Return `cells` without their unit, and the unit, if at least half of the non-missing cells have one."""
    has_unit = _match_cells(cells, f"{_FORMATTED_NUMBER}(?:{_UNIT})")
    if np.count_nonzero(has_unit) * 2 < np.count_nonzero(~np.isnan(values)):
        return cells, ""
    unit_rows = rows[has_unit]
    # Plurals are made singular, but short units such as "ms" keep their "s".
    units = cells.filter(has_unit).str.extract(f"({_UNIT})$").str.replace("(...)s$", "$1")
    unit = units[0]

    def make_error(other_unit: str, row: int) -> InputError:
        return make_mixed_units_error(column, other_unit, table.locate_row(row), unit, table.locate_row(unit_rows[0]))

    if (is_other_unit := (units != unit).to_numpy()).any():
        index = int(is_other_unit.argmax())
        raise make_error(units[index], unit_rows[index])
    if (lacks_unit := np.isfinite(values) & (values != 0)).any():
        raise make_error("", int(lacks_unit.argmax()))
    return cells.str.replace(rf"\s*(?:{_UNIT})$", ""), unit


def make_mixed_units_error(
    column: Column, unit: str, location: str, other_unit: str, other_location: str
) -> InputError:
    def describe_unit(name: str) -> str:
        return f"in {name}" if name else "without a unit"

    return InputError(
        f"{location}: {column.header} is {describe_unit(unit)}, but {describe_unit(other_unit)} at {other_location}; "
        f"write it in one unit throughout, or leave it out with {format_option('metrics')}"
    )


def parse_formatted_numbers(
    table: InputTable, column: Column, rows: NDArray[np.intp], cells: pl.Series, values: NDArray[np.float64]
) -> None:
    """Parse the formatted numbers among `cells` into `values`."""
    is_number = _match_cells(cells, f"{_FORMATTED_NUMBER}[%$€£]?")
    rows, texts = rows[is_number], cells.filter(is_number).to_list()
    stripped_texts = {text: text.translate(_SYMBOL_TRANSLATION).strip() for text in dict.fromkeys(texts)}

    decimal_mark = "."
    if texts_with_comma := [text for text in stripped_texts if "," in text]:
        is_ambiguous = all(re.fullmatch(_AMBIGUOUS_NUMBER, stripped_texts[text]) for text in texts_with_comma)
        if table.delimiter == ";" or _uses_decimal_mark(table, ","):
            decimal_mark = ","
        elif is_ambiguous and not _is_comma_thousands_separator(table, column, values):
            text = texts_with_comma[0]
            raise _make_ambiguous_number_error(table, column, int(rows[texts.index(text)]), text)

    numbers = {
        text: _parse_number(stripped_text, decimal_mark, is_percentage=text.endswith("%"))
        for text, stripped_text in stripped_texts.items()
    }
    exceeds_one = np.isfinite(values) & (np.abs(values) > 1)
    if exceeds_one.any() and any(text.endswith("%") for text in stripped_texts):
        row = int(exceeds_one.argmax())
        raise InputError(
            f"{table.locate_row(row)}: {column.header} is {values[row]:g} among percentages; add the % sign"
        )
    values[rows] = [numbers[text] for text in texts]


def reject_ambiguous_dots(table: InputTable, column: Column, numbers: pl.Series) -> None:
    """Raise `InputError` if the column's dots, as in 1.200, could separate thousands in a table with decimal commas."""
    has_dot = column.cells.str.contains(".", literal=True) & numbers.is_not_null()
    if (
        has_dot.any()
        and _match_cells(column.cells.filter(has_dot), _AMBIGUOUS_NUMBER).all()
        and _uses_decimal_mark(table, ",")
    ):
        row = int(has_dot.to_numpy().argmax())
        raise _make_ambiguous_number_error(table, column, row, column.cells[row])


def _is_comma_thousands_separator(table: InputTable, column: Column, values: NDArray[np.float64]) -> bool:
    """Return whether the column or its table gives evidence that 1,200 means 1200."""
    parsed_values = values[np.isfinite(values)]
    has_decimal_points = (parsed_values != parsed_values.round()).any()
    is_count = re.search("token|count", column.header.lower())
    return bool(has_decimal_points or is_count or (table.delimiter and _uses_decimal_mark(table, ".")))


def _parse_number(text: str, decimal_mark: str, is_percentage: bool) -> float:
    """Return the value of `text`, or infinity if its separators are invalid."""
    if "," not in text and not re.fullmatch(_AMBIGUOUS_NUMBER, text):
        decimal_mark = "."
    if not _NUMBER_BY_DECIMAL_MARK[decimal_mark].fullmatch(text):
        return np.inf
    literal = re.sub(rf"[^-+\deE{decimal_mark}]", "", text).replace(",", ".").lower()
    mantissa, _, exponent_text = literal.partition("e")
    exponent = int(exponent_text[:6] or 0)
    if is_percentage:
        # This gives exactly the float of the decimal literal, which dividing by 100 may not.
        exponent -= 2
    return float(f"{mantissa}e{exponent}")


def _uses_decimal_mark(table: InputTable, mark: str) -> bool:
    """Return whether any cell of `table` has `mark` in a position where it cannot separate thousands."""
    integer_part = rf"[0-9{_THOUSANDS_SEPARATORS[mark]}]+"
    number = rf"(0|[0-9]{{4,}})[{mark}][0-9]+|{integer_part}[{mark}]([0-9]{{1,2}}|[0-9]{{4,}})"
    pattern = rf"[-−$€£]*({number})[ \x{{a0}}]?([%$€£]|{_UNIT})?"
    return any(_match_cells(column.cells, pattern).any() for column in table.columns.values() if not column.is_numeric)


def _match_cells(cells: pl.Series, pattern: str) -> NDArray[np.bool_]:
    return cells.str.contains(f"^(?:{pattern})$").to_numpy()


def _make_ambiguous_number_error(table: InputTable, column: Column, row: int, text: str) -> InputError:
    return InputError(
        f"{table.locate_row(row)}: {column.header} is {quote_value(text)}, which could be a decimal or thousands; "
        "write numbers without a thousands separator and with one decimal mark, or leave it out with "
        f"{format_option('metrics')}"
    )
