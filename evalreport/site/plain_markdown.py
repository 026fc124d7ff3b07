"""Converts MyST to the Markdown dialect that Jupyter renders."""

import re
from html import escape
from textwrap import indent

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin

from evalreport.site.lesson_page import LessonPage

INLINE_MARKUP = re.compile(
    # A role or a code span.
    r"(?:\{(?P<role>[\w:+.-]+)\})?(?P<ticks>`+)(?P<content>.+?)(?P=ticks)"
    # A link or an image, with an inline target or a reference.
    r"|(?P<image>!?)\[(?P<text>(?:[^][]|\[[^][]*\])*)\]"
    r"""(?:\((?P<target><[^>]*>|(?:[^\s()]|\([^\s()]*\))+)(?:\s+"[^"]*")?\)|\[(?P<reference>[^][]*)\])"""
    r"|\{\{\s*(?P<substitution>\w+)\s*\}\}"
    # An escaped character or inline math, consumed so that nothing inside it matches.
    r"|\\.|\$[^$]+\$",
    re.DOTALL,
)
_PARSER = MarkdownIt().use(colon_fence_plugin).use(myst_block_plugin).use(dollarmath_plugin).use(front_matter_plugin)
_DIRECTIVE_HEADER = re.compile(r"\{([^}]+)\}\s*(.*)")
_DIRECTIVE_OPTIONS = re.compile(r"---\n.*?^---\n|(?::[\w-]+:[^\n]*\n)*", re.DOTALL | re.MULTILINE)
_TITLE_AND_TARGET = re.compile(r"(?P<title>.*?)\s*<(?P<target>[^<>]+)>", re.DOTALL)
_INVISIBLE_TOKEN_TYPES = ("myst_target", "myst_line_comment", "myst_block_break", "front_matter")
_LINK_ROLES = ("doc", "ref", "numref", "download", "any")
_SITE_ONLY_DIRECTIVES = ("toctree", "tableofcontents", "contents", "index", "bibliography", "eval-rst")
# The empty name is a colon fence without a directive.
_CONTAINER_DIRECTIVES = ("", "include", "div", "container", "only", "tab-set", "grid")


def convert_myst_to_markdown(myst: str, page: LessonPage) -> str:
    """Return `myst` with its roles, directives and links rewritten. `page` resolves the references."""
    parser_environment: dict[str, dict[str, dict[str, str]]] = {"references": {}}
    tokens = _PARSER.parse(myst, parser_environment)
    references = {name: entry["href"] for name, entry in parser_environment["references"].items()}
    lines = myst.split("\n")
    # In reverse, so that a replacement does not shift the line numbers of the remaining tokens.
    for token in reversed(tokens):
        if not token.map:
            continue
        line_range = slice(*token.map)
        is_fence = token.type in ("fence", "colon_fence")
        directive = _DIRECTIVE_HEADER.fullmatch(token.info.strip()) if is_fence else None
        if token.type == "inline":
            lines[line_range] = [_convert_inline("\n".join(lines[line_range]), page, references)]
        elif token.type in _INVISIBLE_TOKEN_TYPES:
            lines[line_range] = [""]
        elif token.type == "math_block_label":
            lines[line_range] = [f"$${token.content}$$"]
        elif directive or token.type == "colon_fence":
            name, argument = directive.groups() if directive else ("", "")
            block = _convert_directive(name, argument, token.content, page) + "\n"
            first_line_prefix = lines[line_range][0].partition(token.markup)[0]
            lines[line_range] = [_indent_block(block, first_line_prefix)]
    return "\n".join(lines).strip("\n")


def _indent_block(block: str, first_line_prefix: str) -> str:
    """Return `block` nested in a list item or block quote. Only the first line keeps the list marker."""
    continuation_prefix = re.sub(r"[^>\s]", " ", first_line_prefix)
    return first_line_prefix + indent(block, continuation_prefix, lambda _: True)[len(first_line_prefix) :]


def _convert_inline(text: str, page: LessonPage, references: dict[str, str]) -> str:
    def convert_match(match: re.Match[str]) -> str:
        if match["role"]:
            return _convert_role(match["role"], match["content"], page)
        if match["substitution"]:
            return page.render_substitution(match["substitution"]) or match[0]
        if match["text"] is None:
            return match[0]
        link_text = _convert_inline(match["text"], page, references)
        target = match["target"] or references.get(normalizeReference(match["reference"] or match["text"]))
        if not target:
            return f"{match['image']}[{link_text}][{match['reference']}]"
        render = page.render_image if match["image"] else page.render_link
        return render(link_text, target.strip("<>"))

    return INLINE_MARKUP.sub(convert_match, text)


def _convert_role(name: str, content: str, page: LessonPage) -> str:
    if name.startswith("glue"):
        return page.render_glued_value(content)
    if name == "math":
        return f"${content}$"
    if name in ("sub", "sup", "kbd"):
        return f"<{name}>{escape(content)}</{name}>"
    match = _TITLE_AND_TARGET.fullmatch(content)
    if name in _LINK_ROLES:
        return page.render_link(match["title"], match["target"]) if match else page.render_link("", content)
    return match["title"] if match else content


def _convert_directive(name: str, argument: str, content: str, page: LessonPage) -> str:
    """Return a directive as Markdown. An unknown one is treated as an admonition, and becomes a block quote."""
    options_match = _DIRECTIVE_OPTIONS.match(content)
    options = options_match[0] if options_match else ""
    body = content.removeprefix(options).strip("\n")
    if name in _SITE_ONLY_DIRECTIVES:
        return ""
    if name == "literalinclude":
        return f"~~~~\n{page.read_file(argument)}\n~~~~"
    if name in ("code", "code-block", "sourcecode"):
        return f"~~~~{argument}\n{body}\n~~~~"
    if name == "math":
        return f"$$\n{argument or body}\n$$"
    if name == "raw":
        return body if argument == "html" else ""

    text = convert_myst_to_markdown(page.read_file(argument) if name == "include" else body, page)
    if name in _CONTAINER_DIRECTIVES:
        return text
    if name.startswith("glue"):
        notebook = "".join(re.findall(r"^:?doc: *(\S+)", options, re.MULTILINE))
        return f"{page.render_glued_value(f'{notebook}::{argument}')}\n\n{text}".strip()
    if name in ("image", "figure"):
        return f"{page.render_image('', argument)}\n\n{text}".strip()
    title = _convert_inline(argument, page, {}) or name.capitalize()
    if name in ("dropdown", "toggle", "solution") or re.search(r"class:.*\b(dropdown|toggle)\b", options):
        return f"<details>\n<summary>{_PARSER.renderInline(title)}</summary>\n\n{text}\n\n</details>"
    return indent(f"**{title}**\n\n{text}".strip(), "> ", lambda _: True)
