"""Jinja environments, static assets, and the HTML wrapper for notebook output."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from evalreport.render.escape import escape_control_characters, truncate_middle


@dataclass(frozen=True, repr=False)
class Block:
    """Output that a notebook displays as `html`, and that prints as `text`."""

    html: str
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return wrap_for_notebook(self.html)


def create_environment(**options: Any) -> jinja2.Environment:
    """Return a Jinja environment for the package's templates. `options` go to `jinja2.Environment`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalreport.templates", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.filters.update(type_name=lambda value: type(value).__name__, truncate_middle=truncate_middle)
    return environment


def read_asset(name: str) -> Markup:
    """Return a file of the templates directory, marked as safe HTML."""
    return Markup(files("evalreport.templates").joinpath(name).read_text(encoding="utf-8"))


def read_styles() -> Markup:
    """Return the CSS that reports and widgets need when embedded in another page."""
    return read_asset("report.css") + read_asset("widgets.css")


def build_notebook_style() -> str:
    return f"<style>{read_styles()}</style>"


def wrap_for_notebook(html: str) -> str:
    """Return `html` with the styles and the container element that they are scoped to."""
    return f'{build_notebook_style()}<div class="evalreport">{html}</div>'


def render_html(template: str, **context: object) -> str:
    """Return templates/html/<template>.html.j2 rendered with autoescaping."""
    loaded_template = _get_html_environment().get_template(f"html/{template}.html.j2")
    return loaded_template.render(read_asset=read_asset, **context).strip()


@cache
def _get_html_environment() -> jinja2.Environment:
    return create_environment(autoescape=True, finalize=_escape_plain_string)


def _escape_plain_string(value: object) -> object:
    # Not isinstance: Markup is a subclass of str, and must keep its newlines.
    return escape_control_characters(value) if type(value) is str else value
