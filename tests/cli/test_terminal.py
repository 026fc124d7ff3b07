"""Help, shell completion, and output on a terminal."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from support import LARKFIELD_STUDY, write_csv, write_run
from wcwidth import wcswidth

from evalreport.cli.commands import command_group


@pytest.fixture
def simulate_terminal(monkeypatch, capsys):
    def enable(column_count=100):
        monkeypatch.delenv("CI", raising=False)
        monkeypatch.setenv("COLUMNS", str(column_count))
        monkeypatch.setenv("NO_COLOR", "1")
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True, raising=False)

    return enable


@pytest.mark.parametrize("name", command_group.commands)
def test_help_leads_with_a_valid_example_and_lists_each_option_once(cli, name):
    command, help_text = command_group.commands[name], cli(name, "--help").stdout
    introduction, _, option_text = help_text.partition("Usual options:")
    examples = re.findall(rf"^  evalreport {name} (.*)", introduction, re.MULTILINE)
    assert examples
    assert "INPUTS" not in option_text
    for example in examples:
        command.make_context(name, shlex.split(example))
    flags = [parameter.opts[-1] for parameter in command.params if parameter.opts[-1].startswith("--")]
    assert sorted(re.findall(r"^  (?:-\w, )?(--[\w-]+)", option_text, re.MULTILINE)) == sorted([*flags, "--help"])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("dec", "plain,decide"),
        ("decide --lim", "plain,--limit"),
        ("score --better l", "plain,lower"),
        ("score r", "file,r"),
    ],
)
def test_bash_completion(words, expected):
    variables = {
        "_EVALREPORT_COMPLETE": "bash_complete",
        "COMP_WORDS": f"evalreport {words}",
        "COMP_CWORD": str(len(words.split())),
    }
    result = subprocess.run(
        [sys.executable, "-m", "evalreport"], env=os.environ | variables, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.strip()) == (0, expected)


@pytest.mark.parametrize("column_count", [60, 80, 120])
def test_output_fits_the_terminal_and_loses_no_interval(cli, simulate_terminal, column_count):
    names = [
        "Meta-Llama-3.1-70B-Instruct-Turbo",
        "日本語の大規模言語モデル 第二版 指示調整済み",
        "gemini-1.5-flash-002",
    ]
    for index, name in enumerate(names):
        write_run(f"runs/{name}.csv", [1] * (10 + 8 * index) + [0] * (29 - 8 * index) + [""])
    commands = [("compare runs",), ("compare", LARKFIELD_STUDY)]
    simulate_terminal(1000)
    wide_outputs = [cli(*command).stdout for command in commands]
    simulate_terminal(column_count)
    for command, wide_output in zip(commands, wide_outputs, strict=True):
        output = cli(*command).stdout
        assert max(map(wcswidth, output.splitlines())) <= column_count
        interval_pattern = r"\[-?[\d.]+, -?[\d.]+\]"
        assert sorted(re.findall(interval_pattern, output)) == sorted(re.findall(interval_pattern, wide_output))


def test_private_ids_appear_only_on_an_interactive_terminal(cli, simulate_terminal, monkeypatch):
    ids = [f"user{index}@example.org" for index in range(3)]
    files = write_csv("old.csv", id=ids, score=[1, 1, 1]), write_csv("new.csv", id=ids, score=[1, 0, 1])
    piped_output = cli("compare", *files).normalized_output
    assert "@" not in piped_output
    assert "--show id" in piped_output
    assert ids[1] in cli("compare --show id", *files).stdout

    simulate_terminal()
    for command in ("compare", "decide --limit -0.01"):
        output = cli(command, *files).stdout
        assert ids[1] in output
        assert "SHA-256" not in output
    for command in ("compare --json", "report -o -"):
        assert "example" not in cli(command, *files).stdout
    monkeypatch.setenv("CI", "true")
    assert "@" not in cli("compare", *files).stdout
