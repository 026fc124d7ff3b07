"""Atomic writes respect file permissions."""

from pathlib import Path

import pytest
from support import write_run

import evalreport


@pytest.mark.parametrize("name", ["signed.html", "signed.md", "link.html"])
def test_report_never_replaces_read_only_file(cli, name):
    read_only_path = Path("signed" + Path(name).suffix)
    read_only_path.write_text("signed off")
    read_only_path.chmod(0o444)
    Path("link.html").symlink_to("signed.html")
    cli("report", write_run("run.csv", [1, 0, 1]), "-o", name).assert_input_error(name, "read-only")
    assert (read_only_path.read_text(), read_only_path.stat().st_mode & 0o777) == ("signed off", 0o444)
    assert not list(Path().glob(".*"))


def test_chart_replaces_file_only_if_writable(working_directory):
    chart, path = evalreport.compare([1, 0, 1], [1, 1, 1]).forest(), Path("forest.svg")
    path.write_text("old")
    path.chmod(0o400)
    with pytest.raises(evalreport.InputError, match="read-only"):
        chart.save(path)
    path.chmod(0o600)
    chart.save(path)
    assert ("<svg" in path.read_text(), path.stat().st_mode & 0o777) == (True, 0o600)
