"""Flattens JSON objects into string columns.

msgspec splits each object into raw values, and Polars unescapes the strings. Numbers and arrays keep their source text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched, chain
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from evalreport.readers.input_file import BLOCK_BYTES
from evalreport.readers.nonstandard_json import to_standard_json
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.table_builder import check_column_count, concatenate_batches
from evalreport.utils import limits

type _FieldPath = tuple[str, ...]
type _KeyList = tuple[str, ...]

_OBJECT_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY_DECODER = msgspec.json.Decoder(list[msgspec.Raw])
_SAMPLE_BYTES = 1 << 14
_NULL = msgspec.Raw(b"null")
_OBJECT_PLACEHOLDER = "{…}"
# Valid JSON cannot contain this control character unescaped.
_VALUE_SEPARATOR = "\x01"


class InvalidJsonError(Exception):
    """The data is not UTF-8, is not a sequence of JSON objects, or has a duplicate key."""


class _DecodedObjects(NamedTuple):
    key_lists: dict[_KeyList, int]
    """The number of objects that have each list of keys."""
    raw_columns: dict[str, bytes]
    """For each key, its JSON value in every object, joined by `_VALUE_SEPARATOR`."""
    has_duplicate_key: bool


def parse_json_columns(location: str, blocks: Iterable[bytes]) -> list[Column]:
    """Return a column for each leaf field, under its dotted name. A block holds JSON Lines or one array of objects."""
    flattener = _Flattener(location)
    try:
        columns = concatenate_batches(location, flattener.iter_batches(blocks))
    except msgspec.DecodeError, UnicodeDecodeError, pl.exceptions.ComputeError:
        raise InvalidJsonError from None
    return list(flattener.iter_leaf_columns(columns))


class _Flattener:
    """Flattens blocks of objects, and records the keys seen at each path in order to sort the columns afterwards."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._key_lists: dict[_FieldPath, set[_KeyList]] = {}

    def iter_batches(self, blocks: Iterable[bytes]) -> Iterator[dict[_FieldPath, pl.Series]]:
        for block in blocks:
            block = block.removeprefix(b"\xef\xbb\xbf")
            try:
                chunks = [self._decode_objects(lines) for lines in _split_into_json_lines(block)]
            except msgspec.DecodeError:
                chunks = [self._decode_objects(lines) for lines in _split_into_json_lines(to_standard_json(block))]
            for objects in chunks:
                yield dict(self._flatten(objects, ()))

    def iter_leaf_columns(self, columns: dict[_FieldPath, Column], path: _FieldPath = ()) -> Iterator[Column]:
        """Yield the columns under `path` that hold values, in an order that is independent of the record order."""
        if path:
            has_only_objects = path in self._key_lists and columns[path].cells.is_in(["", _OBJECT_PLACEHOLDER]).all()
            if not has_only_objects:
                yield columns[path]
        longest_first = sorted(self._key_lists.get(path, ()), key=lambda keys: (-len(keys), keys))
        for key in dict.fromkeys(chain.from_iterable(longest_first)):
            yield from self.iter_leaf_columns(columns, (*path, key))

    def _flatten(self, objects: _DecodedObjects, path: _FieldPath) -> Iterator[tuple[_FieldPath, pl.Series]]:
        limits.require_at_most(
            len(path) + 1, limits.MAX_NESTING_DEPTH, f"{self._location}: levels of nesting", "flatten it"
        )
        if objects.has_duplicate_key:
            raise InvalidJsonError
        self._key_lists.setdefault(path, set()).update(objects.key_lists)
        for key, raw_column in objects.raw_columns.items():
            field_path = (*path, key)
            values: pl.Series = pl.Series([raw_column]).cast(pl.String).str.split(_VALUE_SEPARATOR)[0]
            if b"{" in raw_column and (is_object := values.str.starts_with("{")).any():
                nested_lines = values.set(~is_object, "{}").str.join("\n").item().encode()
                yield from self._flatten(self._decode_objects(nested_lines), field_path)
                values = values.set(is_object, _OBJECT_PLACEHOLDER)
            yield field_path, _convert_to_text(values, raw_column).alias(".".join(field_path))

    def _decode_objects(self, lines: bytes) -> _DecodedObjects:
        key_lists, raw_columns = _decode_uniform_objects(lines) or self._decode_mixed_objects(lines)
        # msgspec silently keeps the last of two equal keys. The discarded member leaves a colon unaccounted for.
        key_colons = sum((len(keys) + "".join(keys).count(":")) * count for keys, count in key_lists.items())
        value_colons = sum(map(count_colons, raw_columns.values()))
        return _DecodedObjects(key_lists, raw_columns, count_colons(lines) > key_colons + value_colons)

    def _decode_mixed_objects(self, lines: bytes) -> tuple[dict[_KeyList, int], dict[str, bytes]]:
        records = _OBJECT_DECODER.decode_lines(lines)
        key_lists = Counter(map(tuple, records))
        keys = set(chain.from_iterable(key_lists))
        check_column_count(self._location, len(keys))
        return key_lists, {key: _join_values([record.get(key, _NULL) for record in records]) for key in keys}


def _decode_uniform_objects(lines: bytes) -> tuple[dict[_KeyList, int], dict[str, bytes]] | None:
    """Decode as structs, which is twice as fast as dictionaries. Return `None` for small input or varying keys."""
    if len(lines) <= 2 * _SAMPLE_BYTES:
        return None
    with suppress(msgspec.DecodeError, ValueError):
        sample = lines[: lines.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
        [keys] = set(map(tuple, _OBJECT_DECODER.decode_lines(sample)))
        attributes = {key: f"field{index}" for index, key in enumerate(keys)}
        fields = [(attribute, msgspec.Raw, msgspec.field(name=key)) for key, attribute in attributes.items()]
        record_type = msgspec.defstruct("Record", fields, gc=False, forbid_unknown_fields=True)
        records = msgspec.json.Decoder(record_type).decode_lines(lines)
        raw_columns = {key: _join_values(map(attrgetter(attributes[key]), records)) for key in keys}
        return {keys: len(records)}, raw_columns
    return None


def _split_into_json_lines(data: bytes) -> Iterable[bytes]:
    """Return an array's items as JSON Lines, in chunks of about `BLOCK_BYTES`. Other data is returned unchanged."""
    if not re.match(rb"\s*\[", data):
        return [data]
    items = _ARRAY_DECODER.decode(data)
    items_per_chunk = len(items) * BLOCK_BYTES // len(data) + 1
    return (b"\n".join(chunk) for chunk in batched(items, items_per_chunk, strict=False))


def _join_values(values: Iterable[msgspec.Raw]) -> bytes:
    """Join raw values for Polars to split, which avoids creating a Python string for each cell."""
    return _VALUE_SEPARATOR.encode().join(values)


def count_colons(data: bytes) -> int:
    # Several times faster than bytes.count, and it releases the GIL.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(":")))


def _convert_to_text(values: pl.Series, raw_column: bytes) -> pl.Series:
    """Return JSON strings unescaped, null as "", and any other value as written."""
    value = pl.first()
    text = pl.when(value == "null").then(pl.lit("")).otherwise(value)
    if b'"' in raw_column and values.str.starts_with('"').any():
        is_string = value.str.starts_with('"')
        if b"\\" in raw_column:
            unquoted = pl.when(is_string).then(value).str.json_decode(pl.String)
        else:
            unquoted = value.str.strip_chars('"')
        text = pl.when(is_string).then(unquoted).otherwise(text)
    return values.to_frame().select(text).to_series()
