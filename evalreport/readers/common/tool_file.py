"""An input file with lazily parsed contents, for the adapters and the generic reader."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
lazy from json import JSONDecoder

from evalreport.readers.common.json_values import JsonObject, decode_json, iter_json_rows
from evalreport.readers.detection import FilePreview, preview_file
from evalreport.readers.field_names import is_id_field
from evalreport.readers.input_file import InputFile
from evalreport.readers.tables.delimited import iter_csv_records
from evalreport.utils.column_names import is_aggregate_label
from evalreport.utils.errors import InputError

_PREVIEW_BYTES_PER_ROW = 4096


class ToolFile:
    def __init__(self, input_file: InputFile, preview: FilePreview, requested_columns: Collection[str]) -> None:
        self.input_file = input_file
        self.path = input_file.path
        self.preview = preview
        self.requested_columns = requested_columns
        self.related_files: list[InputFile] = []

    @cached_property
    def json(self) -> Any:
        """The whole file, decoded as one JSON value."""
        return decode_json(self.input_file.text, object, str(self.path))

    @cached_property
    def rows(self) -> list[JsonObject]:
        """The rows of a CSV file, a JSON Lines file, a JSON array, or a data frame that pandas saved as JSON."""
        if self.preview.is_document:
            return parse_dataframe_json(self.json) or [self.json]
        if self.preview.is_json:
            return [row for _, row in iter_json_rows(self.input_file, dict[str, Any])]
        rows = list(self._iter_csv_rows(self.input_file.text))
        if rows and _is_summary_row(rows[-1]):
            raise InputError(f"{self.path}: the last row looks like a summary; delete it")
        return rows

    def read_first_rows(self, max_rows: int) -> list[JsonObject]:
        """Return up to `max_rows` rows from the head of the file, without loading the rest."""
        text = self.preview.head[: max_rows * _PREVIEW_BYTES_PER_ROW].decode(errors="replace")
        rows: list[JsonObject] = []
        # The text may end within a row. extend() retains the rows that precede the error.
        with suppress(ValueError):
            row_iterator = _iter_leading_json_objects(text) if self.preview.is_json else self._iter_csv_rows(text)
            rows.extend(islice(row_iterator, max_rows))
        return rows

    def open_related_file(self, path: Path) -> ToolFile:
        """Return another file of the same run, and record it as one of the study's inputs."""
        input_file = InputFile(path)
        self.related_files.append(input_file)
        return ToolFile(input_file, preview_file(input_file), self.requested_columns)

    def _iter_csv_rows(self, text: str) -> Iterator[JsonObject]:
        return iter_csv_records(str(self.path), text, ["id"])


def parse_dataframe_json(node: Any) -> list[JsonObject] | None:
    """Return the rows of pandas' `to_json()` output in the "split" or "columns" orientation, or None."""
    if not isinstance(node, dict) or not node:
        return None

    columns, data = node.get("columns"), node.get("data")
    if isinstance(columns, list) and isinstance(data, list):
        if not all(isinstance(row, list) and len(row) == len(columns) for row in data):
            return None
        return [dict(zip(map(str, columns), row, strict=True)) for row in data]

    first_column = next(iter(node.values()))
    if not isinstance(first_column, dict) or list(first_column) != [str(index) for index in range(len(first_column))]:
        return None
    if not all(isinstance(cells, dict) and cells.keys() == first_column.keys() for cells in node.values()):
        return None
    # Without an id column or a text column, the keys could be systems instead of columns.
    if not any(is_id_field(name) or isinstance(cells.get("0"), str) for name, cells in node.items()):
        return None
    return [{name: cells[index] for name, cells in node.items()} for index in first_column]


def _is_summary_row(row: JsonObject) -> bool:
    """Return whether the row has an empty cell and starts with a label such as "Total"."""
    first_value = next(filter(None, row.values()), "")
    return None in row.values() and is_aggregate_label(first_value)


def _iter_leading_json_objects(text: str) -> Iterator[JsonObject]:
    """Yield the objects of JSON Lines or of a JSON array. Raises ValueError at a truncated object."""
    decoder = JSONDecoder()
    separator_pattern = re.compile(r"[\s,\[]*(?=\{)")
    offset = 0
    while separator := separator_pattern.match(text, offset):
        row, offset = decoder.raw_decode(text, separator.end())
        yield row
