"""Finds the header row of a table that may have title rows above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from evalreport.utils.errors import InputError
from evalreport.utils.names import is_id_column

HEADER_SEARCH_ROWS = 40
_MAX_ID_HEADER_LENGTH = 200
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?%?")


class HeaderRow(NamedTuple):
    row_index: int
    column_count: int
    """The number of fields up to the last non-empty one."""
    has_id: bool
    matching_row_count: int
    """The number of rows, from the header down, that have as many fields as the header."""

    @property
    def plausibility(self) -> tuple[int, ...]:
        """A sort key that is greater for the header found with the more plausible delimiter."""
        return self.has_id, self.matching_row_count, self.column_count


def get_nonempty_cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def find_header(rows: Sequence[Sequence[str]], id_names: Collection[str]) -> HeaderRow | None:
    """Return the first row that names an id column, else the first as wide as the table, or `None` if all are blank."""
    widths = [max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    candidates = [index for index, row in enumerate(rows) if len(get_nonempty_cells(row)) > 1]
    if not candidates:
        candidates = [index for index, width in enumerate(widths) if width]
    if not candidates:
        return None

    id_rows = [
        index
        for index in candidates
        if (index == candidates[0] or not _count_numbers(rows[index])) and _has_id_header(rows[index], id_names)
    ]
    table_width = Counter(widths[index] for index in candidates).most_common(1)[0][0]
    full_width_rows = [index for index in candidates if widths[index] >= table_width]
    # A header whose last column is unnamed is narrower than the data, and must not be mistaken for a title.
    previous = full_width_rows[0] - 1
    if (
        previous in candidates
        and _count_numbers(rows[previous + 1])
        and not _count_numbers(rows[previous])
        and widths[previous] + 1 == table_width == len(rows[previous])
    ):
        full_width_rows.insert(0, previous)

    full_width_id_rows = [index for index in id_rows if index in full_width_rows]
    row_index = (full_width_id_rows or id_rows or full_width_rows)[0]
    matching_row_count = 0
    if widths[row_index] > 1:
        matching_row_count = sum(len(row) == len(rows[row_index]) for row in rows[row_index:])
    return HeaderRow(row_index, widths[row_index], bool(id_rows), matching_row_count)


def check_header(location: str, rows: Sequence[Sequence[str]], header: HeaderRow) -> None:
    """Raise `InputError` if the header row, or a row skipped as a title, appears to be data."""
    name_count = len(get_nonempty_cells(rows[header.row_index]))
    if _count_numbers(rows[header.row_index]) == name_count:
        raise InputError(f"{location}: the first row holds numbers; add a header row that names the columns")
    for row_number, row in enumerate(rows[: header.row_index], 1):
        if len(get_nonempty_cells(row)) == name_count and _count_numbers(row):
            raise InputError(
                f"{location}: row {row_number} looks like data but stands above the header in row "
                f"{header.row_index + 1}; move or delete it"
            )


def _has_id_header(row: Sequence[str], id_names: Collection[str]) -> bool:
    return any(len(cell) < _MAX_ID_HEADER_LENGTH and is_id_column(cell, id_names) for cell in row)


def _count_numbers(row: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in get_nonempty_cells(row))
