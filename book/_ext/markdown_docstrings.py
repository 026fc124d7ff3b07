"""Converts docstrings with Markdown code spans to reStructuredText for autodoc."""

import re

CODE_SPAN_OR_RST_MARKUP = re.compile(r"(`+)(?P<code>.+?)\1(?!`)|[*|_\\]", re.DOTALL)


def convert_match(match):
    """Return a code span as an inline literal, or a markup character escaped."""
    if match["code"]:
        return rf"\ ``{match['code'].strip()}``\ "
    return rf"\{match[0]}"


def convert_docstring(app, object_type, name, documented_object, options, lines):
    lines[:] = CODE_SPAN_OR_RST_MARKUP.sub(convert_match, "\n".join(lines)).split(
        "\n"
    )


def setup(app):
    app.connect("autodoc-process-docstring", convert_docstring)
