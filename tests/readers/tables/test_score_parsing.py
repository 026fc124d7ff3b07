"""Parsing of cells as scores."""

import datetime
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from support import write_csv

from evalreport.readers.concatenated_table import ConcatenatedTable
from evalreport.readers.inputs import read_inputs
from evalreport.utils.errors import InputError


def read_concatenated(*runs):
    return ConcatenatedTable([table for [table] in read_inputs([(run, "run") for run in runs], ["id"], ())])


def parse_columns(*columns):
    table = read_concatenated(
        *(write_csv(f"{index}.csv", id=range(len(cells)), wait=cells) for index, cells in enumerate(columns))
    )
    return table.parse_scores(table.get_column("wait")).values.tolist()


@pytest.mark.parametrize("word", ["NA", "n/a", "N/A", "#N/A"])
def test_missing_value_word_parses_as_nan(working_directory, word):
    np.testing.assert_equal(parse_columns([1, word, 0]), [1, np.nan, 0])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["512 ms", "80ms", "0", "", "1,200.5 ms"], [512, 80, 0, np.nan, 1200.5]),
        (["0,5 s", "1,25 s"], [0.5, 1.25]),
        (["1 second", "3 seconds"], [1, 3]),
        (["7b", "70b"], [np.inf, np.inf]),
        (["12", "7", "5 minutes"], [12, 7, np.inf]),
    ],
)
def test_consistent_unit_is_stripped(working_directory, cells, expected):
    np.testing.assert_equal(parse_columns(cells), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([["512 ms", "1.2 s"]], "0.csv:3: wait is in s, but in ms at 0.csv:2"),
        ([["512 ms", "600 ms", "1.2"]], "0.csv:4: wait is without a unit, but in ms at 0.csv:2"),
        ([["512 ms"], ["1.2 s"]], "0.csv: wait is in ms, but in s at 1.csv"),
        ([["512 ms"], ["1.2"]], "0.csv: wait is in ms, but without a unit at 1.csv"),
    ],
)
def test_mixed_units_are_rejected(working_directory, columns, message):
    with pytest.raises(InputError, match=message):
        parse_columns(*columns)


def write_formula_workbook(cached_values):
    """Write two formulas with `cached_values`. By default, XlsxWriter caches 0 and openpyxl caches nothing."""
    workbook = openpyxl.Workbook()
    for row in (["id", "score"], ["a", "=1-1"], ["b", "=1+0"]):
        workbook.active.append(row)
    workbook.create_sheet("notes").append(["=2+2"])
    workbook.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as source, zipfile.ZipFile("run.xlsx", "w") as target:
        for name in source.namelist():
            data = source.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            for value in cached_values if name.endswith("sheet1.xml") else ():
                data = data.replace(b"<v></v>", b"<v>%d</v>" % value, 1)
            target.writestr(name, data)
    return "run.xlsx"


@pytest.mark.parametrize("cached_values", [(), (0, 0)])
def test_uncalculated_formulas_are_rejected(cli, cached_values):
    cli("score", write_formula_workbook(cached_values)).assert_input_error("run.xlsx, cell B2", "never been calculated")


def test_formulas_with_cached_values_are_read(cli):
    assert cli("score", write_formula_workbook((0, 1)), "--json").json["scores"][0]["estimate"] == 0.5


@pytest.mark.parametrize(
    "make_input", [dict, pd.DataFrame, pl.DataFrame, lambda data: pd.DataFrame(data).convert_dtypes()]
)
def test_typed_values_convert_to_csv_text(make_input):
    data = {
        "id": [7.0, 8.5],
        "rate": [1e-05, None],
        "big": [2**62 + 1, 0],
        "ok": [True, None],
        "day": [datetime.date(2026, 3, 2)] * 2,
        "at": [datetime.datetime(2026, 3, 2, 9, 30), None],
        "price": [Decimal("1.25"), None],
        "tags": [["a"], []],
    }
    table = read_concatenated(make_input(data))
    assert {name: table.get_texts(table.get_column(name), [0, 1]) for name in data} == {
        "id": ["7", "8.5"],
        "rate": ["1e-05", ""],
        "big": [str(2**62 + 1), "0"],
        "ok": ["true", ""],
        "day": ["2026-03-02"] * 2,
        "at": ["2026-03-02 09:30:00", ""],
        "price": ["1.25", ""],
        "tags": ["['a']", "[]"],
    }
