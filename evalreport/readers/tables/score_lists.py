"""Expands a column whose cells are JSON lists of named scores to one column per name."""

from collections.abc import Collection, Iterator
from itertools import chain
from operator import attrgetter
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from evalreport.readers.field_names import SCORE_NAME_FIELDS, SCORE_VALUE_FIELDS, find_name_value_fields
from evalreport.readers.nonstandard_json import to_standard_json
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.json_fields import InvalidJsonError, count_colons, parse_json_columns
from evalreport.readers.tables.named_scores import (
    MIN_DENSITY,
    PivotedScores,
    ScoreNames,
    encode_score_names,
    index_entries,
    pivot_entries,
)
from evalreport.readers.tables.table_builder import concatenate_batches
from evalreport.utils.errors import InputError, quote_value
from evalreport.utils.names import normalize_column_name

_SCORE_WORDS = ("score", "metric", "eval", "stat", "check", "assert", "feedback", "grade", "judg", "criteri", "rubric")
_SAMPLE_SIZE = 50
_BLOCK_BYTES = 1 << 19
_SCALAR_TYPES: dict[type, type] = {str: str, bool: bool, int: float, float: float}
_LIST_DECODER = msgspec.json.Decoder(list[msgspec.Raw])


class _Entries(NamedTuple):
    """The entries of all lists in a column, as a table."""

    columns: dict[str, Column]
    """The fields by normalized name."""
    row_of_entry: NDArray[np.int32]


def expand_score_lists(table: InputTable, requested_columns: Collection[str]) -> InputTable:
    """Return `table` with each list of named scores expanded. The list is dropped unless the study requests it."""
    requested_keys = set(map(normalize_column_name, requested_columns))
    scores: dict[str, Column] = {}
    other_columns = dict(table.columns)
    score_fields: dict[str, str] = {}
    for key, column in table.columns.items():
        pivoted = _expand_column(table, column, {*table.columns, *scores, *other_columns})
        if pivoted is None:
            continue
        if key not in requested_keys:
            del other_columns[key]
        scores |= pivoted.scores
        other_columns |= pivoted.field_columns
        score_fields |= pivoted.field_headers
    if not scores:
        return table
    # Scores go first, so that a duration or a count is not the primary metric.
    columns = scores | other_columns
    return replace(table, columns=columns, named_score_columns=frozenset(scores), score_fields=score_fields)


def _expand_column(table: InputTable, column: Column, used_keys: Collection[str]) -> PivotedScores | None:
    """Return the scores in the lists of `column`, or None if its cells are not lists of named scores."""
    is_named_for_scores = any(word in column.header.lower() for word in _SCORE_WORDS)
    if column.is_numeric or ("." in column.header and not is_named_for_scores):
        return None
    if not _has_name_value_fields(column.cells) or not (entries := _parse_entries(table.location, column.cells)):
        return None
    if not find_name_value_fields(entries.columns):
        return None
    name_cells = [entries.columns[field].text for field in SCORE_NAME_FIELDS if field in entries.columns]
    spellings = name_cells[0]
    for cells in name_cells[1:]:
        spellings = spellings.zip_with(spellings != "", cells)
    if not (score_names := encode_score_names(spellings)):
        return None

    named_count = np.count_nonzero(score_names.codes >= 0)
    list_count = 1 + np.count_nonzero(np.diff(entries.row_of_entry))
    # Retrieved documents also have names and scores, but their names differ between cases.
    names_recur = list_count > 1 and named_count >= MIN_DENSITY * len(score_names.names) * list_count
    if 2 * named_count <= len(score_names.codes) or not (names_recur or is_named_for_scores):
        return None
    entry_grid = index_entries(table.location, score_names, entries.row_of_entry, table.row_count)
    if entry_grid is None:
        _reject_duplicate_spellings(table, entries.row_of_entry, spellings, score_names)
        return None

    value_columns = [_find_value_column(column, entries, name_entries) for name_entries in entry_grid[:-1]]
    field_columns = [field for key, field in entries.columns.items() if key not in SCORE_NAME_FIELDS]
    return pivot_entries(
        table.location, score_names.names, entry_grid, value_columns, field_columns, used_keys, column.header
    )


