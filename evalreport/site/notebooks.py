"""Executes a book's notebooks in subprocesses, since nbclient installs its own SIGINT handler."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

from evalreport.utils.errors import InputError

KERNEL_SPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


@contextmanager
def execute_notebooks_in_background(output_paths: Mapping[Path, Path]) -> Iterator[None]:
    """Execute each notebook and write it to its output path, concurrently with the `with` block.

    Directories run in parallel. The notebooks of one directory run in sequence, since they may share files.
    Leaving the block waits for them, and raises InputError if one failed.
    """
    directories = list(dict.fromkeys(path.parent for path in output_paths))
    worker_count = os.cpu_count() or 1
    arguments_by_worker: dict[int, list[str]] = {}
    for input_path, output_path in output_paths.items():
        worker = directories.index(input_path.parent) % worker_count
        arguments_by_worker.setdefault(worker, []).extend([str(input_path), str(output_path)])

    with ExitStack() as stack:
        processes = []
        for arguments in arguments_by_worker.values():
            command = [sys.executable, "-P", "-m", "evalreport.site.notebook_process", *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE))
            stack.callback(process.terminate)
            processes.append(process)
        yield
        for process in processes:
            stdout, stderr = (stream.decode(errors="replace").strip() for stream in process.communicate())
            if process.returncode:
                cause = stderr.splitlines()[-1] if stderr else "killed"
                raise InputError(stdout or f"the notebooks could not be run ({cause})")
