"""Parses well-formed CSV (RFC 4180, UTF-8) with Polars.

Polars silently misreads three kinds of malformed input: stray quotes, a carriage return without a line feed, and rows
with too few fields. Each has a check here that raises `MalformedCsvError`.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalreport.readers.input_file import InputFile

_QUOTE, _LINE_FEED, _CARRIAGE_RETURN = b'"\n\r'


class MalformedCsvError(Exception):
    """The data is not well-formed CSV in UTF-8."""


def iter_column_batches(
    file: InputFile, offset: int, delimiter: str, field_count: int, column_count: int
) -> Iterator[list[pl.Series]]:
    """Yield the columns of each block of records from byte `offset` on, with a row for every record, even if blank.

    Of the `field_count` fields in a record, those after the first `column_count` must be empty and are dropped.
    """
    # Without a header line, Polars skips leading blank lines and mistakes text such as "x^" for compressed data.
    header = delimiter.join(f"column{index}" for index in range(field_count)).encode() + b"\n"
    for block in file.iter_blocks(offset, header, _count_quotes):
        yield _parse_block(block if block.endswith(b"\n") else block + b"\n", delimiter, column_count)


def _count_quotes(data: bytes) -> int:
    # Several times faster than bytes.count, and it releases the GIL.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _QUOTE))


def _parse_block(data: bytes, delimiter: str, column_count: int) -> list[pl.Series]:
    byte_values = np.frombuffer(data, np.uint8)
    quote_offsets = np.flatnonzero(byte_values == _QUOTE)
    if _has_stray_quote(byte_values, quote_offsets, delimiter):
        raise MalformedCsvError
    if b"\r" in data and _has_bare_carriage_return(byte_values, quote_offsets):
        raise MalformedCsvError

    try:
        frame = pl.read_csv(data, separator=delimiter, infer_schema=False)
    except pl.exceptions.PolarsError:
        raise MalformedCsvError from None

    columns = frame.get_columns()
    if not _is_all_null(columns[column_count:]):
        raise MalformedCsvError
    # Polars pads a short row with nulls, so only a null in the last column can hide one.
    if columns[column_count - 1].has_nulls():
        field_counts = _count_fields_per_record(byte_values, quote_offsets, delimiter)[1:]
        if len(field_counts) != len(frame) or not _is_all_null(frame.filter(field_counts < column_count).get_columns()):
            raise MalformedCsvError
    return columns[:column_count]


def _has_stray_quote(byte_values: NDArray[np.uint8], quote_offsets: NDArray[np.intp], delimiter: str) -> bool:
    """Return whether any quote neither opens a field, closes a field, nor is escaped by doubling."""
    if len(quote_offsets) % 2:
        return True
    is_valid_neighbor = np.zeros(256, bool)
    is_valid_neighbor[[ord(delimiter), _QUOTE, _LINE_FEED, _CARRIAGE_RETURN]] = True
    before_opening = byte_values[quote_offsets[::2] - 1]
    after_closing = byte_values[quote_offsets[1::2] + 1]
    return not (is_valid_neighbor[before_opening].all() and is_valid_neighbor[after_closing].all())


def _has_bare_carriage_return(byte_values: NDArray[np.uint8], quote_offsets: NDArray[np.intp]) -> bool:
    offsets = _find_unquoted(byte_values, quote_offsets, _CARRIAGE_RETURN)
    return bool((byte_values[offsets + 1] != _LINE_FEED).any())


def _count_fields_per_record(
    byte_values: NDArray[np.uint8], quote_offsets: NDArray[np.intp], delimiter: str
) -> NDArray[np.intp]:
    record_ends = _find_unquoted(byte_values, quote_offsets, _LINE_FEED)
    delimiter_offsets = _find_unquoted(byte_values, quote_offsets, ord(delimiter))
    return np.diff(np.searchsorted(delimiter_offsets, record_ends), prepend=0) + 1


def _find_unquoted(byte_values: NDArray[np.uint8], quote_offsets: NDArray[np.intp], byte: int) -> NDArray[np.intp]:
    """Return the offsets of `byte` outside quoted fields, that is, after an even number of quotes."""
    offsets = np.flatnonzero(byte_values == byte)
    return offsets[np.searchsorted(quote_offsets, offsets) % 2 == 0]


def _is_all_null(columns: list[pl.Series]) -> bool:
    return all(column.null_count() == len(column) for column in columns)
