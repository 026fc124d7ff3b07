"""Block-wise reading of large files, and agreement between the Polars parser and Python's `csv` module."""

import csv
import hashlib
import io
import os
import random
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import write_csv, write_jsonl

import evalreport
from evalreport.readers import input_file
from evalreport.readers.concatenated_table import ConcatenatedTable
from evalreport.readers.inputs import read_inputs
from evalreport.readers.tables import delimited, polars_csv
from evalreport.readers.tables.ranks import rank_texts
from evalreport.utils.errors import InputError

FUZZ_ITERATIONS = int(os.environ.get("EVALREPORT_FUZZ", 40)) * 10


def read_table(source):
    [[table]] = read_inputs([(source, "run")], ["id"], ())
    return table


def get_cells(table):
    return {key: column.text.to_list() for key, column in table.columns.items()}


def read_cells_or_error(name):
    try:
        return get_cells(read_table(name))
    except InputError as error:
        return str(error)


@pytest.fixture
def small_blocks(working_directory, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 64)


@pytest.mark.parametrize("long_text", [[], ['long, "quoted"\r\ntext ' * 30] * 4], ids=["short", "long"])
def test_polars_parser_agrees_with_csv_module_on_corrupted_input(small_blocks, monkeypatch, long_text):
    def raise_malformed(*_):
        raise delimited.MalformedCsvError

    rng, rejected_count, iteration_count = random.Random(0), 0, FUZZ_ITERATIONS // (3 if long_text else 1)
    for _ in range(iteration_count):
        text = io.StringIO()
        values = ["", "", "x", "1", 'a "b"', "a,b", "a\nb", "a\r\nb", " é", '"', *long_text]
        rows = [[f"q{index}", *rng.choices(values, k=2)] for index in range(rng.randint(1, 12))]
        csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"])).writerows(rows)
        body = text.getvalue()
        for _ in range(rng.randint(0, 2)):
            index = rng.randrange(len(body) + 1)
            body = (
                body[:index]
                + rng.choice(["", '"', ",", "\n", "\r", " ", '""', "\0"])
                + body[index + rng.randint(0, 3) :]
            )
        Path("run.csv").write_bytes(f"id,a,b\n{'first,1,1' + chr(10)}{'more,1,1' + chr(10):>60}{body}".encode())
        actual = read_cells_or_error("run.csv")
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "iter_column_batches", raise_malformed)
            assert actual == read_cells_or_error("run.csv"), body
        rejected_count += isinstance(actual, str)
    assert iteration_count / 5 < rejected_count < iteration_count * 4 / 5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,1", "2 values where the header has 3"),
        ("b,1,x,y", "4 values where the header has 3"),
        ('b,1,"cut', "cut off or a quote is not closed"),
        ('b,1,"cut\nc,0,"said "so"', "cut off or a quote is not closed"),
    ],
)
@pytest.mark.parametrize("suffix", ["", "\nz,1,\n"])
def test_ragged_or_truncated_row_is_rejected_with_line_number(small_blocks, row, message, suffix):
    Path("run.csv").write_text("id,score,note\n" + "".join(f"a{index},1,\n" for index in range(50)) + row + suffix)
    with pytest.raises(InputError, match=f"run.csv:52: .*{message}"):
        read_table("run.csv")


@pytest.mark.parametrize(
    ("check", "body"),
    [("_has_stray_quote", 'a,"x" y "z"\n'), ("_has_bare_carriage_return", "a,x\rb\n")],
)
def test_polars_accepts_malformed_csv_without_check(working_directory, monkeypatch, check, body):
    """If this fails, Polars has become strict and the check can be removed."""
    Path("run.csv").write_bytes(f"id,note\n{body}".encode())
    with pytest.raises(InputError):
        read_table("run.csv")
    monkeypatch.setattr(polars_csv, check, lambda *_: False)
    assert read_table("run.csv").row_count == 1


def test_stray_and_padded_quotes_are_accepted(working_directory):
    Path("run.csv").write_text('id,note,score\na,5" nail,1\nb, "x, y" ,0\nc,6" nail,1\n')
    assert get_cells(read_table("run.csv"))["note"] == ['5" nail', "x, y", '6" nail']


def test_single_column_csv_keeps_first_row(working_directory):
    Path("run.csv").write_text("score\n1\n\n0\n")
    assert get_cells(read_table("run.csv")) == {"score": ["1", "0"]}


def test_json_keys_may_differ_between_blocks(small_blocks):
    rows = [{"id": index, "m": None, "score": 1.0} for index in range(9)]
    rows += [{"id": "x", "m": {"k": True}, "score": float("nan"), "tags": ["a\\", '"']}, {"id": "y\ud83d", "score": {}}]
    actual = get_cells(read_table(write_jsonl("run.jsonl", rows)))
    assert {key: cells[-3:] for key, cells in actual.items()} == {
        "id": ["8", "x", "y\ufffd"],
        "m.k": ["", "true", ""],
        "score": ["1.0", "", "{…}"],
        "tags": ["", r'["a\\", "\""]', ""],
    }
    assert list(get_cells(read_table(write_jsonl("back.jsonl", rows[::-1])))) == list(actual)


