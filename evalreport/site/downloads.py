"""Writes each lesson's download: a self-contained notebook that renders and runs in standard Jupyter."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalreport.bundles.bundle import create_zip_archive
from evalreport.render.blocks import create_environment
from evalreport.site.cells import (
    NO_DOWNLOAD_TAG,
    NotebookCell,
    assign_cell_ids,
    create_code_cell,
    create_markdown_cell,
    get_tags,
)
from evalreport.site.lesson_page import LessonPage, SiteIndex
from evalreport.site.notebooks import KERNEL_SPEC
from evalreport.site.plain_markdown import convert_myst_to_markdown
from evalreport.site.solutions import move_solutions_to_end
from evalreport.utils.files import get_absolute_path, write_files
from evalreport.utils.version import VERSION

# A string literal, which may be a path, or an import, which may be of a local module.
_FILE_REFERENCE = re.compile(r"""(["'])(?P<path>[^"'\n\0]{1,200})\1|^(?:import|from) (?P<module>\w+)""", re.MULTILINE)
_HIDE_INPUT_TAGS = {"remove-cell", "remove-input", "hide-cell"}
_HIDE_OUTPUT_TAGS = {"remove-cell", "remove-output", "hide-cell"}
_EXECUTION_TAGS = {"raises-exception", "skip-execution"}


@dataclass
class DownloadWriter:
    book_directory: Path
    source_directory: Path
    """Sphinx's copy of the book."""
    html_directory: Path
    site_index: SiteIndex
    bundle_directories: Mapping[Path, Path]
    """Each study's published bundle, by the path of the study file."""
    install_command: str
    build_start_time: float
    """A file modified after this time is an output of a notebook, not an input."""

    def write_notebooks(self) -> dict[str, list[str]]:
        """Write every download. Return, by page name, the unpublished files that a lesson's code refers to."""
        executed_directory = self.html_directory.with_name("jupyter_execute")
        unpublished_by_page = {}
        for path in sorted(executed_directory.rglob("*.ipynb")):
            relative_path = path.relative_to(executed_directory)
            page_name = relative_path.with_suffix("").as_posix()
            page = LessonPage(page_name, self.site_index, self.source_directory, executed_directory)
            cells = [
                _convert_cell(cell | {"source": "".join(cell["source"])}, page)
                for cell in json.loads(path.read_bytes())["cells"]
                if _is_in_download(cell)
            ]
            data_files, unpublished_files = self._resolve_file_references(page_name, cells)
            if unpublished_files:
                unpublished_by_page[page_name] = unpublished_files

            header_cells = [create_markdown_cell(self._format_introduction(bool(data_files), unpublished_files))]
            if data_files:
                header_cells.append(_create_unpack_cell(get_absolute_path(self.book_directory / page_name), data_files))
            cells = assign_cell_ids(map(_apply_visibility_tags, [*header_cells, *move_solutions_to_end(cells)]))
            notebook = {"cells": cells, "metadata": {"kernelspec": KERNEL_SPEC}, "nbformat": 4, "nbformat_minor": 5}
            content = json.dumps(notebook, indent=1, ensure_ascii=False).encode()
            write_files(self.html_directory, {f"_sources/{relative_path}": content})
        return unpublished_by_page

    def _format_introduction(self, has_data: bool, unpublished_files: Sequence[str]) -> str:
        if self.install_command:
            instruction, command = "Install it with", self.install_command
        else:
            instruction, command = "Install it from a copy of its source, in that folder:", "pip install ."
        paragraphs = [
            f"**Before you start.** This notebook needs Python 3.15 or later and evalreport {VERSION}. {instruction}",
            f"    {command}",
            "If you have no Jupyter, `pip install jupyterlab` adds it and `jupyter lab` opens it. "
            "Then run the cells from the top.",
        ]
        if has_data:
            paragraphs.append("The next cell unpacks this lesson's data into a new folder beside the notebook.")
        if unpublished_files:
            names = ", ".join(f"`{name}`" for name in unpublished_files)
            paragraphs.append(f"The code also reads files that are not published; ask the author for {names}.")
        return "\n\n".join(paragraphs)

    def _resolve_file_references(
        self, page_name: str, cells: Sequence[NotebookCell]
    ) -> tuple[dict[Path, Path], list[str]]:
        """Return the published files to embed, and the names of the other files that the code refers to.

        The mapping is from a file's path as the lesson sees it to the file to read. References to a study are
        rewritten in `cells` to its bundle, which gives the same results without the private runs.
        """
        lesson_directory = get_absolute_path(self.book_directory / page_name).parent
        bundle_directories = {get_absolute_path(study): bundle for study, bundle in self.bundle_directories.items()}
        data_files = {
            get_absolute_path(self.book_directory / name): self.source_directory / name
            for name, linking_pages in self.site_index.linked_files.items()
            if page_name in linking_pages
        }
        unpublished_files: list[str] = []

        def resolve_reference(match: re.Match[str]) -> str:
            name = match["path"] or f"{match['module']}.py"
            path = get_absolute_path(lesson_directory / name)
            if bundle_directory := bundle_directories.get(path):
                unpacked_directory = path.with_name(f"{path.stem}-bundle")
                for file in bundle_directory.rglob("*"):
                    if file.is_file():
                        data_files[unpacked_directory / file.relative_to(bundle_directory)] = file
                study_path = Path(os.path.relpath(unpacked_directory / "study.yml", lesson_directory))
                return json.dumps(study_path.as_posix(), ensure_ascii=False)
            if path not in data_files and os.path.isfile(path) and path.stat().st_mtime < self.build_start_time:
                unpublished_files.append(name)
            return match[0]

        for cell in cells:
            if cell["cell_type"] == "code":
                cell["source"] = _FILE_REFERENCE.sub(resolve_reference, cell["source"])
        return data_files, list(dict.fromkeys(unpublished_files))


def _create_unpack_cell(lesson_path: Path, data_files: Mapping[Path, Path]) -> NotebookCell:
    """Return a cell that extracts `data_files` in their original layout, so that the lesson's relative paths work."""
    common_directory = Path(os.path.commonpath([lesson_path.parent, *data_files]))
    archive = create_zip_archive(
        {path.relative_to(common_directory).as_posix(): file.read_bytes() for path, file in data_files.items()}
    )
    template = create_environment(finalize=repr).get_template("unpack.py.j2")
    code = template.render(
        data_directory=f"{lesson_path.name}-{hashlib.sha256(archive).hexdigest()[:6]}",
        working_directory=lesson_path.parent.relative_to(common_directory).as_posix(),
        encoded_archive=base64.b64encode(archive).decode(),
    )
    return create_code_cell(code.strip(), "hide-cell")


def _is_in_download(cell: NotebookCell) -> bool:
    """Return whether to keep the cell. Code that the page removes is kept, since later cells may depend on it."""
    if cell["cell_type"] == "code":
        return NO_DOWNLOAD_TAG not in get_tags(cell)
    return cell["cell_type"] == "markdown" and not get_tags(cell) & {NO_DOWNLOAD_TAG, "remove-cell"}


def _convert_cell(cell: NotebookCell, page: LessonPage) -> NotebookCell:
    """Return the cell, modified in place, with MyST converted to Markdown and evalreport's HTML outputs removed."""
    if cell["cell_type"] == "markdown":
        page.attachments = dict(cell.get("attachments", {}))
        cell["source"] = convert_myst_to_markdown(cell["source"], page)
        if page.attachments:
            cell["attachments"] = page.attachments
        return cell
    for output in cell["outputs"]:
        # Jupyter strips styles, SVG and scripts from an untrusted notebook, so fall back to the text or PNG output.
        if 'class="evalreport"' in "".join(output.get("data", {}).get("text/html", ())):
            del output["data"]["text/html"]
    return cell


def _apply_visibility_tags(cell: NotebookCell) -> NotebookCell:
    """Return the cell with Jupyter Book's tags translated to Jupyter's metadata, and without execution counts."""
    if cell["cell_type"] != "code":
        return cell | {"metadata": {}}
    tags = get_tags(cell)
    metadata: dict[str, object] = {"tags": sorted(tags & _EXECUTION_TAGS)}
    if tags & _HIDE_INPUT_TAGS:
        metadata["jupyter"] = {"source_hidden": True}
    outputs = []
    if not tags & _HIDE_OUTPUT_TAGS:
        outputs = [
            output | {"execution_count": None} if "execution_count" in output else output for output in cell["outputs"]
        ]
    return cell | {"execution_count": None, "metadata": metadata, "outputs": outputs}
