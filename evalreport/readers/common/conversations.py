"""Parses nested values that pandas saved as text, and extracts the part of a conversation that identifies its case."""

from typing import Any
lazy import ast

from evalreport.readers.common.json_values import parse_json_cell

_USER_ROLES = ("user", "human")
# Parsing a Python literal takes about a hundred times its size in memory.
_MAX_LITERAL_LENGTH = 1 << 20


def parse_nested_cell(cell: Any) -> Any:
    """Return the list or dict that a cell contains as JSON or as a Python literal, or else the cell unchanged."""
    value = parse_json_cell(cell)
    if not isinstance(value, str) or not value.startswith(("[{'", "{'")) or len(value) > _MAX_LITERAL_LENGTH:
        return value
    try:
        return ast.literal_eval(value)
    except SyntaxError, ValueError, TypeError, MemoryError:
        return cell


def remove_replies(question: Any) -> Any:
    """Return the contents of a conversation's user turns, or `question` unchanged if it is not a conversation.

    The other turns are the system's prompt and output, which differ between runs.
    """
    value = parse_nested_cell(question)
    messages = value.get("messages") if isinstance(value, dict) else value
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return question
    user_turns = [
        message.get("content") for message in messages if message.get("role", message.get("type")) in _USER_ROLES
    ]
    return user_turns or question
