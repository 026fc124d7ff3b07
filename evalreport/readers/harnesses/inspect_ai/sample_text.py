"""Extracts plain text from a sample's messages."""

import re
from typing import Any

from evalreport.readers.common.json_values import compute_short_hash, decode_json, to_text
from evalreport.readers.harnesses.inspect_ai.model import ModelOutput, Sample

# A summary has one of these in place of each content block that is not text.
_MEDIA_PLACEHOLDER = re.compile(r"\((?:Image|Audio|Video|Data|Document|Reasoning|Tool_use)\)")


def extract_texts(sample: Sample, location: str) -> dict[str, str | None]:
    """Return the sample's input, target and output as plain text."""
    sample_input = decode_json(bytes(sample.input), object, location)
    target = decode_json(bytes(sample.target), object, location)
    raw_output = bytes(sample.output)
    output = ModelOutput() if raw_output == b"null" else decode_json(raw_output, ModelOutput, location)
    completion = output.completion or (output.choices[0].message if output.choices else None)
    return {
        "input": _extract_text(sample_input),
        "target": _extract_text(target),
        "output": _extract_text(completion),
    }


def hash_question(sample: Sample, location: str) -> str | None:
    """Return a hash of the sample's input and choices, or None if the input has no text.

    It ignores system messages and the order of the choices, and is the same for a summary and its full sample.
    """
    sample_input = decode_json(bytes(sample.input), object, location)
    if isinstance(sample_input, list):
        sample_input = [message for message in sample_input if not _is_system_message(message)]
    words = _MEDIA_PLACEHOLDER.sub("", _extract_text(sample_input) or "").split()
    if not words:
        return None
    return compute_short_hash([words, sorted(map(to_text, sample.choices or ()))])


def _is_system_message(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "system"


def _extract_text(value: Any) -> str | None:
    """Return the text of a string, a message, a content block, or a list of any of them."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(_extract_text, value)))
    if isinstance(value, dict):
        return _extract_text(value.get("content", value.get("text")))
    return None if value is None else to_text(value)
