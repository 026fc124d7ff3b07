"""Converts Python values to Polars series, flattening nested mappings into dotted column names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import polars as pl

from evalreport.readers.tables.table_builder import check_column_count
from evalreport.utils import limits
from evalreport.utils.names import to_cell_text

_LIST_TYPES = (list, tuple, np.ndarray)


def to_series(name: str, values: Sequence[object]) -> pl.Series:
    """Return a numeric series if `values` are all integers or all floats, and otherwise a string series."""
    value_types = set(map(type, values)) - {NoneType}
    if value_types in ({int}, {float}):
        with suppress(OverflowError, TypeError):
            return pl.Series(name, values, pl.Int64 if int in value_types else pl.Float64)
    if value_types == {bool}:
        return pl.Series(name, values, pl.Boolean).cast(pl.String)
    has_lists = not value_types.isdisjoint(_LIST_TYPES)
    convert_to_text = _convert_list_to_text if has_lists else to_cell_text
    return _to_string_series(name, values if value_types <= {str} else list(map(convert_to_text, values)))


def flatten_records(
    location: str, records: Sequence[Mapping[Any, Any]], prefix: str = "", depth: int = 1
) -> Iterator[pl.Series]:
    """Yield a series for every leaf field that any record has."""
    keys = dict.fromkeys(chain.from_iterable(records))
    check_column_count(location, len(keys))
    for key in keys:
        yield from flatten_values(location, f"{prefix}{key}", [record.get(key) for record in records], depth)


def flatten_values(location: str, name: str, values: Sequence[Any], depth: int = 1) -> Iterator[pl.Series]:
    """Yield a series for `values` unless all are mappings, and one for every leaf field of those that are."""
    limits.require_at_most(depth, limits.MAX_NESTING_DEPTH, f"{location}: levels of nesting", "flatten it")
    value_types = set(map(type, values)) - {NoneType}
    mapping_types = {value_type for value_type in value_types if issubclass(value_type, Mapping)}
    if not mapping_types or value_types - mapping_types:
        yield to_series(name, values)
    if mapping_types:
        records: list[Any] = [value if type(value) in mapping_types else {} for value in values]
        yield from flatten_records(location, records, f"{name}.", depth + 1)


def _convert_list_to_text(value: object) -> str:
    """Return a list of dictionaries as JSON, as a file would hold it, and any other value as `to_cell_text` does."""
    if (
        isinstance(value, _LIST_TYPES)
        and getattr(value, "ndim", True)
        and all(isinstance(item, dict) for item in value)
    ):
        with suppress(TypeError, UnicodeEncodeError):
            return msgspec.json.encode(list(value), enc_hook=_convert_to_builtin).decode()
    return to_cell_text(value)


def _convert_to_builtin(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _to_string_series(name: str, texts: Sequence[Any]) -> pl.Series:
    try:
        return pl.Series(name, texts, pl.String)
    except UnicodeEncodeError:
        # A truncated model output may end in a lone surrogate.
        return pl.Series(name, [text and text.encode(errors="replace").decode() for text in texts], pl.String)
