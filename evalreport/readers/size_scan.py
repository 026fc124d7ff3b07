"""Enforces the size limits on a text file in constant memory, before any parser loads it.

A first pass counts bytes without regard to quoting, which gives upper bounds. Only a file that exceeds one of those is
scanned again, exactly.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from evalreport.readers.json_size_scan import JsonSizeScanner
from evalreport.utils import limits

type BlockSource = Callable[[], Iterator[bytes]]
"""Returns the file's decompressed content from its start, in blocks."""

_BINARY_MAGIC_NUMBERS = (b"PAR1", b"PK\x03\x04")
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON_START_PATTERN = re.compile(rb'\s*+(?:(?P<array>\[)\s*+[\[{"\d-]|\{\s*+["}])')
_JSON_LINES_START_PATTERN = re.compile(rb"\s*+\{[^\n]*\}[ \t\r]*\n\s*+\{")
_DELIMITERS = b",;\t|"
_BYTES_BEFORE_QUOTE = list(_DELIMITERS + b' "\r\n')
# The header and the title lines above it are not rows.
_MAX_HEADER_LINES = 40


def check_size_limits(location: str, read_blocks: BlockSource) -> None:
    """Raise `InputError` if the content has too many rows or records, or a row that is too large.

    Unless it raises, it consumes one iterator of `read_blocks` to its end.
    """
    blocks = _iter_utf8_blocks(read_blocks)
    head = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    blocks = chain([head], blocks)
    if head.startswith(_BINARY_MAGIC_NUMBERS):
        for _ in blocks:
            pass
    elif json_start := _JSON_START_PATTERN.match(head):
        is_json_lines = bool(_JSON_LINES_START_PATTERN.match(head))
        if _may_exceed_json_limits(blocks, is_json_lines):
            scanner = JsonSizeScanner(location, is_json_lines, is_array=bool(json_start["array"]))
            for block in _iter_utf8_blocks(read_blocks):
                scanner.scan_block(block)
    elif head.lstrip().startswith(b"<"):
        _check_row_count(location, (block.count(b"<testcase") for block in blocks))
    else:
        terminator = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
        if _may_exceed_row_limit(location, blocks, terminator):
            _check_row_count(location, _count_unquoted_terminators(_iter_utf8_blocks(read_blocks), terminator))


def _iter_utf8_blocks(read_blocks: BlockSource) -> Iterator[bytes]:
    blocks = read_blocks()
    head = next(blocks, b"")
    if head.startswith(_UTF16_BOMS):
        return (text.encode() for text in codecs.iterdecode(chain([head], blocks), "utf-16", "ignore"))
    return chain([head], blocks)


def _match_byte(block: bytes | bytearray, byte: bytes) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = np.frombuffer(block, np.uint8) == ord(byte)
    return mask


def _count_byte(block: bytes, byte: bytes) -> int:
    # Several times faster than bytes.count, and it releases the GIL.
    return int(np.count_nonzero(_match_byte(block, byte)))


def _may_exceed_json_limits(blocks: Iterable[bytes], is_json_lines: bool) -> bool:
    separator_count = 0
    for block in blocks:
        line_count = _count_byte(block, b"\n") if is_json_lines else 0
        if line_count:
            separator_count += line_count
            continue
        comma_count = _count_byte(block, b",")
        separator_count += comma_count
        if comma_count > limits.MAX_COLUMNS and b"{" not in block:
            return True
        if separator_count >= limits.MAX_ROWS:
            return True
    return separator_count >= limits.MAX_ROWS


def _may_exceed_row_limit(location: str, blocks: Iterable[bytes], terminator: bytes) -> bool:
    """Return whether there are more lines than `MAX_ROWS`. Raise `InputError` at a line that is too large."""
    line_count = 0
    partial_line = bytearray()
    for block in blocks:
        # A block is no longer than the limits on a line, so only a line that spans blocks can exceed them.
        first_end = block.find(terminator)
        partial_line += block if first_end < 0 else block[:first_end]
        _check_line_size(f"{location}:{line_count + 1}", partial_line, is_complete=first_end >= 0)
        if first_end >= 0:
            partial_line = bytearray(block[block.rfind(terminator) + 1 :])
            line_count += _count_byte(block, terminator)
        if line_count > limits.MAX_ROWS:
            return True
    _check_line_size(f"{location}:{line_count + 1}", partial_line, is_complete=True)
    return False


def _check_line_size(location: str, line: bytearray, is_complete: bool) -> None:
    is_too_long = len(line) > limits.MAX_CSV_LINE_BYTES
    if len(line) > limits.MAX_ROW_VALUES and (is_complete or is_too_long):
        is_unquoted = ~np.logical_xor.accumulate(_match_byte(line, b'"'))
        counts = (np.count_nonzero(_match_byte(line, bytes([delimiter])) & is_unquoted) for delimiter in _DELIMITERS)
        limits.require_at_most(
            int(max(counts)) + 1, limits.MAX_ROW_VALUES, f"{location}: values in one row", "check its line breaks"
        )
    limits.require_at_most(
        len(line), limits.MAX_CSV_LINE_BYTES, f"{location}: bytes in one line", "keep only the ids and scores"
    )


def _count_unquoted_terminators(blocks: Iterable[bytes], terminator: bytes) -> Iterator[int]:
    """Yield a negative allowance for the header, then the number of CSV records that end in each block."""
    yield -_MAX_HEADER_LINES
    starts_in_quotes = False
    for block in filter(None, blocks):
        is_terminator = _match_byte(block, terminator)
        if starts_in_quotes or b'"' in block:
            is_quoted = np.logical_xor.accumulate(_match_byte(block, b'"')) ^ starts_in_quotes
            # After a stray quote, as in `5" nail`, quotes no longer pair up, so the block's lines all count.
            opening_offsets = np.flatnonzero(is_quoted[1:] & ~is_quoted[:-1])
            has_stray_quote = not np.isin(np.frombuffer(block, np.uint8)[opening_offsets], _BYTES_BEFORE_QUOTE).all()
            starts_in_quotes = bool(is_quoted[-1]) and not has_stray_quote
            if not has_stray_quote:
                is_terminator &= ~is_quoted
        yield int(np.count_nonzero(is_terminator))


def _check_row_count(location: str, counts: Iterable[int]) -> None:
    row_count = 0
    for count in counts:
        row_count += count
        limits.require_at_most(row_count, limits.MAX_ROWS, f"{location}: rows", "split the study")
