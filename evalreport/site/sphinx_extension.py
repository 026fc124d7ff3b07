"""The Sphinx extension for reports and lessons. Math is rendered as MathML, so that no page loads MathJax."""

import json
import posixpath
import re
from pathlib import Path
from typing import Any

import msgspec
from docutils import nodes
from jinja2 import ChoiceLoader, DictLoader, TemplateNotFound
from latex2mathml.converter import convert
from markupsafe import escape
from pygments.lexers import find_lexer_class_by_name
from pygments.util import ClassNotFound
from sphinx import addnodes, highlighting
from sphinx.application import Sphinx

from evalreport.render.blocks import read_asset, read_styles
from evalreport.site.lesson_page import SiteIndex
from evalreport.site.solutions import collapse_solutions
from evalreport.site.toc import REPORT_INDEX_PAGE


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_html_math_renderer("mathml", (_visit_inline_math, None), (_visit_block_math, None))
    app.add_css_file("evalreport.css")
    app.add_js_file("evalreport.js", loading_method="defer")
    app.add_config_value("evalreport_files", [], "env")
    app.connect("builder-inited", _fix_theme_button_labels)
    app.connect("source-read", _collapse_notebook_solutions)
    app.connect("doctree-read", _resolve_bundle_links, priority=100)
    app.connect("doctree-read", _index_verdict)
    app.connect("html-page-context", _configure_download_button, priority=100)
    app.connect("html-page-context", _remove_thebe_scripts, priority=900)
    app.connect("html-page-context", _escape_title, priority=900)
    app.connect("html-page-context", _remove_code_toggle_label)
    app.connect("doctree-resolved", _replace_unknown_languages)
    app.connect("build-finished", _write_static_files)
    app.connect("build-finished", _write_site_index)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _visit_inline_math(writer: Any, node: nodes.math) -> None:
    writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def _visit_block_math(writer: Any, node: nodes.math_block) -> None:
    writer.body.append(writer.starttag(node, "div", CLASS="math") + convert(node.astext(), display="block") + "</div>")
    raise nodes.SkipNode


def _fix_theme_button_labels(app: Any) -> None:
    """Remove the attributes that make a theme button's `aria-label` omit its visible text (WCAG 2.5.3)."""
    environment = app.builder.templates.environment
    templates = {}
    # Font Awesome turns an icon's title into text content, and the search button also shows its shortcut.
    for name, attribute in (("theme-switcher.html", "title"), ("search-button-field.html", "aria-label")):
        try:
            template, _, _ = environment.loader.get_source(environment, name)
        except TemplateNotFound:
            continue
        templates[name] = re.sub(rf'\s+{attribute}="[^"]*"', "", template)
    environment.loader = ChoiceLoader([DictLoader(templates), environment.loader])


def _remove_code_toggle_label(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: object) -> None:
    """Remove MyST-NB's `aria-label` from hidden code cells, since it omits their visible label (WCAG 2.5.3)."""
    if "body" in context:
        context["body"] = context["body"].replace('<summary aria-label="Toggle hidden content">', "<summary>")


def _collapse_notebook_solutions(app: Sphinx, page: str, source: list[str]) -> None:
    if str(app.env.doc2path(page)).endswith(".ipynb"):
        notebook = json.loads(source[0])
        source[0] = json.dumps(notebook | {"cells": collapse_solutions(notebook["cells"])})


def _resolve_bundle_links(app: Sphinx, tree: nodes.document) -> None:
    """Resolve links to `evalreport_files`. They are written after the build, so Sphinx would report them as broken."""
    directory = posixpath.dirname(app.env.docname) or "."
    for link in [*tree.findall(addnodes.pending_xref), *tree.findall(addnodes.download_reference)]:
        target = posixpath.normpath(posixpath.join(directory, link["reftarget"])).lstrip("/")
        if target in app.config.evalreport_files:
            link.replace_self(nodes.reference("", "", *link.children, refuri=posixpath.relpath(target, directory)))


def _index_verdict(app: Sphinx, tree: nodes.document) -> None:
    """Add a memo's verdict to the index. Search drops the stop word "not", but ranks an exact index entry first."""
    if verdict := app.env.metadata[app.env.docname].get("verdict"):
        tree.append(addnodes.index(entries=[("single", verdict, "", "main", None)]))


def _configure_download_button(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: object) -> None:
    """Offer an .ipynb download for a Markdown notebook, and no source download for the index of reports."""
    if context.get("page_source_suffix") == ".md" and "kernelspec" in app.env.metadata[page]:
        context["ipynb_source"] = f"{page}.ipynb"
    if page == REPORT_INDEX_PAGE:
        context["page_source_suffix"] = ""


def _remove_thebe_scripts(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: object) -> None:
    """Remove Thebe unless it is enabled. It refers to an external host, and its duplicated script throws an error."""
    if not app.config.html_theme_options.get("launch_buttons", {}).get("thebe"):
        scripts = context["script_files"]
        scripts[:] = [script for script in scripts if "thebe" not in f"{script.filename} {script.attributes}".lower()]


def _escape_title(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: object) -> None:
    """Escape `pagetitle`, which the theme inserts unescaped into its print heading."""
    if "pagetitle" in context:
        context["pagetitle"] = escape(context["pagetitle"])


def _replace_unknown_languages(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Mark a code block without a lexer, such as csv, as text. Sphinx's warning would otherwise fail the build."""
    for block in tree.findall(nodes.literal_block):
        language = block.get("language", "default")
        if language in ("default", *highlighting.lexers, *highlighting.lexer_classes):
            continue
        try:
            find_lexer_class_by_name(language)
        except ClassNotFound:
            block["language"] = "text"


def _write_static_files(app: Sphinx, error: Exception | None) -> None:
    if error is not None:
        return
    static_directory = Path(app.outdir, "_static")
    (static_directory / "evalreport.css").write_bytes((read_styles() + read_asset("site.css")).encode())
    (static_directory / "evalreport.js").write_bytes((read_asset("downloads.js") + read_asset("folds.js")).encode())


def _write_site_index(app: Sphinx, error: Exception | None) -> None:
    """Write the cross-reference data for the parent process, next to the HTML directory."""
    if error is not None:
        return
    site_index = SiteIndex(
        base_url=app.config.html_baseurl,
        titles={page: title.astext() for page, title in app.env.titles.items()},
        labels=app.env.domaindata["std"]["labels"],
        linked_files={str(name): sorted(pages) for name, (pages, _) in app.env.dlfiles.items()},
        substitutions={name: str(text) for name, text in app.config.myst_substitutions.items()},
    )
    Path(app.outdir).with_name("index.json").write_bytes(msgspec.json.encode(site_index, enc_hook=str))
