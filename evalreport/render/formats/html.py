"""Renders document parts as HTML, for a file or a notebook, or as MyST for the site."""

from collections.abc import Iterable
from itertools import groupby

from markupsafe import Markup

from evalreport.render import escape
from evalreport.render.blocks import render_html
from evalreport.render.document import Part, Section, drop_empty_parts
from evalreport.render.formats.html_table import render_table
from evalreport.render.table import get_tone

MAX_TITLE_LENGTH = 200


def render_parts(parts: Iterable[Part], depth: int, case_browser_id: str = "") -> str:
    """Return an HTML fragment whose top headings have level `depth`.

    With `case_browser_id`, table cells link to their cases in the element of that id.
    """
    return render_html(
        "parts",
        parts=drop_empty_parts(parts),
        depth=depth,
        case_browser_id=case_browser_id,
        get_tone=get_tone,
        render_table=render_table,
        render_text=_render_text,
    )


def _render_text(text: str) -> Markup:
    """Return escaped `text`, with each run of words joined by no-break spaces in a span that does not wrap."""
    words: list[str] = []
    for word in text.split(" "):
        escaped_word = escape.escape_control_characters(word)
        if escape.NO_BREAK_SPACE in word:
            words.append(Markup('<span class="er-whole">{}</span>').format(escaped_word))
        else:
            words.append(escaped_word)
    return Markup(" ").join(words)


def render_myst(document: Section, case_browser_id: str = "") -> str:
    """Return a MyST page. Headings are MyST, for the site's navigation; the rest is raw HTML."""
    blocks = [f"# {_format_myst_title(document)}"]
    for _, group in groupby(drop_empty_parts(document.parts), _get_block_key):
        first_part, *other_parts = group
        if isinstance(first_part, Section) and first_part.title:
            blocks.append(f"## {_format_myst_title(first_part)}")
            first_part = first_part._replace(title="")
        blocks.append(wrap_raw_html(render_parts([first_part, *other_parts], 2, case_browser_id)))
    return "\n\n".join(blocks)


def _get_block_key(part: Part) -> int | None:
    """Return a key that is unique to each titled section, and shared by all other parts."""
    return id(part) if isinstance(part, Section) and part.title else None


def wrap_raw_html(html: str) -> str:
    """Return a MyST `raw` directive that contains `html`."""
    return escape.format_code_block(f'<div class="evalreport">\n{html.strip()}\n</div>', "{raw} html")


def _format_myst_title(section: Section) -> str:
    return escape.escape_myst(escape.truncate_middle(section.title, MAX_TITLE_LENGTH))
