import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
from support import CliResult

from evalreport.cli import run_cli


@pytest.fixture(scope="session")
def external_data():
    """Real harness logs and public data, which the project does not hold."""
    directory = os.environ.get("EVALREPORT_TEST_DATA")
    if not directory:
        pytest.skip("set EVALREPORT_TEST_DATA to the directory that contains harnesses/ and public/")
    assert Path(directory, "harnesses").is_dir(), f"{directory} does not contain the test data"
    return Path(directory)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty temporary directory, set as the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(working_directory, capsys):
    """Run the command line in this process. String arguments are split at spaces; paths are not."""

    def run_command(*arguments):
        words = [word for part in arguments for word in (part.split() if isinstance(part, str) else [str(part)])]
        return CliResult(run_cli(words), *capsys.readouterr())

    return run_command
