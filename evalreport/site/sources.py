"""Assembles Sphinx's source directory from the book, the external page directories, and the studies' pages."""

import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import yaml

from evalreport.render import blocks
from evalreport.render.formats import html
from evalreport.site.plain_markdown import INLINE_MARKUP
from evalreport.site.studies import BuiltStudy
from evalreport.site.toc import PAGE_SUFFIXES, REPORT_INDEX_PAGE, build_toc
from evalreport.utils.errors import InputError
from evalreport.utils.files import get_absolute_path, write_files

_DATA_SUFFIXES = (".jsonl", ".ndjson", ".eval", ".parquet", ".gz")


def copy_pages(
    book_directory: Path,
    external_directories: Mapping[str, Path],
    source_directory: Path,
    run_directories: Collection[Path] = (),
) -> dict[Path, Path]:
    """Copy the book, and each external directory under its name, into `source_directory`.

    Files in `run_directories` never become pages.
    Return the original file of each page, by its path relative to `source_directory`.
    """
    originals: dict[Path, Path] = {}
    directories_by_name = {"": book_directory, **external_directories}

    def select_ignored_names(directory: str, names: list[str]) -> list[str]:
        is_under_studies = Path(directory).is_relative_to(book_directory / "studies")
        ignored_suffixes: tuple[str, ...] = _DATA_SUFFIXES if is_under_studies else ()
        if any(map(get_absolute_path(directory).is_relative_to, run_directories)):
            ignored_suffixes += PAGE_SUFFIXES
        return [name for name in names if name.startswith(".") or name == "_build" or name.endswith(ignored_suffixes)]

    def copy_file(original: str, target: str) -> None:
        relative_path = Path(target).relative_to(source_directory)
        if os.path.exists(target):
            raise InputError(f"{original}: would replace {book_directory / relative_path}; rename one")
        shutil.copyfile(original, target)
        if relative_path.suffix in PAGE_SUFFIXES and not relative_path.parts[0].startswith("_"):
            originals[relative_path] = Path(original)

    for name, directory in directories_by_name.items():
        shutil.copytree(
            directory, source_directory / name, ignore=select_ignored_names, dirs_exist_ok=True, copy_function=copy_file
        )
    for page, original in originals.items():
        if page.suffix == ".md" and original != book_directory / page:
            (source_directory / page).write_bytes(_rewrite_links(original, page, directories_by_name).encode())
    return dict(sorted(originals.items()))


def add_study_pages(
    book_directory: Path, source_directory: Path, user_pages: Sequence[Path], studies: Sequence[BuiltStudy]
) -> None:
    """Write the studies' pages, the index of reports, and the table of contents into `source_directory`."""
    generated_files = {name: content for study in studies for name, content in study.pages.items()}
    for name in generated_files:
        if (source_directory / name).exists():
            raise InputError(f"{book_directory / name}: a study's page would replace this one; rename it")

    # Keep the index while anything links to it, so that deleting the last study does not break the build.
    has_index = bool(studies) or _has_report_index_link(source_directory, user_pages)
    report_pages = [REPORT_INDEX_PAGE, *(name.removesuffix(".md") for name in generated_files)] if has_index else []
    toc = build_toc(book_directory, [page.with_suffix("").as_posix() for page in user_pages], report_pages)
    if has_index or toc["root"] == REPORT_INDEX_PAGE:
        generated_files[f"{REPORT_INDEX_PAGE}.md"] = _render_report_index(source_directory, studies).encode()
    write_files(source_directory, generated_files | {"_toc.yml": yaml.safe_dump(toc).encode()})


def _has_report_index_link(source_directory: Path, user_pages: Sequence[Path]) -> bool:
    paths = [source_directory / "_toc.yml", *(source_directory / page for page in user_pages)]
    return any(path.is_file() and REPORT_INDEX_PAGE.encode() in path.read_bytes() for path in paths)


def _render_report_index(source_directory: Path, studies: Sequence[BuiltStudy]) -> str:
    """Return the list of reports, appended to the user's `studies/index.md` if there is one."""
    user_index = source_directory / f"{REPORT_INDEX_PAGE}.md"
    introduction = user_index.read_text(encoding="utf-8") if user_index.exists() else "# All reports"
    report_list = html.wrap_raw_html(blocks.render_html("studies", studies=studies))
    return f"{introduction}\n\n{report_list}\n"


def _rewrite_links(original: Path, page: Path, directories_by_name: Mapping[str, Path]) -> str:
    """Return an external page's text with its relative links adjusted to the site's layout.

    A link to a file outside `directories_by_name` becomes text, so that Sphinx does not publish the file.
    """

    def rewrite_link(match: re.Match[str]) -> str:
        path, separator, anchor = (match["target"] or "").strip("<>").partition("#")
        if not path or ":" in path:
            return match[0]
        target = get_absolute_path(original.parent / path)
        for name, directory in directories_by_name.items():
            if target.is_relative_to(get_absolute_path(directory)):
                site_path = name / target.relative_to(get_absolute_path(directory))
                new_path = Path(os.path.relpath(site_path, page.parent)).as_posix()
                return f"{match['image']}[{match['text']}](<{new_path}{separator}{anchor}>)"
        return match["text"]

    return INLINE_MARKUP.sub(rewrite_link, original.read_text(encoding="utf-8"))