@pytest.mark.parametrize(
    "record", ['{"id": "b", "score": 1, "score": 0}', '{"id": "b", "m": {"score": 1, "score" : 0}}']
)
def test_duplicate_json_key_is_rejected(small_blocks, record):
    Path("run.jsonl").write_text('{"id": "a:", "score": 1}\n' * 9 + record)
    with pytest.raises(InputError, match='"score" twice'):
        read_table("run.jsonl")


@pytest.fixture
def long_text(working_directory, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 1 << 17)
    questions = [f'Question {index}, "quoted",\r\nand long. ' * 30 for index in range(400)]
    questions[5], questions[300] = "", "1"
    columns = {"id": list(range(400)), "question": questions}
    write_jsonl("run.jsonl", [{"id": index, "question": text} for index, text in enumerate(questions)])
    write_csv("run.csv", **columns)
    return columns


@pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
def test_long_text_column_matches_in_memory_input(long_text, name):
    table, expected = read_table(name), read_table(long_text)
    assert table.files == ((name, hashlib.sha256(Path(name).read_bytes()).hexdigest()),)
    Path(name).unlink()
    column = table.find_column("question")
    fingerprints = column.fingerprints
    assert (fingerprints == expected.find_column("question").fingerprints).all()
    assert (len(set(fingerprints)), fingerprints[5], table.find_blank_rows([column]).tolist()) == (400, 0, [5])
    concatenated = ConcatenatedTable([table])
    np.testing.assert_equal(concatenated.parse_scores((column,)).values[[0, 5, 300]], [np.inf, np.nan, 1])
    assert concatenated.get_texts((column,), [300, 5]) == ["1", ""]
    assert get_cells(table) == get_cells(expected)


@pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
def test_long_questions_match_in_any_row_order(long_text, name):
    rows = [{"id": index, "question": text, "score": index % 2} for index, text in enumerate(long_text["question"])]
    runs = [write_run(f"{role}-{name}", run_rows) for role, run_rows in (("old", rows), ("new", rows[::-1]))]
    assert evalreport.compare(*runs).difference().n == 400


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("a.jsonl", "b.jsonl"), ("a.csv", "b.jsonl")])
def test_long_questions_are_compared_by_normalized_text_across_formats(long_text, names):
    rows = [{"id": index, "question": text, "score": index % 2} for index, text in enumerate(long_text["question"])]
    padded = [row | {"question": row["question"].replace("\r", "") + " "} for row in rows]
    old = write_run(names[0], rows)
    assert evalreport.compare(old, write_run(names[1], padded)).difference().n == 400
    rows[200]["question"] += "?"
    with pytest.raises(InputError, match='question is not the same for 1 id, such as "200"'):
        evalreport.compare(old, write_run(names[1], rows))


def write_run(name, rows):
    if name.endswith(".jsonl"):
        return write_jsonl(name, rows)
    return write_csv(name, **{key: [row[key] for row in rows] for key in rows[0]})


@pytest.mark.parametrize("blank_row", [False, True])
def test_long_text_in_parquet_matches_in_memory_input(long_text, blank_row):
    frame = pl.DataFrame(long_text)
    frame = pl.concat([frame.clear(int(blank_row)), frame])
    frame.write_parquet("run.parquet", compression="uncompressed")
    table = read_table("run.parquet")
    assert table.find_blank_rows([table.find_column("question")]).tolist() == [5]
    assert get_cells(table) == get_cells(read_table(long_text))


def test_large_file_is_hashed_and_rejected_if_modified_while_read(working_directory):
    path = write_csv("run.csv", id=list(range(5000)), output=["long " * 200] * 5000)
    assert read_table(path).files == (("run.csv", hashlib.sha256(Path(path).read_bytes()).hexdigest()),)
    opened = input_file.InputFile(Path(path))
    with open(path, "a") as file:
        file.write("5000,more\n")
    with pytest.raises(InputError, match="changed while it was read"):
        _ = opened.sha256


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_read_in_one_pass(long_text):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("run.csv").read_bytes()]).start()
    assert get_cells(read_table("pipe")) == get_cells(read_table(long_text))


@pytest.mark.parametrize(
    "make_text",
    [
        str,
        lambda index: f"{index * 2654435761 % 2**32:x}",
        lambda index: f"exam/subject_{index % 300}/a long shared middle/{index}",
        lambda index: f"{index % 2}{'same' * 40}{index}",
        lambda index: (
            ["", "a", "a\0", "é", "z", "\uffff", "🙂"][index % 7] + "x" * (index % 11) + str(index // 77 or "")
        ),
        lambda index: ["b", "", "é", "B"][index % 4],
    ],
)
def test_rank_texts_follows_utf8_byte_order(make_text):
    texts = [make_text(index) for index in np.random.default_rng(0).integers(0, 20_000, 30_000).tolist()]
    rank = {text: index for index, text in enumerate(sorted(set(texts), key=str.encode))}
    for columns in (
        [texts],
        [texts, texts],
        [texts, texts[::-1]],
        [texts[:15_000], texts[15_000:]],
        [texts[:9], texts],
        [texts, texts[::-1], sorted(texts)],
        [sorted(set(texts), reverse=True), texts],
    ):
        actual = rank_texts([pl.Series(column, dtype=pl.String) for column in columns])
        assert [ranks.tolist() for ranks in actual] == [[rank[text] for text in column] for column in columns]