def _has_name_value_fields(cells: pl.Series) -> bool:
    """Return whether a sample of the lists in `cells` has objects with a name in text and a value."""
    is_list = cells.str.starts_with("[")
    if not is_list.any():
        return False
    rows = (is_list & (cells != "[]")).arg_true()
    fields: set[str] = set()
    for text in cells.gather(rows.gather_every(len(rows) // _SAMPLE_SIZE + 1)):
        for entry in _decode_list(text):
            if isinstance(entry, dict):
                fields.update(
                    key for key, value in entry.items() if isinstance(value, str) or key not in SCORE_NAME_FIELDS
                )
    return find_name_value_fields(fields) is not None


def _decode_list(text: str) -> list[Any]:
    """Return the items of the JSON list `text`, or none if it is not one."""
    try:
        return msgspec.json.decode(to_standard_json(text.encode()), type=list[Any])
    except msgspec.DecodeError, RecursionError:
        return []


def _parse_entries(location: str, cells: pl.Series) -> _Entries | None:
    """Return the entries of the lists in `cells`, or None unless every non-empty cell is a list of objects."""
    try:
        columns, entry_counts = _decode_uniform_entries(location, cells) or _decode_mixed_entries(location, cells)
    except InvalidJsonError:
        return None
    if len(entry_counts) != len(cells) or not columns or sum(entry_counts) != len(columns[0].cells):
        return None
    return _Entries(
        {normalize_column_name(column.header): Column(column.header, column.cells.rechunk()) for column in columns},
        np.repeat(np.arange(len(cells), dtype=np.int32), entry_counts),
    )


def _iter_line_blocks(cells: pl.Series) -> Iterator[bytes]:
    """Yield the lists in `cells` as JSON Lines, about `_BLOCK_BYTES` at a time."""
    if (is_empty := cells == "").any():
        cells = cells.set(is_empty, "[]")
    rows_per_block = len(cells) * _BLOCK_BYTES // int(cells.str.len_bytes().cast(pl.Int64).sum()) + 1
    for offset in range(0, len(cells), rows_per_block):
        yield cells.slice(offset, rows_per_block).str.join("\n").cast(pl.Binary).item()


def _decode_uniform_entries(location: str, cells: pl.Series) -> tuple[list[Column], list[int]] | None:
    """Return the entries' columns and the length of each list, or None unless all entries are like the first.

    Decoding into typed structs is twice as fast as `_decode_mixed_entries`, and as Polars' JSON decoder.
    """
    first_list = _decode_list(cells[cells.str.contains("{", literal=True).arg_max() or 0])
    if not first_list or not isinstance(first_list[0], dict):
        return None
    field_types = {key: _SCALAR_TYPES.get(type(value)) for key, value in first_list[0].items()}
    if not field_types or None in field_types.values():
        return None
    fields = [
        (f"field{index}", field_type | None, msgspec.field(name=key))
        for index, (key, field_type) in enumerate(field_types.items())
        if field_type
    ]
    entry_counts: list[int] = []

    def iter_batches() -> Iterator[dict[str, pl.Series]]:
        entry_type = msgspec.defstruct("Entry", fields, gc=False, forbid_unknown_fields=True)
        decoder = msgspec.json.Decoder(GenericAlias(list, entry_type))
        for lines in _iter_line_blocks(cells):
            lists = decoder.decode_lines(lines)
            entry_counts.extend(map(len, lists))
            entries = list(chain.from_iterable(lists))
            batch = {}
            for index, (key, field_type) in enumerate(field_types.items()):
                values = pl.Series(key, list(map(attrgetter(f"field{index}"), entries)), field_type)  # type: ignore[arg-type]
                batch[key] = values.cast(pl.String) if field_type is bool else values
            # msgspec silently keeps the last of two equal keys, which leaves a colon unaccounted for.
            extra_count = count_colons(lines) - len(entries) * len(fields)
            texts = (values for values in batch.values() if values.dtype == pl.String)
            if extra_count and extra_count != sum(text.str.count_matches(":", literal=True).sum() for text in texts):
                raise msgspec.DecodeError("duplicate key")
            yield batch

    try:
        return list(concatenate_batches(location, iter_batches()).values()), entry_counts
    except InputError:
        raise
    except msgspec.DecodeError, ValueError:
        return None


def _decode_mixed_entries(location: str, cells: pl.Series) -> tuple[list[Column], list[int]]:
    """Return the entries' columns and the length of each list. Raises `InvalidJsonError` for other content."""
    entry_counts: list[int] = []

    def iter_entry_blocks() -> Iterator[bytes]:
        for lines in _iter_line_blocks(cells):
            try:
                lists = _LIST_DECODER.decode_lines(lines)
            except msgspec.DecodeError:
                lists = _LIST_DECODER.decode_lines(to_standard_json(lines))
            entry_counts.extend(map(len, lists))
            yield b"\n".join(chain.from_iterable(lists))

    return parse_json_columns(location, iter_entry_blocks()), entry_counts


def _find_value_column(list_column: Column, entries: _Entries, name_entries: NDArray[np.int32]) -> Column:
    """Return the field with the values of one score: one check may have a `score`, and another only `passed`."""
    candidates = [key for key in SCORE_VALUE_FIELDS if key in entries.columns]
    if len(candidates) == 1:
        return entries.columns[candidates[0]]
    name_entries = name_entries[name_entries >= 0]
    # A field that is null in every entry is still the value, as when a judge failed on every case.
    row = entries.row_of_entry[name_entries[0]]
    first_entry = _decode_list(list_column.cells[int(row)])[
        name_entries[0] - np.searchsorted(entries.row_of_entry, row)
    ]
    first_keys = set(map(normalize_column_name, first_entry))
    for key in candidates:
        if key in first_keys or not entries.columns[key].empty_mask[name_entries].all():
            return entries.columns[key]
    return entries.columns[candidates[0]]


def _reject_duplicate_spellings(
    table: InputTable, row_of_entry: NDArray[np.int32], spellings: pl.Series, score_names: ScoreNames
) -> None:
    """Raise `InputError` if a list has one name in two spellings. A list that repeats one spelling is not scores."""
    entries = pl.DataFrame({"row": row_of_entry, "code": score_names.codes, "name": spellings}).filter(spellings != "")
    if entries.is_duplicated().any():
        return
    row, _, name = entries.filter(entries.drop("name").is_duplicated()).row(0)
    raise InputError(f"{table.locate_row(row)}: two columns are named {quote_value(name)}; rename one")
