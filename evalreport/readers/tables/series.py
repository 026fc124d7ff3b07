"""Converts runs that are pandas or Polars Series to tables, so that a Series' name becomes the metric's."""

from typing import Any

import polars as pl

from evalreport.readers.records import ID_COLUMN
from evalreport.readers.tables.input_table import make_padded_range
from evalreport.utils.errors import InputError


def convert_series(sources: list[Any]) -> list[Any]:
    """Return `sources` with each Series as a table. Its column is `score`, unless all are Series with one name."""
    if len(sources) > 1 and any(map(_lacks_ids, sources)):
        raise InputError(
            "a Series without ids would be paired by row number, which sorting or filtering changes; pass the data "
            "frames, or frame.set_index('id')['score'], or series.to_list() if the rows really are in one order"
        )
    names = {source.name if _is_pandas_series(source) or isinstance(source, pl.Series) else None for source in sources}
    name = names.pop() if len(names) == 1 else None
    return [_convert_to_table(source, name if isinstance(name, str) else "") for source in sources]


def _is_pandas_series(source: Any) -> bool:
    return type(source).__name__ == "Series" and hasattr(source, "index")


def _lacks_ids(source: Any) -> bool:
    if isinstance(source, pl.Series):
        # A Series of structs holds records, which have their own ids.
        return source.dtype != pl.Struct
    return _is_pandas_series(source) and source.index.names == [None] and source.index.dtype.kind in "iu"


def _convert_to_table(source: Any, name: str) -> Any:
    """Return a Series as a table with the column `name`, or `source` itself if `read_object` needs no conversion."""
    if isinstance(source, pl.Series):
        if not name or source.dtype.is_nested():
            return source.to_list()
        return pl.DataFrame({ID_COLUMN: make_padded_range(0, len(source) - 1), name: source})
    if not _is_pandas_series(source):
        return source
    if source.index.nlevels > 1:
        return source.to_frame(name or "score")
    return {ID_COLUMN: source.index.tolist(), name: source.tolist()} if name else source
