"""Parses many small files as one, since a parser's fixed cost per call is far above that of a few rows."""

import csv
import io
from collections.abc import Buffer, Callable, Sequence
from itertools import accumulate
from pathlib import Path

import msgspec
import numpy as np

from evalreport.readers.input_file import InputFile
from evalreport.readers.tables.input_table import InputTable

type FileReader = Callable[[InputFile], list[InputTable]]

_MIN_FILE_COUNT = 20
_MAX_TOTAL_BYTES = 256 << 20
_MAX_MEAN_BYTES = 64 << 10
_OBJECT_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY_DECODER = msgspec.json.Decoder(list[msgspec.Raw])


def read_small_files(paths: Sequence[Path], read_file: FileReader, is_file_per_case: bool) -> InputTable | None:
    """Return one table with a shard for each of `paths`, or None if they must be read one by one.

    Plain CSV files with one header, JSON Lines and JSON arrays are joined. With `is_file_per_case`, so are JSON
    documents, and each is one record whatever lists it contains. Invalid files are left to be read one by one.
    """
    if (len(paths) < _MIN_FILE_COUNT and not is_file_per_case) or not all(path.is_file() for path in paths):
        return None
    total_bytes = sum(path.stat().st_size for path in paths)
    if not is_file_per_case and total_bytes > min(_MAX_TOTAL_BYTES, _MAX_MEAN_BYTES * len(paths)):
        return None
    files = [InputFile(path) for path in paths]
    try:
        header, bodies, row_counts = _split_files(files, read_file, is_file_per_case)
        [table] = read_file(InputFile.from_bytes(paths[0], b"".join([header, *bodies])))
    except ValueError, csv.Error, RecursionError:
        return None
    if table.log or table.row_count != sum(row_counts) or not all(row_counts):
        return None

    shard_ends = tuple(accumulate(row_counts))

    def locate_row(row: int) -> str:
        index = int(np.searchsorted(shard_ends, row, side="right"))
        if row_counts[index] == 1:
            return str(paths[index])
        return read_file(InputFile(paths[index]))[0].locate_row(row - shard_ends[index] + row_counts[index])

    table.locate_row = locate_row
    table.shard_ends = shard_ends
    table.shard_paths = tuple(paths)
    table.files = tuple((file.path.name, file.sha256) for file in files)
    return table


def _split_files(
    files: Sequence[InputFile], read_file: FileReader, is_file_per_case: bool
) -> tuple[bytes, list[bytes], list[int]]:
    """Return the common header, and the records and the record count of each file. Raise `ValueError` if invalid."""
    if files[0].data.lstrip().startswith(b"{"):
        if is_file_per_case and all(_is_json_object(file.data) for file in files):
            return b"", [_to_json_line(file.data) for file in files], [1] * len(files)
        row_counts = [len(_OBJECT_DECODER.decode_lines(file.data)) for file in files]
        if not is_file_per_case and 1 in row_counts:
            # A file of one object may be a document with its cases nested inside.
            [first_table] = read_file(files[row_counts.index(1)])
            if first_table.row_count > 1:
                raise ValueError("a JSON document")
        return b"", [file.data + b"\n" for file in files], row_counts

    [first_table] = read_file(files[0])
    if files[0].data.lstrip().startswith(b"["):
        records_by_file = [_ARRAY_DECODER.decode(file.data) for file in files]
        if first_table.log or first_table.row_count != len(records_by_file[0]):
            raise ValueError("not a plain array of records")
        return (
            b"",
            [b"".join(map(_to_json_line, records)) for records in records_by_file],
            list(map(len, records_by_file)),
        )

    delimiter = first_table.delimiter
    header = files[0].data.partition(b"\n")[0] + b"\n"
    if not delimiter or not all(file.data.startswith(header) for file in files):
        raise ValueError("not CSV files with one header")
    bodies = [file.data.removeprefix(header) + b"\n" for file in files]
    return header, bodies, [_count_csv_rows(body.decode(), delimiter) for body in bodies]


def _to_json_line(value: Buffer) -> bytes:
    return msgspec.json.format(value, indent=-1) + b"\n"


def _is_json_object(data: bytes) -> bool:
    try:
        _OBJECT_DECODER.decode(data)
    except msgspec.DecodeError:
        return False
    return True


def _count_csv_rows(text: str, delimiter: str) -> int:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    return sum(any(map(str.strip, cells)) for cells in rows)
