"""Runs Jupyter Book in a subprocess, with warnings as errors."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import msgspec
import yaml

from evalreport.site.lesson_page import SiteIndex
from evalreport.utils.errors import InputError

_DEFAULT_SETTINGS: dict[str, Any] = {
    "title": "Evaluation reports",
    "author": "",
    "copyright": "",
    "html": {"use_edit_page_button": False, "use_repository_button": False, "use_issues_button": False},
    "sphinx": {
        "config": {
            "smartquotes": False,
            "myst_heading_anchors": 4,
            # Otherwise a file name such as report.md is linked as a host name.
            "myst_linkify_fuzzy_links": False,
            "suppress_warnings": ["misc.highlighting_failure"],
            "html_show_copyright": False,
            "html_context": {"default_mode": "auto"},
            # With the theme's default there are two search boxes, and the mobile menu does not open.
            "html_theme_options": {"navbar_persistent": [], "use_fullscreen_button": False},
        }
    },
}
_REQUIRED_SETTINGS: dict[str, Any] = {
    # The .ipynb files are already executed, so Sphinx executes only the Markdown notebooks.
    "execute": {"execute_notebooks": "force", "exclude_patterns": ["*.ipynb"], "stderr_output": "error"},
    "sphinx": {
        "recursive_update": True,
        "extra_extensions": ["evalreport.site.sphinx_extension"],
        "config": {"html_math_renderer": "mathml", "nb_execution_raise_on_error": True},
    },
}
_MAX_ERROR_LINES = 20


def run_sphinx(
    source_directory: Path,
    book_directory: Path,
    user_settings: dict[str, Any],
    study_files: list[str],
    output_directory: Path,
) -> tuple[Path, SiteIndex]:
    """Build `source_directory`, a copy of `book_directory`. Return the HTML directory and the cross-reference data.

    Pages may link to `study_files`, which the caller writes afterwards.
    """
    user_settings = _merge_settings(user_settings, {"sphinx": {"config": {"evalreport_files": study_files}}})
    settings = _merge_settings(_merge_settings(_DEFAULT_SETTINGS, user_settings), _REQUIRED_SETTINGS)
    (source_directory / "_config.yml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    command = [sys.executable, "-P", "-c", "from jupyter_book.cli.main import main; main()", "build"]
    process = subprocess.run(
        [*command, str(source_directory), "--path-output", str(output_directory), "-W", "--keep-going", "--all", "-q"],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        encoding="utf-8",
        errors="replace",
        # The search index depends on the iteration order of sets, so fix the hash seed.
        env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"},
        check=False,
    )
    if process.returncode:
        log = re.sub(r"\x1b\[[\d;]*m", "", process.stderr).replace(str(source_directory.resolve()), str(book_directory))
        raise InputError("\n".join(["the Sphinx build failed; fix these errors:", *_extract_errors(log)]))
    html_directory = output_directory / "_build" / "html"
    (html_directory / ".buildinfo").unlink(missing_ok=True)
    site_index = msgspec.json.decode(html_directory.with_name("index.json").read_bytes(), type=SiteIndex)
    return html_directory, site_index


def _extract_errors(log: str) -> list[str]:
    """Return the warnings in Sphinx's log, or else its exception messages, or else its last lines."""
    lines = [line for line in log.splitlines() if line.strip(" =*")]
    warnings = [line for line in dict.fromkeys(lines) if re.search(r"(WARNING|ERROR|CRITICAL):", line)]
    exceptions = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (warnings or exceptions or lines[-5:])[:_MAX_ERROR_LINES]


def _merge_settings(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the recursive merge. Lists are concatenated, and an override of None keeps the base value."""
    merged = dict(base)
    for key, override in overrides.items():
        base_value = base.get(key)
        if isinstance(override, dict) and isinstance(base_value, dict):
            merged[key] = _merge_settings(base_value, override)
        elif isinstance(override, list) and isinstance(base_value, list):
            merged[key] = [*base_value, *override]
        else:
            merged[key] = base_value if override is None else override
    return merged
