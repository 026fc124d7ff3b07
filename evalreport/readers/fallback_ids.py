"""Derives ids for records that have no id column, from a name or a question that distinguishes them."""

from collections.abc import Collection

import polars as pl
from msgspec.structs import replace

from evalreport.readers.common.json_values import compute_short_hash
from evalreport.readers.records import ID_COLUMN
from evalreport.readers.tables.column import Column
from evalreport.readers.tables.input_table import InputTable
from evalreport.utils.column_names import QUESTION_COLUMNS_BY_FORMAT
from evalreport.utils.names import ID_COLUMNS, is_id_column

_NAME_COLUMNS = ("test_id", "test_case_id", "example_id", "problem_id", "query_id", "qid", "uid", "name", "test_name")
_QUESTION_COLUMNS = QUESTION_COLUMNS_BY_FORMAT["json"]


def add_fallback_ids(table: InputTable, requested_columns: Collection[str]) -> InputTable:
    """Return `table` with an id column, or unchanged if it has one or no column is unique within each system."""
    if any(is_id_column(key, ID_COLUMNS) for key in table.columns):
        return table
    system_column = table.find_column("system")
    for name in (*_NAME_COLUMNS, *_QUESTION_COLUMNS):
        column = next((column for key, column in table.columns.items() if is_id_column(key, [name])), None)
        if not column or column.header in requested_columns or column.empty_mask.any():
            continue
        keys = pl.DataFrame({"id": column.text, "system": system_column.text if system_column else ""})
        if keys.n_unique() < table.row_count:
            continue
        ids = pl.Series(list(map(compute_short_hash, column.text))) if name in _QUESTION_COLUMNS else column.cells
        return replace(table, columns={ID_COLUMN: Column(ID_COLUMN, ids), **table.columns})
    return table
