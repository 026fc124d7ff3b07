"""Normalizes labels, so that equivalent spellings compare equal."""

import re
import unicodedata
from collections.abc import Sequence

from evalreport.readers.tables.score_parsing import PASS_FAIL_WORDS

_PASS_FAIL_DIGITS = {"1": "1", "0": "0", "": "", **{word: str(value) for word, value in PASS_FAIL_WORDS.items()}}


def _normalize_label(text: str) -> str:
    label = unicodedata.normalize("NFC", text).strip().casefold()
    if label == "nan":
        return ""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label)


def normalize_labels(texts: Sequence[str], as_pass_fail: bool = False) -> list[str]:
    """Return `texts` case-folded, with 1.0 as 1 and nan as empty. `as_pass_fail` maps true, yes and the like to 1."""
    labels = [_normalize_label(text) for text in texts]
    if as_pass_fail:
        return [_PASS_FAIL_DIGITS.get(label, label) for label in labels]
    return labels


def are_pass_fail_labels(texts: Sequence[str]) -> bool:
    """Return whether every text is empty, 0, 1 or a pass/fail word."""
    return all(label in _PASS_FAIL_DIGITS for label in normalize_labels(texts))
