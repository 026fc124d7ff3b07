"""Windows-specific behaviour, simulated on any platform."""

import errno

import click
from support import write_run

from evalreport.cli import expand_wildcards


def test_wildcards_expand_in_sorted_order(working_directory):
    for name in ("b.csv", "a.csv", "run[1].tsv"):
        write_run(name, [1])
    literal_arguments = ["run[1].tsv", "--limit", "-20%", "--title", "why?"]
    assert expand_wildcards(["*.csv", *literal_arguments]) == ["a.csv", "b.csv", *literal_arguments]


def test_closed_pipe_preserves_verdict_exit_code(cli, monkeypatch):
    def raise_closed_pipe_error(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    runs = write_run("baseline.csv", [1] * 200), write_run("new.csv", [0] * 200)
    monkeypatch.setattr(click, "echo", raise_closed_pipe_error)
    monkeypatch.setattr("os.dup2", lambda *_: None)
    monkeypatch.setattr("sys.stdout.fileno", lambda: 1)
    assert cli("decide", *runs, "--limit -0.03").exit_code == 1
