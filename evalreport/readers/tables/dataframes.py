"""Reads tables with typed columns: Parquet files, and pandas and Polars data frames."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
from msgspec.structs import replace

from evalreport.readers.input_file import InputFile
from evalreport.readers.records import ID_COLUMN
from evalreport.readers.tables.input_table import InputTable
from evalreport.readers.tables.python_values import flatten_values, to_series
from evalreport.readers.tables.table_builder import build_table_from_series
from evalreport.utils import limits
from evalreport.utils.errors import InputError
from evalreport.utils.names import is_id_column


def read_parquet(file: InputFile) -> InputTable:
    return _read_parquet_parts(str(file.path), [(file, {})])


def read_parquet_directory(directory: Path, files: Sequence[InputFile]) -> InputTable:
    """Read the parts of a Parquet dataset as one table. Hive partitions (`key=value` directories) become columns."""
    parts = [(file, _parse_hive_partitions(file.path.relative_to(directory))) for file in files]
    return _read_parquet_parts(str(directory), parts)


def read_dataframe(location: str, frame: Any, id_names: Collection[str]) -> InputTable:
    if not len(frame.columns):
        raise InputError(f"{location}: the data frame is empty; it should have a row for each case")
    if hasattr(frame, "reset_index"):
        table = build_table_from_series(location, _convert_pandas_columns(location, frame, id_names))
        return replace(table, has_header=True)
    try:
        frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise InputError(f"{location}: {str(error).splitlines()[0]}; pass a pandas or Polars data frame") from None
    return _read_polars_frame(location, frame)


def _read_parquet_parts(location: str, parts: Sequence[tuple[InputFile, dict[str, str]]]) -> InputTable:
    """Read and concatenate `parts`, each a file and the constant columns to add to it."""
    with _translate_parquet_errors(location):
        scans = []
        row_count = 0
        for file, partitions in parts:
            scan = pl.scan_parquet(file.data)
            row_count += scan.select(pl.len()).collect().item()
            limits.require_at_most(row_count, limits.MAX_ROWS, f"{location}: rows", "split the study")
            cell_count = row_count * len(scan.collect_schema())
            limits.require_at_most(
                cell_count, limits.MAX_CELLS, f"{location}: cells", "keep only the columns that you need"
            )
            scans.append(scan.with_columns(pl.lit(value).alias(key) for key, value in partitions.items()))
        return _read_polars_frame(location, pl.concat(scans, how="diagonal_relaxed").collect())


def _parse_hive_partitions(relative_path: Path) -> dict[str, str]:
    partitions = {}
    for directory_name in relative_path.parent.parts:
        key, separator, value = directory_name.partition("=")
        if separator:
            partitions[unquote(key)] = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
    return partitions


@contextmanager
def _translate_parquet_errors(location: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise InputError(f"{location}: damaged or cut-off Parquet; write it again") from None


def _read_polars_frame(location: str, frame: pl.DataFrame) -> InputTable:
    all_series = (series for column in frame for series in _convert_polars_column(column))
    return replace(build_table_from_series(location, all_series), has_header=True)


def _convert_pandas_columns(location: str, frame: Any, id_names: Collection[str]) -> Iterator[pl.Series]:
    """Convert one column at a time, because converting a whole frame would require pyarrow."""
    # An unnamed string index holds ids, whereas an unnamed integer index may only hold row positions.
    if (
        frame.index.names == [None]
        and frame.index.inferred_type == "string"
        and not any(is_id_column(str(name), id_names) for name in frame)
    ):
        frame = frame.rename_axis(ID_COLUMN)
    if index_names := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(index_names)
    for name, column in frame.items():
        header = ".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            yield from _convert_polars_column(pl.Series(header, column.to_numpy()))
        elif str(column.dtype).lower().startswith(("float32", "float[")):
            yield from _convert_polars_column(pl.Series(header, column.to_numpy(np.float32, na_value=np.nan)))
        else:
            yield from flatten_values(location, header, column.astype(object).where(column.notna(), None).tolist())


def _convert_polars_column(column: pl.Series) -> Iterator[pl.Series]:
    """Yield the column as integers, 64-bit floats or strings. A struct yields one series for each leaf field."""
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        for field in column.struct.unnest() if dtype.fields else ():
            yield from _convert_polars_column(field.alias(f"{column.name}.{field.name}"))
    elif dtype == pl.Float64 or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        yield column
    elif dtype.is_float():
        # Casting through a string keeps a float32 0.1 equal to 0.1.
        yield column.cast(pl.String).cast(pl.Float64)
    elif dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date, pl.Null):
        yield column.cast(pl.String)
    elif dtype == pl.Datetime:
        yield column.dt.to_string("%F %T%.f")
    else:
        yield to_series(column.name, column.to_list())
