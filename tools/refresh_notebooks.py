"""Executes notebooks and stores their text outputs, which nbval compares.

Usage: python tools/refresh_notebooks.py [NOTEBOOK ...]
The default is every notebook in the book.
"""

import sys
import tempfile
from pathlib import Path

import nbformat

from evalreport.site.notebooks import execute_notebooks_in_background
from evalreport.utils.files import write_atomically


def remove_non_text_outputs(notebook: nbformat.NotebookNode) -> None:
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if "data" in output:
                output.data = {
                    mime_type: data for mime_type, data in output.data.items() if mime_type.endswith("text/plain")
                }
                output.metadata.pop("image/png", None)


def main() -> None:
    paths = [Path(name) for name in sys.argv[1:]] or sorted(Path("book").glob("[!._]*/*.ipynb"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_paths = {path: Path(temporary_directory, str(index)) for index, path in enumerate(paths)}
        with execute_notebooks_in_background(output_paths):
            print(*paths, sep="\n")
        for path, output_path in output_paths.items():
            notebook = nbformat.read(output_path, 4)
            remove_non_text_outputs(notebook)
            write_atomically(path, f"{nbformat.writes(notebook)}\n".encode())


if __name__ == "__main__":
    main()
