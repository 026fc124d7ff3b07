"""Measures, wraps and abbreviates chart text. Widths and font sizes are in CSS pixels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from unicodedata import east_asian_width

lazy from matplotlib import get_data_path
lazy from matplotlib.ft2font import FT2Font

from evalreport.render.escape import escape_control_characters, truncate_middle

# Saved figures use this font. Pages use their own, which is usually narrower, so text measured in this one fits both.
FONT_FAMILY = "DejaVu Sans"
FONT_SIZE = 13
SMALL_FONT_SIZE = 12
LINE_HEIGHT = 16
MAX_NAME_LENGTH = 160

_REFERENCE_FONT_SIZE = 100
# Assumed widths, in em, of characters that a fallback font will supply.
_FALLBACK_WIDTH = 0.64
_FALLBACK_FULL_WIDTH = 1.1
_WIDTH_TOLERANCE = 0.01
_MIN_AFFIX_LENGTH = 8
# A date, a version number, a word, or any other single character.
_NAME_TOKEN_PATTERN = re.compile(r"\d{4}-\d\d-\d\d|\d+\.\d+|[^\W_]+|.", re.DOTALL)
# A word with its trailing separators. A line may break after each match.
_WORD_PATTERN = re.compile(r"[^ _/-]*[ _/-]+|[^ _/-]+")


def get_font_path(bold: bool) -> Path:
    """Return the path of the `FONT_FAMILY` file that Matplotlib bundles."""
    return Path(get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")


def measure_text(text: str, font_size: float = FONT_SIZE, bold: bool = False) -> float:
    """Return the width of one line of text, ignoring kerning."""
    return font_size * sum(_get_advance_width(character, bold) for character in escape_control_characters(text))


def measure_max_width(lines: Sequence[str], font_size: float = FONT_SIZE, bold: bool = False) -> float:
    """Return the width of the widest line, ignoring trailing spaces, or 0 if there are no lines."""
    return max((measure_text(line.rstrip(), font_size, bold) for line in lines), default=0)


def wrap_text(text: str, max_width: float, font_size: float = FONT_SIZE, bold: bool = False) -> list[str]:
    """Return lines that concatenate to `text`, with its control characters escaped.

    Lines break after a space or a separator, and inside a word only if the word is wider than `max_width`.
    """
    lines = [""]
    line_width = 0.0
    for word in _WORD_PATTERN.findall(escape_control_characters(text)):
        word_fits = measure_text(word.rstrip(), font_size, bold) <= max_width
        for fragment in [word] if word_fits else list(word):
            required_width = line_width + measure_text(fragment.rstrip(), font_size, bold)
            if lines[-1] and required_width > max_width + _WIDTH_TOLERANCE:
                lines.append("")
                line_width = 0
            lines[-1] += fragment
            line_width += measure_text(fragment, font_size, bold)
    return lines


def abbreviate_names(names: Sequence[str], max_width: float, ellipsis: str = "…") -> tuple[dict[str, str], str]:
    """Return a unique label for each name, and a note that states what the labels omit (empty if nothing).

    If any name is wider than `max_width`, `ellipsis` replaces the prefix and the suffix common to all names.
    """
    prefix = suffix = ""
    if len(set(names)) > 1 and measure_max_width(names) > max_width:
        prefix, suffix = _find_common_affixes(names)

    labels = {}
    for name in names:
        label = name[len(prefix) : len(name) - len(suffix)]
        labels[name] = (ellipsis if prefix else "") + label + (ellipsis if suffix else "")

    truncated_labels = {name: truncate_middle(label, MAX_NAME_LENGTH) for name, label in labels.items()}
    label_counts = Counter(truncated_labels.values())
    labels |= {name: label for name, label in truncated_labels.items() if label_counts[label] == 1}

    clauses = []
    if prefix:
        clauses.append(f"starts with “{truncate_middle(prefix, MAX_NAME_LENGTH)}”")
    if suffix:
        clauses.append(f"ends with “{truncate_middle(suffix, MAX_NAME_LENGTH)}”")
    return labels, f"Every name {' and '.join(clauses)}." if clauses else ""


def _find_common_affixes(names: Sequence[str]) -> tuple[str, str]:
    """Return the common prefix and suffix in complete tokens, or empty strings if removing them would save little."""
    token_lists = [_NAME_TOKEN_PATTERN.findall(name) for name in names]
    # Every name keeps at least one token.
    max_token_count = max(min(map(len, token_lists)) - 1, 0)
    prefix_tokens = _find_common_prefix(token_lists)[:max_token_count]
    suffix_tokens = _find_common_prefix([tokens[::-1] for tokens in token_lists])
    suffix_tokens = suffix_tokens[: max_token_count - len(prefix_tokens)]
    prefix, suffix = "".join(prefix_tokens), "".join(reversed(suffix_tokens))
    return (prefix, suffix) if len(prefix + suffix) >= _MIN_AFFIX_LENGTH else ("", "")


def _find_common_prefix(token_lists: Sequence[Sequence[str]]) -> list[str]:
    prefix = []
    for tokens in zip(*token_lists, strict=False):
        if len(set(tokens)) > 1:
            break
        prefix.append(tokens[0])
    return prefix


@cache
def _get_advance_width(character: str, bold: bool) -> float:
    """Return the horizontal advance of the character's glyph, in em."""
    if east_asian_width(character) in ("W", "F"):
        return _FALLBACK_FULL_WIDTH
    font = _load_font(bold)
    if not font.get_char_index(ord(character)):
        return _FALLBACK_WIDTH
    # FreeType reports the advance as a 16.16 fixed-point number.
    return font.load_char(ord(character)).linearHoriAdvance / 2**16 / _REFERENCE_FONT_SIZE


@cache
def _load_font(bold: bool) -> FT2Font:
    font = FT2Font(str(get_font_path(bold)))
    font.set_size(_REFERENCE_FONT_SIZE, 72)
    return font
