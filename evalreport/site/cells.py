"""Helpers for notebook cells in their JSON form."""

from collections.abc import Iterable
from typing import Any

type NotebookCell = dict[str, Any]

NO_DOWNLOAD_TAG = "no-download"
"""Marks a cell that is on the page but not in the downloadable notebook."""


def create_markdown_cell(text: str, *tags: str) -> NotebookCell:
    return {"cell_type": "markdown", "metadata": {"tags": list(tags)} if tags else {}, "source": text}


def create_code_cell(code: str, *tags: str) -> NotebookCell:
    return create_markdown_cell(code, *tags) | {"cell_type": "code", "execution_count": None, "outputs": []}


def get_tags(cell: NotebookCell) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


def assign_cell_ids(cells: Iterable[NotebookCell]) -> list[NotebookCell]:
    """Return copies of `cells` with sequential ids, which keep a build reproducible."""
    return [cell | {"id": f"cell-{number}"} for number, cell in enumerate(cells, 1)]
