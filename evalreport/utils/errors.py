"""The exception for invalid input, and helpers that format its messages."""

from collections.abc import Iterable
from contextvars import ContextVar
lazy import difflib
lazy import shlex

on_command_line = ContextVar("on_command_line", default=False)
"""Whether messages spell a study key as a command-line option instead of a Python keyword."""

_MAX_VALUE_LENGTH = 60


class InputError(ValueError):
    """Invalid input. The message gives the location, the value found and the fix."""


def get_cli_flag(key: str) -> str:
    """Return the command-line flag of a study key. `missing_values` is singular there, since it is repeatable."""
    if key == "paired":
        return "--unpaired"
    return "--" + key.replace("_values", "_value").replace("_", "-")


def format_option(key: str, value: object = None) -> str:
    """Return a study key in the caller's syntax: `--min-grade low` in the CLI, `min_grade='low'` in Python."""
    if not on_command_line.get():
        return f"{key}=" if value is None else f"{key}={value!r}"
    flag = get_cli_flag(key)
    if value is None or value is True or key == "paired":
        return flag
    argument = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag} {shlex.quote(argument)}"


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}…"


def quote_value(value: object, max_length: int = _MAX_VALUE_LENGTH) -> str:
    """Return `value` on one line in double quotes, truncated to `max_length` characters."""
    text = str(value).replace("\n", "\\n")
    return f'"{_truncate_text(text, max_length)}"'


def format_list(names: Iterable[str], max_items: int = 12) -> str:
    """Return the first `max_items` of `names` as one string, followed by the count of the others."""
    items = [_truncate_text(name, _MAX_VALUE_LENGTH) for name in names]
    shown_items = items[:max_items]
    separator = "; " if any(", " in item for item in shown_items) else ", "
    text = separator.join(shown_items)
    if len(items) > max_items:
        text += f" and {len(items) - max_items:,} more"
    return text


def suggest_name(invalid_name: str, valid_names: Iterable[str]) -> str:
    """Return a hint with the closest valid name, or with a list of them if none is close."""
    names = list(valid_names)
    names_by_lowercase = {name.lower(): name for name in names}
    matches = difflib.get_close_matches(invalid_name.lower(), names_by_lowercase, n=1)
    if matches:
        return f"did you mean {quote_value(names_by_lowercase[matches[0]])}?"
    return f"choose from: {format_list(names)}"
