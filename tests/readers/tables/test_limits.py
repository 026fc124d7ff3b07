"""Input that exceeds a size limit is rejected within bounded memory and CPU time."""

import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from support import CliResult, make_ids, write_csv, write_run

from evalreport.utils import limits

resource = pytest.importorskip("resource")
MEMORY_LIMIT_BYTES = 3 << 30


def run_with_resource_limits(*arguments):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    process = subprocess.run(
        [sys.executable, "-m", "evalreport", *arguments], capture_output=True, text=True, preexec_fn=set_resource_limits
    )
    return CliResult(process.returncode, process.stdout, process.stderr)


def write_gzip_bomb():
    Path("run.csv.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 400)
    return ["run.csv.gz"]


def write_oversized_workbook():
    with zipfile.ZipFile("run.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = 3 << 30
    return ["run.xlsx"]


def write_workbook_with_distant_cell():
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "id", 1
    workbook.save("run.xlsx")
    return ["run.xlsx"]


def write_parquet_over_row_limit():
    pl.select(id=pl.repeat(1, limits.MAX_ROWS + 1), score=1).write_parquet("run.parquet")
    return ["run.parquet"]


def write_csv_over_row_limit():
    Path("run.csv").write_text("id,score\n" + "a,1\n" * (limits.MAX_ROWS + 1))
    return ["run.csv"]


def make_text_writer(name, make_content, *options):
    def write():
        Path(name).write_text(make_content())
        return [name, *options]

    return write


def make_yaml_alias_bomb():
    return "runs: [a.csv]\nk0: &k0 [x, x]\n" + "".join(
        f"k{index}: &k{index} [{f'*k{index - 1}, ' * 9}]\n" for index in range(1, 25)
    )


@pytest.mark.parametrize(
    "write_input",
    [
        write_gzip_bomb,
        write_oversized_workbook,
        write_workbook_with_distant_cell,
        write_parquet_over_row_limit,
        write_csv_over_row_limit,
        make_text_writer("run.csv", lambda: f"id,{','.join(make_ids(60_000))}\na{',1' * 60_000}\n"),
        make_text_writer("run.jsonl", lambda: '{"id": 1, "a": ' + '{"a": ' * 40 + "1" + "}" * 41),
        make_text_writer(
            "run.jsonl", lambda: "".join(f'{{"id": {index}, "k{index}": 1}}\n' for index in range(50_000))
        ),
        make_text_writer("study.yml", lambda: "runs: " + "[" * 100_000),
        make_text_writer("study.yml", make_yaml_alias_bomb),
        lambda: [write_run("run.csv", [1] * 4000, g=make_ids(2000) * 2), "--by", "g"],
        lambda: [write_run("run.csv", [1] * 300, system=make_ids(300))],
        lambda: [
            write_csv("run.csv", id=[*make_ids(30_000), *["a"] * 30_000], trial=range(60_000), score=[1] * 60_000)
        ],
    ],
)
def test_input_over_limit_is_rejected(working_directory, write_input):
    run_with_resource_limits("score", *write_input()).assert_input_error("limit of")


def test_nesting_beyond_parser_recursion_limit_is_rejected(working_directory):
    Path("run.jsonl").write_text('{"id": 0}\n' * 9999 + '{"id": 1, "a": ' + '{"a": ' * 300_000 + "1" + "}" * 300_001)
    run_with_resource_limits("score", "run.jsonl").assert_input_error("nested")


def test_nesting_limit_does_not_apply_to_json_arrays(working_directory):
    Path("run.jsonl").write_text('{"id": 1, "score": 1, "trace": ' + "[" * 300 + "]" * 300 + "}")
    assert run_with_resource_limits("score", "run.jsonl", "--json").json["scores"][0]["estimate"] == 1


def test_progress_shows_only_on_a_terminal():
    import pty

    script = (
        "import time; from evalreport.utils import progress; progress.DISPLAY_DELAY_SECONDS = 0\n"
        "with progress.show_status(): progress.set_status('Reading'); time.sleep(0.5)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
    controller_fd, terminal_fd = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal_fd, check=True)
    assert b"Reading" in os.read(controller_fd, 4096)


def test_closed_stdout_pipe_preserves_exit_code(working_directory):
    runs = write_run("baseline.csv", [1] * 200), write_run("new.csv", [1] * 200)
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [sys.executable, "-m", "evalreport", "decide", *runs, "--limit", "-0.03"], stdout=writer, stderr=subprocess.PIPE
    )
    assert (process.returncode, process.stderr) == (0, b"")
