"""Prompts in a system column, and directories in ids and slice values, are not published as names."""

import hashlib

import pytest
from support import make_ids

import evalreport
from evalreport.preprocessing.redaction import IdRedactor, is_prose, redact_values


@pytest.mark.parametrize(
    "name",
    [
        "GPT-4o",
        "Claude 3.5 Sonnet (temp. 0.2)",
        "prompt v2 with few-shot examples",
        "RAG vs. Base",
        "/a/b" * 40,
        "通义千问",
    ],
)
def test_system_name_is_not_prose(name):
    assert not is_prose(name)


@pytest.mark.parametrize(
    "prompt",
    [
        "Be brief.",
        "You are a teller",
        "Rules:\nnone",
        "a b c d e f g h i",
        "Never lie. Use code 7",
        "请保密。",
        "x" * 101,
    ],
)
@pytest.mark.parametrize("column", ["system", "model"])
def test_prose_names_a_system_only_if_declared(column, prompt):
    run = {"id": make_ids(4), column: [prompt] * 4, "score": [1, 0] * 2}
    assert evalreport.score(run).systems == ["run"]
    assert evalreport.score(run, system=column).systems == [prompt]


@pytest.mark.parametrize("prompts", [["secret"] * 4, ["secret one", "secret two"] * 2])
def test_system_of_chat_log_is_the_prompt(prompts):
    run = {"id": make_ids(4), "system": prompts, "model": ["m"] * 4, "messages": ["hello"] * 4, "score": [1, 0] * 2}
    assert evalreport.score(run).systems == ["m"]


def test_long_table_with_messages_keeps_its_systems():
    run = {"id": make_ids(2) * 2, "system": ["a", "a", "b", "b"], "messages": ["hello"] * 4, "score": [1, 0] * 2}
    assert evalreport.score(run).systems == ["a", "b"]


@pytest.mark.parametrize(
    "path",
    [
        "/data/alice/1.wav",
        r"C:\Users\alice\1.wav",
        r"\\server\alice\1.wav",
        "file:///home/alice/1.wav",
        "~/alice/1.wav",
        "test_load[/home/alice/1.wav]",
        "task//home/alice/1.wav",
        "task/C:/Users/alice/1.wav",
    ],
)
def test_id_with_absolute_path_is_hashed(path):
    assert IdRedactor().redact([path]) == [hashlib.sha256(path.encode()).hexdigest()[:16]]


def test_ids_without_local_paths_are_unchanged():
    ids = ["HumanEval/1", "tests/a.py::test_b[1/2]", "https://example.org/a/b", "/v1/chat/completions"]
    assert IdRedactor().redact(ids) == ids


def test_slice_value_keeps_only_the_last_path_component():
    values = ["/data/user=alice/a.txt", r"C:\Users\Smith, Alice\b.txt", "/home/alice/topics/", "billing/refunds"]
    assert redact_values(values) == ["a.txt", "b.txt", "topics", "billing/refunds"]
