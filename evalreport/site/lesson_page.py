"""Resolves a lesson's links, images and glued values into Markdown that works outside the site."""

import base64
import json
import mimetypes
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec
lazy from myst_nb.core.variables import format_plain_text  # type: ignore[import-untyped]

from evalreport.site.toc import strip_page_suffix

_MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*<|$]|\b_|_\b|\](?=\()")


class SiteIndex(msgspec.Struct):
    """Cross-reference data exported from Sphinx. A page's name is its path in the book, without the suffix."""

    base_url: str
    titles: dict[str, str]
    """By page name."""
    labels: dict[str, tuple[str, str, str]]
    """Each label's page name, anchor and title."""
    linked_files: dict[str, list[str]]
    """For each downloadable file, the names of the pages that link to it."""
    substitutions: dict[str, str]


@dataclass
class LessonPage:
    """The context in which one lesson's references are resolved. Each `render_` method returns Markdown."""

    name: str
    site_index: SiteIndex
    source_directory: Path
    executed_directory: Path
    """Where MyST-NB writes the executed notebooks and their glued values."""
    attachments: dict[str, dict[str, str]] = field(default_factory=dict)
    """The images of the cell being converted, in the notebook format. Rendering an image adds to it."""

    def render_glued_value(self, reference: str) -> str:
        """Render the value that a notebook stored with `glue`. `reference` is `[NOTEBOOK::]KEY[:FORMAT]`."""
        notebook, _, key_and_format = reference.rpartition("::")
        key, _, format_spec = key_and_format.partition(":")
        page_name = self._resolve_page_name(notebook) if notebook else self.name
        glued_values = json.loads((self.executed_directory / f"{page_name}.glue.json").read_bytes())
        data: dict[str, Any] = glued_values[key]["data"]
        if "image/png" in data:
            return self._attach_image("", "image/png", data["image/png"])
        if "text/markdown" in data:
            return str(data["text/markdown"])
        text = format_plain_text(data.get("text/plain", ""), format_spec or "s")
        if "\n" in text:
            return f"~~~~\n{text}\n~~~~"
        return _MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", text)

    def render_link(self, text: str, target: str) -> str:
        """Render an absolute link or, without a base URL, a text that templates/downloads.js turns into one."""
        if re.match(r"https?:|mailto:", target):
            return f"[{text or target}]({target})"
        index = self.site_index
        path, _, anchor = unquote(re.sub("^(project|path):", "", target)).partition("#")
        page_name = self._resolve_page_name(path) if path else self.name
        title = index.titles.get(page_name, posixpath.basename(path))
        label = (path or anchor).lower()
        # A page takes precedence over a label of the same name.
        if label in index.labels and not (path and page_name in index.titles):
            page_name, anchor, title = index.labels[label]
        # %s is the placeholder for the number in a {numref} role.
        text = text.replace("%s", "").strip() or title
        if page_name == self.name or self._resolve_path(path) in index.linked_files:
            return text

        url = quote(f"{page_name}.html" if page_name in index.titles else self._resolve_path(path))
        if anchor:
            url += f"#{quote(anchor)}"
        if index.base_url:
            return f"[{text}]({index.base_url.rstrip('/')}/{url})"
        return f"{text} (on the site: {url})"

    def render_image(self, alt_text: str, target: str) -> str:
        """Render an image, as an attachment if it is a file of the book."""
        path = self.source_directory / self._resolve_path(unquote(target))
        if not path.is_file():
            return f"![{alt_text}]({target})"
        mime_type = mimetypes.guess_file_type(path)[0] or "image/png"
        return self._attach_image(alt_text, mime_type, base64.b64encode(path.read_bytes()).decode())

    def render_substitution(self, name: str) -> str:
        return self.site_index.substitutions.get(name, "")

    def read_file(self, target: str) -> str:
        return (self.source_directory / self._resolve_path(target)).read_text(encoding="utf-8")

    def _attach_image(self, alt_text: str, mime_type: str, base64_data: str) -> str:
        name = f"picture-{len(self.attachments) + 1}"
        self.attachments[name] = {mime_type: base64_data}
        return f"![{alt_text}](attachment:{name})"

    def _resolve_path(self, path: str) -> str:
        """Return `path` relative to the book. It is relative to this page unless it starts with a slash."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.name), path)).lstrip("/")

    def _resolve_page_name(self, path: str) -> str:
        return strip_page_suffix(self._resolve_path(path))
