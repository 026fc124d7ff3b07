"""Formats `Message` objects as text. Each module of this package has the templates of some message codes."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from string import Formatter
from typing import Any, override

import msgspec

from evalreport.numerals import format_count, format_filter, format_number, percent
from evalreport.schema.messages import Message, MessageCode
from evalreport.utils.errors import format_list

# These modules import from this one, so they must load after it.
lazy from evalreport.render.messages.caveats import CAVEAT_TEMPLATES
lazy from evalreport.render.messages.inputs import INPUT_TEMPLATES
lazy from evalreport.render.messages.logs import LOG_TEMPLATES
lazy from evalreport.render.messages.plans import PLAN_TEMPLATES
lazy from evalreport.render.messages.remarks import REMARK_TEMPLATES
lazy from evalreport.render.messages.rules import RULE_TEMPLATES

type MessageTemplates = dict[MessageCode, str | Callable[..., str]]
"""For each code, a format string or a function. Both take the message's parameters by name.

A format string may use `{n:#case}` for a count with its noun, and the specifiers in `_FORMAT_SPECIFIERS`.
"""

use_percent = ContextVar("use_percent", default=False)
"""Whether the findings being formatted show rates as percentages."""

_FORMAT_SPECIFIERS: dict[str, Callable[[Any], str]] = {
    "list": format_list,
    "filter": format_filter,
    "number": format_number,
    "percent": percent,
    "title": str.title,
}


def format_messages[StructType: msgspec.Struct](struct: StructType) -> StructType:
    """Return a deep copy of `struct` with every `Message` replaced by its text."""
    with use_percent.set(bool(getattr(struct, "percent", False))):
        return msgspec.convert(msgspec.to_builtins(struct, enc_hook=format_message), type(struct))


def format_message(message: Message | str) -> str:
    """Return the text of `message`. A string is returned unchanged."""
    if isinstance(message, str):
        return message
    template = get_message_templates()[message.code]
    if isinstance(template, str):
        return _MessageFormatter().vformat(template, (), message.parameters)
    return template(**message.parameters)


@cache
def get_message_templates() -> MessageTemplates:
    return CAVEAT_TEMPLATES | INPUT_TEMPLATES | LOG_TEMPLATES | PLAN_TEMPLATES | REMARK_TEMPLATES | RULE_TEMPLATES


class _MessageFormatter(Formatter):
    @override
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return format_count(value, format_spec[1:])
        if format_spec in _FORMAT_SPECIFIERS:
            return _FORMAT_SPECIFIERS[format_spec](value)
        return format_message(value) if isinstance(value, Message) else format(value, format_spec)
