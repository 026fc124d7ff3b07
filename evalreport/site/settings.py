"""Reads a site's `_config.yml`: Jupyter Book's settings, and evalreport's under the key `evalreport`."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from evalreport.readers.input_file import InputFile
from evalreport.utils.errors import InputError


class EvalreportSettings(msgspec.Struct, forbid_unknown_fields=True):
    install: str = ""
    """The command that installs evalreport, shown in the first cell of each downloadable notebook."""
    folders: dict[str, str] = {}
    """Directories of pages outside the book, by the directory name that each gets in the site."""


def read_site_settings(root_directory: Path) -> tuple[dict[str, Any], EvalreportSettings]:
    """Return Jupyter Book's settings and evalreport's. The file is optional, and may be in the root or the book."""
    candidates = (root_directory / "_config.yml", root_directory / "book" / "_config.yml")
    config_path = next((path for path in candidates if path.is_file()), None)
    book_settings = read_yaml_mapping(config_path) if config_path else {}
    try:
        settings = msgspec.convert(book_settings.pop("evalreport", None) or {}, EvalreportSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"{config_path}: under evalreport, {error}; the keys are install and folders") from None
    for name, path in settings.folders.items():
        if not name.replace("-", "_").isidentifier() or not (root_directory / path).is_dir():
            raise InputError(
                f"{config_path}: folders has {name}: {path}; the key must be one word, "
                f"and the value an existing directory relative to {root_directory}"
            )
    return book_settings, settings


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    """Return the content of a Jupyter Book YAML file, whose top level must be a mapping."""
    try:
        content = yaml.safe_load(InputFile(path).text) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML; {' '.join(str(error).split())[:200]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a YAML mapping at the top level, not {type(content).__name__}")
    return content
