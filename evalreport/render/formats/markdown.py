"""Formats document parts as GitHub Flavored Markdown."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from evalreport.render.blocks import create_environment
from evalreport.render.document import CodeList, Link, Part, RichText, drop_empty_parts
from evalreport.render.escape import escape_markdown, format_code_block, format_code_span, truncate_middle
from evalreport.render.table import Table

_MAX_CODE_LENGTH = 120


class MarkdownFormatter(NamedTuple):
    max_items: int | None = 200
    """The maximum length of a table or a list of ids; `None` for no limit."""
    max_text_length: int = 5000

    def format_parts(self, parts: Iterable[Part]) -> str:
        return self._render_parts(drop_empty_parts(parts))

    def _render_parts(self, parts: list[Part]) -> str:
        environment = create_environment()
        environment.filters.update(format_text=self._format_text, format_code_block=format_code_block)
        template = environment.get_template("parts.md.j2")
        text = template.render(parts=parts, max_items=self.max_items)
        return re.sub(r"\n{3,}", "\n\n", text).strip()

    def format_table(self, table: Table) -> str:
        """Return the table with all of its rows, regardless of `max_items`."""
        return self._replace(max_items=None)._render_parts([table] if table.rows or table.record_keys else [])

    def _format_text(self, text: RichText) -> str:
        fragments = [text] if isinstance(text, str) else text
        return "".join(map(self._format_fragment, fragments)).strip()

    def _format_fragment(self, fragment: str | CodeList | Link) -> str:
        if isinstance(fragment, CodeList):
            max_length = min(self.max_text_length, _MAX_CODE_LENGTH)
            spans = [format_code_span(truncate_middle(text, max_length)) for text in fragment.texts[: self.max_items]]
            return ", ".join(spans) + fragment.format_omitted_count(self.max_items)
        if isinstance(fragment, Link):
            return f"[{fragment.text}]({fragment.target})"
        text = escape_markdown(truncate_middle(fragment, self.max_text_length))
        # Escaping strips the spaces that separate the fragment from its neighbours.
        if fragment.startswith(" "):
            text = " " + text
        if fragment.endswith(" "):
            text += " "
        return text
