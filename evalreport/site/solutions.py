"""The solutions to a lesson's exercises: collapsed on the page, and moved to the end of the downloadable notebook."""

import re
from collections.abc import Sequence
from itertools import groupby

from evalreport.site.cells import (
    NO_DOWNLOAD_TAG,
    NotebookCell,
    assign_cell_ids,
    create_code_cell,
    create_markdown_cell,
    get_tags,
)

_SOLUTION_TAG = "solution"
_HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
_EXERCISE_TITLE = re.compile(r"^#{3,} (.+)|^\*\*(.+?)\*\*", re.MULTILINE)
_TOP_LEVEL_DEFINITION = re.compile(r"^(?:def|class) (\w+)|^([\w, ]+)=|\bimport (.+)", re.MULTILINE)


def collapse_solutions(cells: Sequence[NotebookCell]) -> list[NotebookCell]:
    """Return `cells` with each group of consecutive solution cells inside one <details> element."""
    opening = create_markdown_cell('<details class="er-solution"><summary>Show a solution</summary>', NO_DOWNLOAD_TAG)
    closing = create_markdown_cell("</details>", NO_DOWNLOAD_TAG)
    page_cells: list[NotebookCell] = []
    for is_solution, group in groupby(cells, lambda cell: _SOLUTION_TAG in get_tags(cell)):
        if is_solution:
            page_cells += [opening, *group, closing]
        else:
            page_cells += group
    return assign_cell_ids(page_cells)


def move_solutions_to_end(cells: Sequence[NotebookCell]) -> list[NotebookCell]:
    """Return `cells` with the solutions in a final section, and an empty code cell where each solution was."""
    solution_mask = _mask_solution_cells(cells)
    lesson_cells: list[NotebookCell] = []
    solution_cells: list[NotebookCell] = []
    solution_count = 0
    for is_solution, index_group in groupby(range(len(cells)), lambda index: solution_mask[index]):
        indices = list(index_group)
        group = [cells[index] for index in indices]
        if not is_solution:
            lesson_cells += group
            continue

        solution_count += 1
        titles = _EXERCISE_TITLE.findall(lesson_cells[-1]["source"]) if lesson_cells else []
        title = "".join(titles[-1]).rstrip(".") if titles else f"Exercise {solution_count}"
        solution_cells.append(create_markdown_cell(f"### {title}"))
        solution_cells += [cell | {"metadata": {}} for cell in group]

        later_cells = [cells[index] for index in range(indices[-1], len(cells)) if not solution_mask[index]]
        undefined_names = (
            _find_identifiers(later_cells) - _find_defined_names(lesson_cells) - _find_defined_names(later_cells)
        )
        lesson_cells.append(create_code_cell(""))
        if undefined_names & _find_defined_names(group):
            lesson_cells += [_create_hidden_copy(cell) for cell in group if cell["cell_type"] == "code"]

    if not solution_cells:
        return lesson_cells
    heading = create_markdown_cell("## Solutions\n\nTry each exercise before you read on.")
    return [*lesson_cells, heading, *solution_cells]


def _mask_solution_cells(cells: Sequence[NotebookCell]) -> list[bool]:
    """Return for each cell whether it is tagged as a solution, or is hidden code under an "exercise" heading."""
    heading = ""
    solution_mask = []
    for cell in cells:
        if cell["cell_type"] == "markdown":
            heading = "".join(_HEADING.findall(cell["source"])) or heading
        tags = get_tags(cell)
        is_hidden_code = cell["cell_type"] == "code" and "hide-cell" in tags
        solution_mask.append(_SOLUTION_TAG in tags or (is_hidden_code and "exercise" in heading.lower()))
    return solution_mask


def _create_hidden_copy(cell: NotebookCell) -> NotebookCell:
    return create_code_cell("# The solution, since later cells need it.\n" + cell["source"], "hide-cell")


def _join_code(cells: Sequence[NotebookCell]) -> str:
    return "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "code")


def _find_identifiers(cells: Sequence[NotebookCell]) -> set[str]:
    """Return every word in the code, a superset of the names that it uses."""
    return set(re.findall(r"\w+", _join_code(cells)))


def _find_defined_names(cells: Sequence[NotebookCell]) -> set[str]:
    """Return the names that the code imports, or assigns or defines at the top level."""
    matches = _TOP_LEVEL_DEFINITION.findall(_join_code(cells))
    return {name for groups in matches for name in re.findall(r"\w+", " ".join(groups))}
