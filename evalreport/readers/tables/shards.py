"""Concatenates the tables of several files or sheets, called shards, into one table."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
import polars as pl
from msgspec.structs import replace

from evalreport.readers.records import RunRecords
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.table_builder import check_column_count
from evalreport.utils import limits
from evalreport.utils.errors import InputError
from evalreport.utils.names import NOT_APPLICABLE


def concatenate_shards(location: str, shards: Sequence[InputTable]) -> InputTable:
    """Return one table with the rows of `shards` in order. A column that a shard lacks is empty in its rows."""
    first = shards[0]
    for shard in shards:
        # The delimiter determines how a number such as 1,200 is read.
        if (shard.delimiter, shard.log is None) != (first.delimiter, first.log is None):
            raise InputError(
                f"{location}: {first.location} and {shard.location} are parts of one run, but differ in format; "
                "save them in one format, or narrow the pattern"
            )
    offsets = [0, *accumulate(shard.row_count for shard in shards)]
    limits.require_at_most(offsets[-1], limits.MAX_ROWS, f"{location}: rows", "split the study")
    keys = dict.fromkeys(key for shard in shards for key in shard.columns)
    check_column_count(location, len(keys))
    limits.require_at_most(offsets[-1] * len(keys), limits.MAX_CELLS, f"{location}: cells", "split the study")
    log = _merge_logs(shards)
    metric_columns = {shard.find_column(name) for shard in shards if shard.log for name in shard.log.metrics}
    row_locators = [shard.locate_row for shard in shards]

    def locate_row(row: int) -> str:
        index = bisect_right(offsets, row) - 1
        return row_locators[index](row - offsets[index])

    def concatenate_column(key: str) -> Column:
        columns = [shard.columns.get(key) for shard in shards]
        example = next(filter(None, columns))
        if all(column and column.cells.dtype == example.cells.dtype for column in columns):
            return Column(example.header, pl.concat([column.cells for column in columns if column], rechunk=True))
        # A tool's log omits a metric that does not apply; in any other table the scores are missing.
        default = NOT_APPLICABLE if example in metric_columns else ""
        texts = [
            column.text if column else pl.Series([default] * shard.row_count, dtype=pl.String)
            for column, shard in zip(columns, shards, strict=True)
        ]
        return Column(example.header, pl.concat(texts, rechunk=True))

    shards_and_offsets = list(zip(shards, offsets, strict=False))
    return replace(
        first,
        location=location,
        row_count=offsets[-1],
        columns={key: concatenate_column(key) for key in keys},
        locate_row=locate_row,
        files=tuple(dict.fromkeys(file for shard in shards for file in shard.files)),
        shard_paths=tuple(dict.fromkeys(path for shard in shards for path in shard.paths)),
        shard_ends=tuple(offsets[1:]),
        unscored_rows=tuple(offset + row for shard, offset in shards_and_offsets for row in shard.unscored_rows),
        excluded_rows={
            offset + row: reason for shard, offset in shards_and_offsets for row, reason in shard.excluded_rows.items()
        },
        named_score_columns=frozenset(chain.from_iterable(shard.named_score_columns for shard in shards)),
        score_fields={key: field for shard in shards for key, field in shard.score_fields.items()},
        log=log,
    )


def _merge_logs(shards: Sequence[InputTable]) -> RunRecords | None:
    logs = [shard.log for shard in shards if shard.log]
    if not logs:
        return None
    planned_count = 0
    if any(log.planned_count for log in logs):
        planned_count = sum(log.planned_count or shard.row_count for log, shard in zip(logs, shards, strict=True))
    return replace(
        logs[0],
        metrics={name: metric for log in logs for name, metric in log.metrics.items()},
        planned_count=planned_count,
        planned_repeats=max(log.planned_repeats for log in logs),
        slices=tuple(dict.fromkeys(column for log in logs for column in log.slices)),
        notes=tuple(note for log in logs for note in log.notes),
    )


def make_shard_column(table: InputTable, header: str, values: Sequence[str]) -> Column:
    """Return a column for `table` that has `values[i]` in every row of shard `i`."""
    return Column(header, pl.Series(values, dtype=pl.String).gather(table.get_shard_indices()))


def varies_within_shard(table: InputTable, column: Column) -> bool:
    """Return whether any shard has two different non-empty cells in `column`."""
    rows = np.flatnonzero(~column.empty_mask)
    is_same_shard = np.diff(table.get_shard_indices()[rows]) == 0
    return bool((is_same_shard & (np.diff(column.fingerprints[rows]) != 0)).any())


def join_columns(header: str, columns: Sequence[Column], separator: str) -> Column:
    """Return the cells of `columns` joined row by row."""
    frame = pl.DataFrame({str(index): column.text for index, column in enumerate(columns)})
    return Column(header, frame.select(pl.concat_str(pl.all(), separator=separator)).to_series())


def join_id_columns(columns: Sequence[Column]) -> Column:
    """Return composite ids such as `math/17` under the last header. An id is empty if any of its parts is."""
    frame = pl.DataFrame({str(index): column.text for index, column in enumerate(columns)})
    *prefixes, last = map(pl.col, frame.columns)
    # Escaping keeps ("a/b", "c") distinct from ("a", "b/c").
    parts = [prefix.str.replace_many(["%", "/"], ["%25", "%2F"]) for prefix in prefixes]
    ids = (
        pl.when(pl.any_horizontal(pl.all() == ""))
        .then(pl.lit(""))
        .otherwise(pl.concat_str(*parts, last, separator="/"))
    )
    return Column(columns[-1].header, frame.select(ids).to_series())


def make_text_column(header: str, texts: Sequence[str]) -> Column:
    return Column(header, pl.Series(texts, dtype=pl.String))


def add_id_prefix(id_column: Column, prefix_columns: Sequence[Column]) -> Column:
    """Return ids such as `math/17`. An id that is empty, or already has its prefix, is unchanged."""
    prefix_columns = [column for column in prefix_columns if not column.text.equals(id_column.text)]
    if not prefix_columns:
        return id_column
    frame = pl.DataFrame({"id": id_column.text, "prefix": join_columns("", prefix_columns, "/").text + "/"})
    case_id, prefix = pl.col("id"), pl.col("prefix")
    is_unchanged = (case_id == "") | prefix.str.starts_with("/") | case_id.str.starts_with(prefix)
    prefixed_ids = frame.select(pl.when(is_unchanged).then(case_id).otherwise(prefix + case_id))
    return Column(id_column.header, prefixed_ids.to_series())
