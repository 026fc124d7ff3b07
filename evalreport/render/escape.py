"""Escaping for each output format, so that user-supplied text is never interpreted as markup."""

import re
import string

NO_BREAK_SPACE = "\u2007"
"""Marks a space at which lines must not wrap. Every format writes it as an ordinary space after wrapping."""

# Patterns are compiled on first use, since most runs need neither.
_CONTROL_CHARACTERS = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"

_MARKDOWN_SYNTAX = (
    # A confidence interval stays unescaped, provided that nothing after it makes it a link.
    r"(?P<interval>(?<!\S)(?!^[^\]]*\]:)\[(?:[\d.]+%|(?:[−\d.,]+|open), (?:[−\d.,]+|open))\](?![(\[]))"
    # GitHub autolinks these even when they are escaped, but not inside code.
    r"|(?P<autolink>(?:(?<!\w)@\w|\b(?:https?|ftp)://|\bwww\."
    r"|(?<![\w.+-])[\w.+-]+@[\w-]+\.[A-Za-z]|#\d|:[a-z]\w*:)[^\s|`]*)"
    r"|(?P<metacharacter>[\\`*\[\]<>&|~$#{}]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])|!$)"
    r"|^(?P<list_number>\d+)(?=[.)](?:\s|$))"
)


def prevent_line_breaks(text: str) -> str:
    """Return `text` with no-break spaces, which keeps an estimate and its interval on one line."""
    return text.replace(" ", NO_BREAK_SPACE)


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters and bidirectional overrides as backslash escapes."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL_CHARACTERS, lambda match: ascii(match[0])[1:-1], text.replace(NO_BREAK_SPACE, " "))


def escape_markdown(text: str) -> str:
    """Return `text`, stripped, as literal GitHub Flavored Markdown."""
    return re.sub(_MARKDOWN_SYNTAX, _escape_markdown_match, escape_control_characters(text).strip())


def _escape_markdown_match(match: re.Match[str]) -> str:
    if match["autolink"]:
        return f"`{match[0]}`"
    if match["metacharacter"]:
        return f"\\{match[0]}"
    if match["list_number"]:
        return f"{match[0]}\\"
    return match[0]


def escape_myst(text: str) -> str:
    """Return `text` with all punctuation escaped, since a site may enable any MyST extension."""
    text = escape_control_characters(text).strip()
    return "".join(f"\\{character}" if character in string.punctuation else character for character in text)


def format_code_span(text: str) -> str:
    """Return `text` as a Markdown code span, with a delimiter longer than any backtick run inside."""
    text = escape_control_characters(text)
    delimiter = "`" * (_measure_longest_backtick_run(text) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{delimiter}{padding}{text}{padding}{delimiter}"


def format_code_block(text: str, language: str) -> str:
    """Return `text` as a fenced Markdown code block."""
    fence = "`" * max(3, _measure_longest_backtick_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def escape_script_json(encoded: bytes) -> str:
    """Return JSON that cannot close the <script> element that contains it."""
    text = encoded.decode().replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")
    return re.sub(_CONTROL_CHARACTERS, lambda match: f"\\u{ord(match[0]):04x}", text)


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text` cut to `max_length` with an ellipsis in the middle, since names tend to differ at their ends."""
    if len(text) <= max_length:
        return text
    suffix_length = max_length // 3
    prefix_length = max_length - suffix_length - 1
    return f"{text[:prefix_length]}…{text[-suffix_length:]}"


def _measure_longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
