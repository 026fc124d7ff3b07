"""Renders a complete report or release memo as the text of a file."""

from collections.abc import Mapping
from typing import Literal

from markupsafe import Markup

from evalreport.render.blocks import render_html
from evalreport.render.document import PageContext, Section, drop_empty_parts
from evalreport.render.escape import truncate_middle
from evalreport.render.formats.html import MAX_TITLE_LENGTH, render_myst, render_parts
from evalreport.render.formats.markdown import MarkdownFormatter
from evalreport.render.sections.memo import build_memo
from evalreport.render.sections.report import build_report
from evalreport.render.sections.widgets import compute_case_browser_id
from evalreport.render.view import FindingsView
from evalreport.schema.details import Details
from evalreport.schema.findings import Findings
from evalreport.utils.errors import InputError, format_option

type OutputFormat = Literal["markdown", "html", "myst"]

# A GitHub comment holds at most 65,536 characters.
MAX_MEMO_BYTES = 64_000
# (max_items, max_text_length), tried in order until a Markdown memo fits.
_MEMO_SIZE_LIMITS = ((50, 1000), (20, 400), (6, 200), (2, 80))


def render_report(
    findings: Findings, details: Details, output_format: OutputFormat, links: Mapping[str, str] = {}
) -> str:
    """Return the full report. `links` may hold the URLs of its "memo" and "bundle"."""
    page = PageContext(FindingsView(findings), details, links, show_charts=output_format != "markdown")
    document = Section(findings.title, build_report(page))
    if output_format == "markdown":
        return MarkdownFormatter().format_parts([document]) + "\n"
    case_browser_id = compute_case_browser_id(page.view) if details.cases else ""
    if output_format == "myst":
        return render_myst(document, case_browser_id) + "\n"
    return _render_html_page(document, "report", case_browser_id)


def render_memo(findings: Findings, output_format: OutputFormat, links: Mapping[str, str] = {}) -> str:
    """Return the release memo. `links` may hold the URLs of its "report" and "bundle"."""
    if findings.decision is None:
        raise InputError(
            f"a memo needs a rule to decide by; give {format_option('limit', -0.03)}, or rules: in a study"
        )
    view = FindingsView(findings)
    title = f"Release memo: {findings.title}"
    for max_items, max_text_length in _MEMO_SIZE_LIMITS:
        page = PageContext(view, links=links, show_charts=output_format != "markdown", max_items=max_items)
        document = Section(title, build_memo(page))
        if output_format == "myst":
            return render_myst(document) + "\n"
        if output_format == "html":
            return _render_html_page(document, "memo")
        text = MarkdownFormatter(max_items, max_text_length).format_parts([document])
        if len(text.encode()) <= MAX_MEMO_BYTES:
            break
    return text + "\n"


def _render_html_page(document: Section, page_type: Literal["report", "memo"], case_browser_id: str = "") -> str:
    parts = drop_empty_parts(document.parts)
    toc_sections: list[Section] = []
    for index, part in enumerate(parts):
        if isinstance(part, Section) and part.title:
            section = part._replace(anchor=f"section-{len(toc_sections) + 1}")
            toc_sections.append(section)
            parts[index] = section
    return render_html(
        "page",
        title=truncate_middle(document.title, MAX_TITLE_LENGTH),
        body=Markup(render_parts(parts, 2, case_browser_id)),
        page_type=page_type,
        toc_sections=toc_sections,
    )
