"""Redacts text from the inputs before it reaches any output.

Only these are published: the columns in `show`; the names of systems, metrics, slices and classes; and ids that look
like identifiers. Local directories are removed from names, and an id that contains one is hashed.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.stats.types import Bools, Ints
from evalreport.study.model import Where
from evalreport.utils.names import normalize_column_name

OTHER_LABEL = "(other)"
MAX_PUBLISHED_CLASSES = 30
_MAX_CLASS_LABEL_LENGTH = 64
HASHED_ID_PATTERN = re.compile("[0-9a-f]{16}")
# Printable ASCII without spaces or @, which excludes prose and email addresses.
_IDENTIFIER_PATTERN = re.compile(r"[!-?A-~]{1,64}")
_DIRECTORY_PREFIX_PATTERN = re.compile(
    r"(?:file://|(?<![^\s=,:(])(?:~|\.{1,2}|[A-Za-z]:)?[\\/](?!/))(?:[^\\/,=]*[\\/])*(?=[^\\/\s])"
)
# As in vllm//home/me/model, or hf/./out/model.
_DIRECTORY_AFTER_PROVIDER_PATTERN = re.compile(r"(?<=\w/)(?:~|\.{1,2})?/(?:[^/,=]*/)*")
# The start of a local path. A URL route such as /v1/chat does not match.
_PATH_START_PATTERN = re.compile(
    r"(?<![^\s=,:(])(file://|(?<!:)/(?!v\d+/|api/)[^\s/]+/|(~|\.{1,2}|[A-Za-z]:)[\\/]|\\\\\w)"
)
# A path after a prefix, as in test[/home/me/a.txt], task//home/me/a.txt or task/C:\\Users\\me.
_EMBEDDED_PATH_PATTERN = re.compile(r"""([\[{<|;'"]|[^:]/)/(?!v\d+/|api/)[^/]+/|\b[A-Za-z]:[\\/](?!/)""")
_MAX_NAME_LENGTH = 100
_MAX_NAME_WORDS = 8
# A line break, the end of a sentence in Latin or East Asian script, or the opening of a system prompt.
_SENTENCE_PATTERN = r"\n|\s.*[^\W\d][.!?]$|[a-z]{3}[.!?] [A-Z]|[。！？]|(?i:^you('re)? )"


class IdRedactor(NamedTuple):
    """Replaces each id that may contain private text with its hash."""

    has_id_header: bool = True
    """Whether the column is named like an id. All values of another column, such as a prompt, are hashed."""
    is_shown: bool = False
    """Whether the study's `show` names the column, which disables hashing."""

    def is_publishable(self, text: str) -> bool:
        """Return whether the id `text` may be published without hashing."""
        if self.is_shown:
            return True
        return (
            self.has_id_header
            and bool(_IDENTIFIER_PATTERN.fullmatch(text))
            and not _PATH_START_PATTERN.search(text)
            and not _EMBEDDED_PATH_PATTERN.search(text)
        )

    def redact(self, texts: Sequence[str]) -> list[str]:
        """Return each id unchanged if it is publishable, else its hash."""
        return [text if self.is_publishable(text) else hash_id(text) for text in texts]


def hash_id(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def strip_local_path(name: str) -> str:
    """Return the name of a checkpoint or provider without its local directories."""
    return _DIRECTORY_PREFIX_PATTERN.sub("", _DIRECTORY_AFTER_PROVIDER_PATTERN.sub("", name))


def is_prose(text: str) -> bool:
    """Return whether `text` reads as a sentence or a prompt instead of a name."""
    name = strip_local_path(text)
    return (
        len(name) > _MAX_NAME_LENGTH or len(name.split()) > _MAX_NAME_WORDS or bool(re.search(_SENTENCE_PATTERN, name))
    )


def redact_system_names(names: Sequence[str]) -> list[str]:
    """Return the names of systems or models without local directories. Distinct names stay distinct."""
    return _redact_keeping_distinct(names, strip_local_path)


def redact_values(values: Sequence[str]) -> list[str]:
    """Return the values of a slice column without local directories. Distinct values stay distinct."""
    return _redact_keeping_distinct(values, _redact_value)


def redact_where(where: Where, id_redactors: Mapping[str, IdRedactor]) -> Where:
    """Return the filter `where` with its values redacted. `id_redactors` is keyed by normalized id column name."""
    redacted_where = {}
    for column, values in where.items():
        if id_redactor := id_redactors.get(normalize_column_name(column)):
            values = id_redactor.redact(values)
        redacted_where[column] = [_redact_value(value) for value in values]
    return redacted_where


def _redact_value(value: str) -> str:
    if _PATH_START_PATTERN.match(value):
        return re.split(r"[\\/]", value.rstrip("/\\"))[-1]
    return strip_local_path(value.rstrip("/\\")) if _PATH_START_PATTERN.search(value) else value


def _redact_keeping_distinct(names: Sequence[str], redact: Callable[[str], str]) -> list[str]:
    """Return `redact` of each name, with a number appended where distinct names would otherwise collide."""
    redacted_names = {name: redact(name) for name in names}
    counts = Counter(redacted_names.values())
    unique_names = {
        name: redacted if counts[redacted] == 1 else f"{redacted} ({number})"
        for number, (name, redacted) in enumerate(redacted_names.items(), 1)
    }
    return [unique_names[name] for name in names]


def redact_repeat_labels(labels: Sequence[str]) -> list[str]:
    """Return `labels` if all are integers of up to four digits, else the numbers from 1."""
    if all(re.fullmatch(r"\d{1,4}", label) for label in labels):
        return list(labels)
    return [str(number) for number in range(1, len(labels) + 1)]


def select_public_classes(labels: Sequence[str], case_counts: Ints, is_shown: bool) -> Bools:
    """Return a mask of the true labels that may be published as class names.

    With `is_shown`, that is every label in use. Otherwise a label must be short and occur in two cases, such labels
    must cover 90% of the cases, and at most `MAX_PUBLISHED_CLASSES` labels may be in use.
    """
    if is_shown:
        return case_counts > 0
    is_short = np.array([len(label) <= _MAX_CLASS_LABEL_LENGTH for label in labels])
    is_class: Bools = (case_counts > 1) & is_short
    has_few_labels = np.count_nonzero(case_counts) <= MAX_PUBLISHED_CLASSES
    covers_most_cases = case_counts[is_class].sum() >= 0.9 * case_counts.sum()
    return is_class if has_few_labels and covers_most_cases else np.zeros_like(is_class)
