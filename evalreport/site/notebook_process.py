"""A subprocess that executes notebooks, with warnings as errors.

Usage: python -m evalreport.site.notebook_process INPUT OUTPUT [INPUT OUTPUT ...]
On the first failure it prints the message to standard output and exits with status 2.
"""

import re
import subprocess
import sys
from itertools import batched
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from evalreport.render.blocks import build_notebook_style
from evalreport.site.notebooks import KERNEL_SPEC
from evalreport.utils.errors import InputError

CELL_TIMEOUT_SECONDS = 1800
_MAX_MESSAGE_LENGTH = 600
_ANSI_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")


class _CurrentInterpreterKernelManager(AsyncKernelManager):
    """Ignores the installed kernels, which may belong to other environments."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def _read_notebook(path: Path) -> Any:
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8"), 4)  # type: ignore[no-untyped-call]
        notebook.cells = list(notebook.cells)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"{path}: not a notebook ({str(error)[:120]}); save it again from Jupyter") from None
    return notebook


def _execute_notebook(notebook: Any, path: Path) -> None:
    """Execute `notebook` in place, with the directory of `path` as the working directory."""
    cell_number = 0

    def record_cell_number(cell: Any, cell_index: int) -> None:
        nonlocal cell_number
        cell_number = cell_index + 1

    client = NotebookClient(
        notebook,
        kernel_name="python3",
        kernel_manager_class=_CurrentInterpreterKernelManager,
        extra_arguments=["--ext=evalreport.site.kernel_extension"],
        timeout=CELL_TIMEOUT_SECONDS,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
        on_cell_start=record_cell_number,
    )
    try:
        client.execute(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except CellExecutionError as error:
        message = _ANSI_COLOR_CODE.sub("", error.evalue)[:_MAX_MESSAGE_LENGTH]
        raise InputError(f"{path}: cell {cell_number} failed with {error.ename}: {message}") from None
    except CellTimeoutError, DeadKernelError:
        raise InputError(
            f"{path}: cell {cell_number} crashed Python, or ran for over {CELL_TIMEOUT_SECONDS} s"
        ) from None
    except RuntimeError as error:
        raise InputError(f"{path}: could not be run ({error}); check that it runs in Jupyter") from None


def _reject_warnings(notebook: Any, path: Path) -> None:
    """Raise InputError if any cell wrote to standard error."""
    for number, cell in enumerate(notebook.cells, 1):
        for output in cell.get("outputs", ()):
            if output.get("name") == "stderr":
                warning = _ANSI_COLOR_CODE.sub("", output.text).strip()[:_MAX_MESSAGE_LENGTH]
                raise InputError(f"{path}: cell {number} gave a warning; remove its cause or silence it:\n{warning}")


def _normalize_notebook(notebook: Any) -> None:
    """Remove timestamps and random ids, and the inline style sheet, which the site includes once."""
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)
    notebook.metadata.kernelspec = KERNEL_SPEC
    for number, cell in enumerate(notebook.cells, 1):
        cell.id = f"cell-{number}"
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", ()):
            if "text/html" in output.get("data", ()):
                output.data["text/html"] = output.data["text/html"].replace(build_notebook_style(), "")


def main() -> None:
    try:
        for input_path, output_path in batched(map(Path, sys.argv[1:]), 2, strict=True):
            notebook = _read_notebook(input_path)
            _execute_notebook(notebook, input_path)
            _reject_warnings(notebook, input_path)
            _normalize_notebook(notebook)
            output_path.write_bytes(nbformat.writes(notebook).encode())  # type: ignore[no-untyped-call]
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(2)


if __name__ == "__main__":
    main()
