"""The document model: format-independent parts that `sections` builds and `formats` writes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from evalreport.render.table import Table
from evalreport.render.view import FindingsView
from evalreport.schema.details import Details
lazy from evalreport.render.charts.chart import Chart
lazy from evalreport.render.charts.registry import CHART_BUILDERS

type RichText = str | list[str | CodeList | Link]
"""A paragraph. The fragments of a list are concatenated with no separator."""

type Part = (
    RichText | Footnote | Callout | SummaryBlock | RuleEntry | ItemList | Table | Chart | Widget | Section | None
)
type Parts = Iterator[Part]


class PageContext(NamedTuple):
    """The data and options that sections are built from."""

    view: FindingsView
    details: Details | None = None
    """`None` selects the brief form, for a terminal or a notebook."""
    links: Mapping[str, str] = {}
    """URLs of related pages, under the keys "report", "memo" and "bundle"."""
    show_charts: bool = False
    """Whether the output format can show charts and widgets."""
    max_items: int = 200
    """The maximum length of a list."""
    verdict_only: bool = False
    """Omit the scores, as `evalreport decide` does."""

    def build_chart(self, chart_kind: str, metric: str = "") -> Chart | None:
        """Return a chart of `CHART_BUILDERS`, or None if the format shows no charts or there is nothing to draw."""
        if not self.show_charts:
            return None
        return CHART_BUILDERS[chart_kind](self.view, metric)


class CodeList(NamedTuple):
    """Ids or names set as inline code. `texts` are the first of `total` values."""

    texts: Sequence[str]
    total: int = 0

    def format_omitted_count(self, max_items: int | None = None) -> str:
        """Return " and N more" for the values beyond the first `max_items` of `texts`, or "" if there are none."""
        omitted_count = max(self.total, len(self.texts)) - len(self.texts[:max_items])
        return f" and {omitted_count:,} more" if omitted_count else ""


class Link(NamedTuple):
    text: str
    target: str


class Footnote(NamedTuple):
    """A paragraph in small print."""

    text: RichText


class Callout(NamedTuple):
    """An emphasized paragraph."""

    text: str
    style: str = ""
    """A verdict, "aside" for a warning, or empty for plain emphasis."""


class StatTile(NamedTuple):
    """One number in large type."""

    label: str
    value: str
    interval: str
    remark: str = ""
    flag: str = ""


class SummaryBlock(NamedTuple):
    """The main result. HTML shows `headline`, `tiles` and `caveat`; text formats show `full_text` instead."""

    full_text: str
    headline: str
    tiles: Sequence[StatTile] = ()
    caveat: str = ""


class RuleEntry(NamedTuple):
    """A rule's statement with its outcome and explanation."""

    outcome: str
    title: str
    lines: Sequence[RichText]


class ItemList(NamedTuple):
    lines: Sequence[RichText]
    numbered: bool = False


class Widget(NamedTuple):
    """HTML that needs a browser. Markdown shows the fixed-width `text` instead."""

    html: str
    text: str = ""


class Section(NamedTuple):
    title: str
    """An untitled section is not in the table of contents."""
    parts: Iterable[Part]
    summary: str = ""
    """If set, HTML collapses the section and shows this text."""
    anchor: str = ""


def create_collapsible(summary: str, *parts: Part) -> Section:
    """Return an untitled section that HTML collapses under `summary`."""
    return Section("", parts, summary)


def drop_empty_parts(parts: Iterable[Part]) -> list[Part]:
    """Return `parts` without the empty ones, recursively, so that builders need not check for emptiness."""
    result = []
    for part in parts:
        if isinstance(part, Section):
            part = part._replace(parts=drop_empty_parts(part.parts))
        if _has_content(part):
            result.append(part)
    return result


def _has_content(part: Part) -> bool:
    match part:
        case Section():
            return bool(part.parts)
        case Table():
            return bool(part.rows)
        case ItemList():
            return bool(part.lines)
        case Footnote():
            return bool(part.text)
    return bool(part)
