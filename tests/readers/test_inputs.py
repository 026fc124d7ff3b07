"""Reading several input files concurrently."""

import pytest
from support import write_csv

from evalreport.readers import inputs
from evalreport.utils.errors import InputError, on_command_line


def read_paths(paths):
    return inputs.read_inputs([(path, "run") for path in paths], ["id"], ())


def test_tables_are_returned_in_input_order(working_directory):
    paths = [write_csv(f"{row_count}.csv", id=range(row_count), score=[1] * row_count) for row_count in (5000, 1, 3, 2)]
    assert [table.row_count for [table] in read_paths(paths)] == [5000, 1, 3, 2]


def test_error_comes_from_first_invalid_input(working_directory):
    with pytest.raises(InputError, match=r"b\.csv"):
        read_paths([write_csv("a.csv", id=["x"], score=[1]), "b.csv", "c.csv", "d.csv"])


def test_worker_threads_inherit_context_variables(monkeypatch):
    monkeypatch.setattr(inputs, "_read_input", lambda *_: on_command_line.get())
    with on_command_line.set(True):
        assert read_paths(["a.csv", "b.csv", "c.csv"]) == [True] * 3
