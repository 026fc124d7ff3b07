"""Reads JSON Lines and JSON arrays of records, and locates the error in an invalid file."""

import json
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from evalreport.readers.input_file import InputFile
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.json_fields import InvalidJsonError, parse_json_columns
from evalreport.readers.tables.table_builder import build_table
from evalreport.utils import limits
from evalreport.utils.errors import InputError, quote_value

# The second alternative allows up to three stray lines before the records, so that the error can name the line.
_JSON_START = re.compile(rb'\s*(?:\[\s*[{\]]|\{\s*["}])|([^\n"]*\n){1,3}(\[\s*)?\{\s*"')
_SINGLE_LINE_OBJECT = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*(\n|\Z)")
_NON_WHITESPACE = re.compile(r"\S")


def is_json(head: bytes) -> bool:
    """Return whether a file that starts with `head` appears to hold JSON records."""
    return bool(_JSON_START.match(_strip_encoding_bytes(head)))


def read_json_rows(file: InputFile) -> InputTable:
    path = file.path
    location = str(path)
    is_json_lines = bool(_SINGLE_LINE_OBJECT.match(_strip_encoding_bytes(file.head)))
    try:
        try:
            columns = parse_json_columns(location, file.iter_blocks() if is_json_lines else [file.data])
        except InvalidJsonError:
            # The file may have another encoding, or records that span blocks.
            columns = parse_json_columns(location, [file.text.encode()])
    except InvalidJsonError:
        raise _make_json_error(location, file.text, is_json_lines) from None
    except RecursionError:
        raise InputError(f"{location}: nested past the limit of {limits.MAX_NESTING_DEPTH}; flatten it") from None
    return build_table(location, columns, lambda row: _locate_row(path, is_json_lines, row))


def _strip_encoding_bytes(head: bytes) -> bytes:
    """Remove a byte-order mark and UTF-16's NUL bytes, so that ASCII patterns match in any supported encoding."""
    head = head.lstrip(b"\xef\xbb\xbf\xff\xfe")
    return head.replace(b"\0", b"") if b"\0" in head[:4] else head


def _make_json_error(location: str, text: str, is_json_lines: bool) -> InputError:
    """Describe the first invalid record. The standard `json` module is slow, but reports offsets and duplicate keys."""
    duplicate_keys: list[str] = []

    def build_record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            duplicate_keys.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return record

    def locate_offset(offset: int) -> str:
        return f"{location}:{text.count('\n', 0, offset) + 1}"

    decoder = json.JSONDecoder(object_pairs_hook=build_record, parse_int=str)
    error_location = location
    value_end = 0
    while match := _NON_WHITESPACE.search(text, value_end):
        value_start = match.start()
        try:
            value, value_end = decoder.raw_decode(text, value_start)
        except json.JSONDecodeError as error:
            # For a truncated line, the decoder reports the start of the next line.
            error_location = locate_offset(value_start if is_json_lines else len(text[: error.pos + 1].rstrip()))
            break
        except RecursionError:
            break
        records = value if isinstance(value, list) else [value]
        if duplicate_keys or not all(isinstance(record, dict) for record in records):
            error_location = location if isinstance(value, list) else locate_offset(value_start)
            if duplicate_keys:
                return InputError(f"{error_location}: a record has {quote_value(duplicate_keys[0])} twice; keep one")
            return InputError(f'{error_location}: a record is not an object; write each as {{"id": …, "score": …}}')
    return InputError(f"{error_location}: not valid JSON, or cut off; each record should be one whole object")


def _locate_row(path: Path, is_json_lines: bool, row: int) -> str:
    """Return `path:line` by reading the file again, or the record number for an array or a pipe."""
    text = InputFile(path).text if is_json_lines and path.is_file() else ""
    line_numbers = (line_number for line_number, line in enumerate(text.split("\n"), 1) if line.strip())
    for line_number in islice(line_numbers, row, None):
        return f"{path}:{line_number}"
    return f"{path}, record {row + 1}"
