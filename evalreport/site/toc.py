"""Builds the table of contents: the user's `_toc.yml`, plus the reports and the pages that it omits."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from evalreport.site.settings import read_yaml_mapping

PAGE_SUFFIXES = (".md", ".ipynb", ".rst")
REPORT_INDEX_PAGE = "studies/index"
_ROOT_PAGE_NAMES = ("index", "intro", "README")


def strip_page_suffix(path: str) -> str:
    """Return Sphinx's name for the page at `path`, or the path itself if it is not a page."""
    posix_path = PurePosixPath(path)
    return str(posix_path.with_suffix("") if posix_path.suffix in PAGE_SUFFIXES else posix_path)


def build_toc(book_directory: Path, user_pages: Sequence[str], report_pages: Sequence[str]) -> dict[str, Any]:
    """Return the content of a `_toc.yml` that lists every page. Page names have no suffix."""
    toc_path = book_directory / "_toc.yml"
    user_toc = read_yaml_mapping(toc_path) if toc_path.is_file() else {}
    root = user_toc.get("root") or next((name for name in _ROOT_PAGE_NAMES if name in user_pages), REPORT_INDEX_PAGE)
    parts = list(user_toc.get("parts") or [])
    if chapters := user_toc.get("chapters") or user_toc.get("sections"):
        parts.append({"chapters": chapters})
    listed_patterns = [str(root), *_iter_page_patterns(parts)]

    def is_listed(page: str) -> bool:
        return any(fnmatchcase(page, pattern) or page == pattern for pattern in listed_patterns)

    unlisted_by_caption = {"Reports": [page for page in report_pages if not is_listed(page)]}
    for page in user_pages:
        if not is_listed(page):
            unlisted_by_caption.setdefault(_derive_caption(page), []).append(page)
    for caption, pages in unlisted_by_caption.items():
        if pages:
            _append_chapters(parts, caption, pages)

    toc = {"format": "jb-book", "root": root}
    if "defaults" in user_toc:
        toc["defaults"] = user_toc["defaults"]
    if parts:
        toc["parts"] = parts
    return toc


def _derive_caption(page: str) -> str:
    """Return the caption of the part for an unlisted page, from its top-level directory."""
    if "/" not in page:
        return "Pages"
    directory = PurePosixPath(page).parts[0]
    return "Reports" if directory == "studies" else directory.replace("_", " ").capitalize()


def _append_chapters(parts: list[Any], caption: str, pages: Sequence[str]) -> None:
    """Append `pages` to the part with this caption, which is added to `parts` if necessary."""
    part = next((part for part in parts if isinstance(part, dict) and part.get("caption") == caption), None)
    if part is None:
        part = {"caption": caption}
        parts.append(part)
    part["chapters"] = [*(part.get("chapters") or ()), *({"file": page} for page in dict.fromkeys(pages))]


def _iter_page_patterns(entry: Any) -> Iterator[str]:
    """Yield every `file` and `glob` value nested in `entry`, without its suffix."""
    if isinstance(entry, list):
        for child in entry:
            yield from _iter_page_patterns(child)
    elif isinstance(entry, dict):
        for key, value in entry.items():
            if key in ("file", "glob"):
                yield strip_page_suffix(str(value))
            else:
                yield from _iter_page_patterns(value)
