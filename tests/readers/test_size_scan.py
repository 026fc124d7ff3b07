"""The size limits are enforced when a file is opened, before it is decompressed whole or parsed."""

import gzip
import json
from pathlib import Path

import pytest

from evalreport.readers import input_file
from evalreport.readers.input_file import InputFile
from evalreport.utils import limits
from evalreport.utils.errors import InputError

MAX_ROWS = 300
MAX_ROW_VALUES = 200
# Inside a string, none of these characters is structure.
STRUCTURAL_TEXT = '\\"},{[\n,\\'


@pytest.fixture(autouse=True)
def lowered_limits(monkeypatch, working_directory):
    monkeypatch.setattr(limits, "MAX_ROWS", MAX_ROWS)
    monkeypatch.setattr(limits, "MAX_ROW_VALUES", MAX_ROW_VALUES)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 5)
    monkeypatch.setattr(limits, "MAX_CSV_LINE_BYTES", 5000)
    monkeypatch.setattr(input_file, "_SCAN_BLOCK_BYTES", 199)


def make_records(count):
    return [{"id": index, "text": STRUCTURAL_TEXT, "tags": [1, 2]} for index in range(count)]


def make_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def make_wide_record(key_count):
    return {f"k{index}": 1 for index in range(key_count)}


TEXT_BY_ROW_COUNT = {
    "csv": lambda count: "id,score\n" + "a,1\n" * count,
    "csv with quoted line breaks": lambda count: "id,text\n" + 'a,"x\n""y""\nz"\n' * count,
    "csv with a stray quote": lambda count: 'id,score\n5" nail,1\n' + "a,1\n" * (count - 1),
    "csv with carriage returns": lambda count: "id,score\r" + "a,1\r" * count,
    "json lines": lambda count: make_json_lines(record | {"scores": [{}, {}]} for record in make_records(count)),
    "list in a json line": lambda count: make_json_lines([{"id": 0}, {"id": 1, "cases": make_records(count)}]),
    "array": lambda count: json.dumps(make_records(count)),
    "document": lambda count: json.dumps({"results": {"cases": make_records(count)}}, indent=1),
    "document of systems": lambda count: json.dumps({name: make_records(count // 2) for name in "ab"}),
    "map of scores": lambda count: json.dumps(make_wide_record(count)),
    "columns": lambda count: json.dumps({"id": list(range(count)), "score": [1] * count}),
    "junit": lambda count: "<testsuite>" + '<testcase name="a"/>' * count + "</testsuite>",
}
TEXT_BY_VALUE_COUNT = {
    "csv": lambda count: f'id,score\n1,"{"," * 500}"{"," * (count - 2)}\n2,1\n',
    "tsv without final line break": lambda count: "id\tscore\n1" + "\t1" * (count - 1),
    "header": lambda count: ";".join(make_wide_record(count)) + "\n",
    "json lines": lambda count: make_json_lines([{"id": 0}, make_wide_record(count)]),
    "array": lambda count: json.dumps([{"id": 0}, make_wide_record(count)]),
}


def open_text(text, storage):
    data = text.encode("utf-16" if storage == "utf-16" else "utf-8")
    Path("run").write_bytes(gzip.compress(data) if storage == "gzip" else data)
    return InputFile(Path("run"))


@pytest.mark.parametrize("storage", ["plain", "gzip", "utf-16"])
@pytest.mark.parametrize("shape", TEXT_BY_ROW_COUNT)
def test_row_limit(shape, storage):
    text = TEXT_BY_ROW_COUNT[shape](MAX_ROWS)
    assert open_text(text, storage).text == text
    with pytest.raises(InputError, match=f"(rows|records): .* limit of {MAX_ROWS}"):
        open_text(TEXT_BY_ROW_COUNT[shape](MAX_ROWS + 50), storage)


@pytest.mark.parametrize("storage", ["plain", "gzip"])
@pytest.mark.parametrize("shape", TEXT_BY_VALUE_COUNT)
def test_limit_on_values_in_one_row(shape, storage):
    text = TEXT_BY_VALUE_COUNT[shape](MAX_ROW_VALUES)
    assert open_text(text, storage).text == text
    with pytest.raises(InputError, match="values in one row"):
        open_text(TEXT_BY_VALUE_COUNT[shape](MAX_ROW_VALUES + 1), storage)


def test_line_length_limit_names_the_line():
    with pytest.raises(InputError, match="run:3: bytes in one line"):
        open_text("id,text\n1,a\n2," + "x" * 6000, "gzip")


@pytest.mark.parametrize("data", [b"PAR1" + bytes(3000), b'{"id": 1}\n' * 290, b"id,score\n" + b"a,1\n" * 290])
def test_uncompressed_size_limit(monkeypatch, data):
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 1000)
    Path("run.gz").write_bytes(gzip.compress(data))
    with pytest.raises(InputError, match="unpacked bytes"):
        InputFile(Path("run.gz"))
