"""Reads runs given as Python objects: data frames, `{id: score}` mappings, records and sequences of scores."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from evalreport.readers.records import ID_COLUMN, REPEAT_COLUMN
from evalreport.readers.tables.input_table import InputTable, make_padded_range
from evalreport.readers.tables.python_values import flatten_records, to_series
from evalreport.readers.tables.table_builder import build_table_from_series
from evalreport.utils.errors import InputError
from evalreport.utils.names import is_id_column
lazy from evalreport.readers.tables.dataframes import read_dataframe

_SCORE_COLUMN = "score"


def is_paired_by_position(run: Any) -> bool:
    """Return whether `run` is a sequence of scores, which has no ids."""
    if isinstance(run, str | bytes) or hasattr(run, "items") or _is_dataframe(run):
        return False
    return hasattr(run, "__len__") and not isinstance(next(iter(run), None), Mapping)


def read_object(location: str, run: Any, id_names: Collection[str]) -> InputTable:
    if hasattr(type(run), "collect"):  # A Polars LazyFrame.
        run = run.collect()
    if hasattr(type(run), "filled"):  # A NumPy masked array, whose masked elements become None.
        run = run.tolist()
    if not hasattr(run, "__len__"):
        raise InputError(
            f"{location}: cannot read a {type(run).__name__}; pass a path, a data frame, {{id: score}} or a list"
        )
    if not len(run):
        raise InputError(f"{location}: no cases; pass at least one score")
    if _is_dataframe(run):
        return read_dataframe(location, run, id_names)
    if hasattr(run, "items"):
        return _read_mapping(location, run, id_names)
    if is_paired_by_position(run):
        return _read_score_sequence(location, run)
    return _read_records(location, run)


def _read_mapping(location: str, run: Any, id_names: Collection[str]) -> InputTable:
    """Read `{column: values}` if a key names an id column, and otherwise `{id: score}` or a pandas Series."""
    keys = list(run.keys())
    values = list(run.values() if isinstance(run, Mapping) else run)
    if all(map(_is_sequence, values)) and any(is_id_column(str(key), id_names) for key in keys):
        if len(set(map(len, values))) > 1:
            raise InputError(f"{location}: the columns differ in length; give each case a value in each")
        table = build_table_from_series(location, map(_convert_column, keys, values, strict=True))
        return replace(table, has_header=True)
    return _read_scores_by_id(location, keys, values)


def _read_score_sequence(location: str, run: Any) -> InputTable:
    """Read a sequence of scores, with each index as the id."""
    ids = make_padded_range(0, len(run) - 1).alias(ID_COLUMN)
    has_repeats = any(map(_is_sequence, run[:1]))
    if not has_repeats and (scores := np.asarray(run)).dtype.kind in "biuf":
        series = [ids, pl.Series(_SCORE_COLUMN, scores.astype(float))]
        return build_table_from_series(location, series, lambda row: f"{location}[{row}]")
    return _read_scores_by_id(location, ids.to_list(), list(run))


def _read_scores_by_id(location: str, ids: list[Any], values: list[Any]) -> InputTable:
    """Read one value for each id: a score, a mapping of scores, or a sequence of either with one item per repeat."""
    if set(map(type, values)) <= {int, float, bool, str, type(None)}:
        series = [to_series(ID_COLUMN, ids), to_series(_SCORE_COLUMN, values)]
        return build_table_from_series(location, series, lambda row: f"{location}[{ids[row]!r}]")
    records = []
    for case_id, value in zip(ids, values, strict=True):
        if _is_sequence(value):
            for repeat, response in enumerate(value, 1):
                records.append({ID_COLUMN: case_id, REPEAT_COLUMN: repeat, **_to_score_mapping(response)})
        else:
            records.append({ID_COLUMN: case_id, **_to_score_mapping(value)})
    return _read_records(location, records)


def _read_records(location: str, records: Sequence[Any]) -> InputTable:
    if not records or not all(issubclass(record_type, Mapping) for record_type in set(map(type, records))):
        raise InputError(f"{location}: expected a record for each case, such as {{'id': 'a', 'score': 1}}")
    return build_table_from_series(location, flatten_records(location, records))


def _convert_column(name: object, values: Any) -> pl.Series:
    # Not for float32, whose 0.1 would become 0.10000000149.
    if isinstance(values, np.ndarray) and values.dtype in (np.float64, np.int64, np.bool_):
        return to_series(str(name), values.tolist())
    return to_series(str(name), list(values))


def _to_score_mapping(response: object) -> Mapping[Any, Any]:
    return response if isinstance(response, Mapping) else {_SCORE_COLUMN: response}


def _is_dataframe(value: object) -> bool:
    return hasattr(type(value), "columns")


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)
