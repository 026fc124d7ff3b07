"""Repairs the invalid JSON that Python and JavaScript emit: NaN, Infinity and lone surrogates."""

import re

# Infinity becomes a string, so that it is rejected as a score instead of being treated as missing.
_TOKEN_REPLACEMENTS = {b"NaN": b"null", b"-Infinity": b'"-Infinity"', b"Infinity": b'"Infinity"'}
# Group 1 matches only a complete surrogate pair.
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD](?:([89abAB]\w\w\\u[dD][c-fC-F]\w\w)|[89a-fA-F]\w\w)")


def to_standard_json(data: bytes) -> bytes:
    """Return `data` with NaN as null, infinities as strings and lone surrogates as U+FFFD."""
    # With backslashes and quotes temporarily in \u form, every remaining quote delimits a string.
    data = data.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
    for token, replacement in _TOKEN_REPLACEMENTS.items():
        data = _replace_outside_strings(data, token, replacement)
    data = _SURROGATE_ESCAPE.sub(lambda match: match[0] if match[1] else b"\\ufffd", data)
    return data.replace(b"\\u0022", b'\\"').replace(b"\\u005c", b"\\\\")


def _replace_outside_strings(data: bytes, token: bytes, replacement: bytes) -> bytes:
    *segments, last_segment = data.split(token)
    output = []
    quote_count = 0
    for segment in segments:
        quote_count += segment.count(b'"')
        is_inside_string = quote_count % 2 == 1
        output += [segment, token if is_inside_string else replacement]
    return b"".join([*output, last_segment])
