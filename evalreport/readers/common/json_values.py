"""Typed decoding of the JSON that tools write, and conversions of JSON values.

A `location` parameter is the prefix of an error message, such as "run.jsonl:3".
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
lazy import json

import msgspec

from evalreport.readers.input_file import InputFile
from evalreport.readers.nonstandard_json import to_standard_json
from evalreport.utils.errors import InputError, quote_value

type JsonObject = dict[str, Any]

USE_ORIGINAL_FILE_HINT = "use the file as the tool wrote it, or export it again"

_DECIMAL_NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*")
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}


def decode_json[T](data: str | bytes, target_type: type[T], location: str) -> T:
    """Return `data` decoded as `target_type`. Fields that the type does not declare are skipped, not built."""
    try:
        try:
            return msgspec.json.decode(data, type=target_type)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python and JavaScript write NaN, Infinity and lone surrogates, which are not valid JSON.
            data = to_standard_json(data.encode() if isinstance(data, str) else data)
            return msgspec.json.decode(data, type=target_type)
    except msgspec.ValidationError as error:
        raise _make_validation_error(location, error) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        description, _, byte_offset = str(error).partition(" (byte ")
        if byte_offset and isinstance(data, bytes) and b"\n" in data:
            line_number = data.count(b"\n", 0, int(byte_offset.rstrip(")"))) + 1
            description += f", line {line_number}"
        raise InputError(f"{location}: damaged or cut-off JSON ({description}); {USE_ORIGINAL_FILE_HINT}") from None


def reject_duplicate_keys(input_file: InputFile) -> None:
    """Raise InputError if an object in a JSON document has a key twice, since decoding keeps only the last value."""

    def check_object(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            key, count = Counter(key for key, _ in pairs).most_common(1)[0]
            raise InputError(
                f"{input_file.path}: the key {quote_value(key)} appears {count:,} times in one object; keep one, "
                'or write the repeats of a case as a list, as in {"q1": [{"score": 1}, {"score": 0}]}'
            )

    json.loads(input_file.text, object_pairs_hook=check_object, parse_int=str, parse_float=str)


def convert_json[T](value: object, target_type: type[T], location: str) -> T:
    """Return an already decoded `value` as `target_type`."""
    try:
        return msgspec.convert(value, target_type)
    except msgspec.ValidationError as error:
        raise _make_validation_error(location, error) from None


def iter_json_rows[T](input_file: InputFile, row_type: type[T]) -> Iterator[tuple[str, T]]:
    """Yield (location, row) for each row of a JSON Lines file or a JSON array."""
    if re.match(r"\s*\[", input_file.text):
        raw_rows = decode_json(input_file.text, list[msgspec.Raw], str(input_file.path))
        for row_number, raw_row in enumerate(raw_rows, 1):
            location = f"{input_file.path}, row {row_number}"
            yield location, decode_json(bytes(raw_row), row_type, location)
        return
    # splitlines() would also split at U+2028 and similar characters, which JSON strings may contain unescaped.
    for line_number, line in enumerate(input_file.text.split("\n"), 1):
        if line.strip():
            location = f"{input_file.path}:{line_number}"
            yield location, decode_json(line, row_type, location)


def to_number(value: object) -> float | None:
    """Return a number, a boolean or the text of either as a finite float, and anything else as None."""
    if isinstance(value, str):
        if not _DECIMAL_NUMBER.fullmatch(value):
            return _BOOLEAN_VALUES.get(value.lower())
    elif not isinstance(value, int | float):
        return None
    try:
        number = float(value)
    except OverflowError, ValueError:
        return None
    return number if math.isfinite(number) else None


def to_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON with sorted keys."""
    if isinstance(value, str):
        return value
    return msgspec.json.encode(value, order="sorted").decode()


def parse_json_cell(cell: Any) -> Any:
    """Return the list or object that a table cell contains as JSON text, or else the cell unchanged."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError:
        return cell


def compute_short_hash(value: Any) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `to_text(value)`."""
    return hashlib.sha256(to_text(value).encode()).hexdigest()[:16]


def _make_validation_error(location: str, error: msgspec.ValidationError) -> InputError:
    return InputError(f"{location}: unexpected content ({error}); {USE_ORIGINAL_FILE_HINT}")
