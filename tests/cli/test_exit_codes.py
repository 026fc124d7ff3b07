"""Exit code 1 means "do not ship", so no error may produce it."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import write_run

from evalreport.cli import commands

FULL_DEVICE = Path("/dev/full")
SHIP = "decide old.csv new.csv --baseline old --limit -0.5"


@pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs a device that rejects every write")
@pytest.mark.parametrize(
    ("command", "unwritable_streams", "exit_code"),
    [
        ("score absent.csv", ["stderr"], 2),
        ("score --unknown-option", ["stderr"], 2),
        (SHIP, ["stdout", "stderr"], 2),
        (SHIP, ["stderr"], 0),
    ],
)
def test_unwritable_stream_does_not_exit_1(working_directory, command, unwritable_streams, exit_code):
    for name in ("old.csv", "new.csv"):
        write_run(name, [1, 1, 1, 0] * 50)
    with FULL_DEVICE.open("w") as device:
        streams = dict.fromkeys(unwritable_streams, device)
        process = subprocess.run([sys.executable, "-m", "evalreport", *command.split()], check=False, **streams)
    assert process.returncode == exit_code


class NativePanic(BaseException):
    """Like the PanicException of a Rust extension, which is no Exception."""


@pytest.mark.parametrize("error", [NativePanic("index out of bounds"), SystemExit(1), SystemExit(0)])
def test_panic_or_library_exit_is_an_error(cli, monkeypatch, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(commands, "_run_analysis", raise_error)
    result = cli(SHIP)
    assert result.exit_code == 2
    assert "not a verdict" in result.stderr
